"""Networks on emulated boards, with faults. LiteRT's reference kernels give the expected values."""

from dataclasses import replace

import numpy as np
import pytest

import dotswarm
from dotswarm._fleet.fleet import session_of
from dotswarm._networks.boards import deployment
from dotswarm._networks.boards.program import compile_graph
from dotswarm_protocol import networks
from rig.board_programs import Chain, random_inputs
from rig.emulator import give_up_on, later, node, repeat_frames_late
from rig.random_networks import STAGES, random_model
from rig.tflite_files import ModelWriter, run_litert

MODEL = Chain(16, 16, 8).convolution(32, 3).convolution(32, 3).mean().dense(7).to_bytes()
NETWORK = dotswarm.load_network(MODEL)
X = random_inputs(NETWORK, 16)
Y = run_litert(MODEL, X)


def computed(options, fault=lambda fleet: None):
    """Return the batch's outcome on a fleet, after checking its outputs."""
    with dotswarm.connect(f"emulator://?{options}") as fleet, fleet.deploy(NETWORK) as on_boards:
        fault(fleet)
        result = on_boards.compute(X)
    np.testing.assert_array_equal(result.y, Y, strict=True)
    return result


def test_random_models_of_every_operator_give_the_bits_of_litert():
    with dotswarm.connect("emulator://?boards=2") as fleet:
        for seed in range(1000, 1000 + 5 * len(STAGES)):
            network = dotswarm.load_network(model := random_model(seed))
            x = random_inputs(network, 3, seed)
            with fleet.deploy(network) as on_boards:
                y = on_boards.predict(x)
            np.testing.assert_array_equal(y, run_litert(model, x), f"seed {seed}", strict=True)


def test_an_output_of_many_frames_comes_whole_over_a_lossy_radio():
    network = dotswarm.load_network(model := Chain(12, 12, 3).convolution(9, 3).to_bytes())
    x = random_inputs(network, 4)
    with dotswarm.connect("emulator://?boards=2&link=espnow&loss=0.1&jumble=0.1") as fleet:
        np.testing.assert_array_equal(fleet.deploy(network).predict(x), run_litert(model, x))


def test_frames_that_come_again_late_change_no_output():
    computed("boards=3", lambda fleet: repeat_frames_late(fleet, 0.1))


def test_the_inputs_of_a_dead_and_a_slow_board_go_to_the_others():
    shares = np.bincount(computed("boards=4&dead=3&speeds=0.2").boards, minlength=4)
    assert shares[3] == 0
    assert shares[0] <= 2
    assert min(shares[1:3]) >= 6


@pytest.mark.parametrize("seconds", [0.01, 0.1, 0.25])
@pytest.mark.parametrize(("fault", "boards"), [("kill", 2), ("restart", 1)])
def test_a_batch_outlasts_a_fault_at_any_time(fault, boards, seconds):
    computed(
        f"boards={boards}",
        lambda fleet: later(fleet, seconds, lambda: getattr(fleet.faults, fault)(0)),
    )


@pytest.mark.parametrize("seconds", [0.03, 0.1, 0.2])
def test_a_board_that_restarts_during_the_upload_still_gets_the_network(seconds):
    with dotswarm.connect("emulator://?boards=1") as fleet:
        later(fleet, seconds, lambda: fleet.faults.restart(0))
        np.testing.assert_array_equal(fleet.deploy(NETWORK).predict(X[:1]), Y[:1])


def test_a_long_batch_takes_in_a_board_that_was_only_silent_for_a_while():
    network = dotswarm.load_network(model := Chain(4).dense(3).to_bytes())
    x = random_inputs(network, 80)
    with dotswarm.connect("emulator://?boards=2") as fleet, fleet.deploy(network) as on_boards:
        give_up_on(fleet, 1)
        result = on_boards.compute(x)
    np.testing.assert_array_equal(result.y, run_litert(model, x))
    assert set(result.boards[-10:]) == {0, 1}


def test_an_output_with_no_axis_comes_from_a_batch_and_from_pooling():
    writer = ModelWriter()
    source, result = writer.tensor((1, 5), 0.1, 0), writer.tensor((), 0.1, 0)
    writer.operator("REDUCE_MAX", [source, writer.integers([0, 1])], result, keepDims=False)
    network = dotswarm.load_network(writer.finish(source, result))
    x = random_inputs(network, 3)
    with dotswarm.connect("emulator://?boards=1") as fleet:
        np.testing.assert_array_equal(fleet.deploy(network).predict(x), x.max(1), strict=True)
        np.testing.assert_array_equal(fleet.deploy([network]).predict([x]), x.max(1), strict=True)


def test_a_board_that_joins_gets_the_network():
    result = computed("boards=1", lambda fleet: (fleet.faults.join(), fleet.survey()))
    assert set(result.boards) == {0, 1}


def test_a_fleet_with_no_board_left_says_so():
    with pytest.raises(dotswarm.BoardError, match=r"No board is left .*b0.* power and link"):
        computed("boards=1", lambda fleet: fleet.faults.kill(0))


def test_closing_frees_the_ram_and_keeps_the_weights_in_flash_across_a_restart():
    with dotswarm.connect("emulator://?boards=1") as fleet:
        with fleet.deploy(NETWORK) as on_boards:
            assert node(fleet, 0).memory.used
        with pytest.raises(dotswarm.Error, match="Deploy it again"):
            on_boards.predict(X)
        fleet.survey()
        assert not node(fleet, 0).memory.used
        uploaded = fleet.traffic.shard_bytes_sent
        assert uploaded > 9 * 32 * 32
        fleet.faults.restart(0)
        np.testing.assert_array_equal(fleet.deploy(NETWORK).predict(X[:1]), Y[:1])
        assert fleet.traffic.shard_bytes_sent == uploaded


def test_a_matrix_and_a_network_share_a_board():
    matrix, w = X.reshape(-1, 64)[:100].astype(int), np.arange(64)
    with dotswarm.connect("emulator://?boards=2") as fleet:
        first = fleet.load(matrix)
        on_boards = fleet.deploy(NETWORK)
        np.testing.assert_array_equal(on_boards.predict(X[:2]), Y[:2])
        first.close()
        A = fleet.load(-matrix // 2)
        np.testing.assert_array_equal(on_boards.predict(X[:2]), Y[:2])
        np.testing.assert_array_equal(A @ w, -matrix // 2 @ w)


def test_a_board_answers_in_the_middle_of_a_long_layer():
    network = Chain(24, 24, 32).convolution(32, 5).load()
    with dotswarm.connect("emulator://?boards=1&link=ideal") as fleet:
        backend, role, waits = session_of(fleet).backend, node(fleet, 0).role("network"), []
        on_boards, step = fleet.deploy(network), role.step
        role.step = lambda: (waits.append(backend.now()), step())[1]
        elapsed = on_boards.compute(random_inputs(network, 1)).elapsed
    assert elapsed > 0.4
    assert np.diff(waits).max() < 0.025  # A board reads its link between two steps.


@pytest.mark.parametrize(
    ("options", "chain", "message"),
    [
        (
            "ram=20000",
            Chain(40, 40, 3).convolution(4, 1).convolution(16, 3).mean(),
            r"needs 2\d\.\d kB of RAM, and board .*b0.* has 20\.0 kB free\. Its layer 1 .*"
            r"\(40, 40, 4\) into \(40, 40, 16\)\. Use a smaller input or fewer channels",
        ),
        (
            "flash=40000",
            Chain(8).dense(300).dense(200),
            r"needs 7\d\.\d kB of flash, and board .*b0.* has \d\d\.\d kB free\. Its layer 1 .*"
            r"Use fewer weights",
        ),
    ],
)
def test_too_large_a_network_is_refused_before_any_upload(options, chain, message):
    with dotswarm.connect(f"emulator://?boards=2&{options}") as fleet:
        with pytest.raises(dotswarm.CapacityError, match=message):
            fleet.deploy(chain.load())
        assert fleet.traffic.shard_bytes_sent == 0


def test_the_ram_that_run_lists_is_just_enough_and_smaller_boards_are_left_out():
    ram = compile_graph(NETWORK.graph).ram
    assert set(computed(f"boards=2&ram={ram - 4},{ram}").boards) == {1}


@pytest.mark.parametrize("options", ["ram=30000", "flash=40000"])
def test_a_network_that_would_fit_alone_is_told_to_close_the_others(options):
    with dotswarm.connect(f"emulator://?boards=1&{options}") as fleet:
        with (
            fleet.deploy(Chain(600).dense(16).dense(400).load()),
            pytest.raises(dotswarm.CapacityError, match="Close some of the matrices and networks"),
        ):
            fleet.deploy(NETWORK)
        np.testing.assert_array_equal(fleet.deploy(NETWORK).predict(X[:1]), Y[:1])


def test_a_board_that_was_too_full_is_used_once_it_has_room():
    with dotswarm.connect("emulator://?boards=2&ram=30000,60000") as fleet:
        with fleet.deploy(NETWORK):
            second = fleet.deploy(NETWORK)
            assert set(second.compute(X[:4]).boards) == {1}
        fleet.survey()
        assert set(second.compute(X[:4]).boards) == {0, 1}


def test_channels_first_are_told_to_transpose_and_not_to_reshape():
    with pytest.raises(dotswarm.InputError, match=r"\(n, 16, 16, 8\), not .* with transpose"):
        NETWORK.predict(np.moveaxis(X, -1, 1))


def test_a_fleet_without_the_role_is_told_how_to_get_it():
    with pytest.raises(dotswarm.BoardError, match=r"lacks the network role; flash it with --roles"):
        computed("boards=2&roles=products")


def with_word(at, value):
    return lambda data: data[: 4 * at] + value.to_bytes(4, "little") + data[4 * at + 4 :]


@pytest.mark.parametrize(
    "damage",
    [
        with_word(0, networks.VERSION + 1),
        with_word(1, 1000),
        with_word(2, 2**20),
        with_word(networks.HEADER_WORDS, 99),
        with_word(networks.HEADER_WORDS + 2, 2**32 - 4),
        with_word(networks.HEADER_WORDS + 6, compile_graph(NETWORK.graph).ram - 8),
        lambda data: data[:-40],
    ],
    ids=["version", "count", "output", "kind", "constants", "target", "cut short"],
)
def test_a_board_refuses_a_malformed_program_and_keeps_its_other_shards(monkeypatch, damage):
    program, matrix = compile_graph(NETWORK.graph), X.reshape(-1, 64)[:50].astype(int)
    damaged = replace(program, data=damage(program.data))
    monkeypatch.setattr(deployment, "compile_graph", lambda graph: damaged)
    with dotswarm.connect("emulator://?boards=1") as fleet:
        on_boards, A = fleet.deploy(NETWORK), fleet.load(matrix, "uncoded")
        with pytest.raises(dotswarm.BoardError, match=r"b0.* run `dotswarm flash`"):
            on_boards.predict(X[:1])
        np.testing.assert_array_equal(A @ matrix[0], matrix @ matrix[0])
