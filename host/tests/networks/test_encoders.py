"""An encoder on each emulated board, pooled for a head. LiteRT gives the expected values."""

import numpy as np
import pytest

import dotswarm
from rig.board_programs import Chain, random_inputs
from rig.emulator import give_up_on, later
from rig.tflite_files import run_litert

MODELS = [Chain(8, 6 + n, 3, seed=n).convolution(8, 3).dense(40).to_bytes() for n in range(4)]
HEAD_MODEL = Chain(40).dense(5).to_bytes()
ENCODERS, HEAD = list(map(dotswarm.load_network, MODELS)), dotswarm.load_network(HEAD_MODEL)
VIEWS = [random_inputs(one, 3, seed) for seed, one in enumerate(ENCODERS)]
EMBEDDINGS = np.array(list(map(run_litert, MODELS, VIEWS)))


def assert_pools(result, boards):
    own = EMBEDDINGS[boards]
    np.testing.assert_array_equal(result.pooled, own.max(axis=0), strict=True)
    np.testing.assert_array_equal(result.winners, np.array(boards)[own.argmax(axis=0)])
    np.testing.assert_array_equal(result.y, run_litert(HEAD_MODEL, own.max(axis=0)))
    assert result.missing == sorted({0, 1, 2, 3} - set(boards))


@pytest.mark.parametrize("mode", ["gather", "overhear", "bitwise"])
def test_a_dead_board_is_left_out_and_named_until_it_comes_back(mode):
    with dotswarm.connect("emulator://?boards=4&link=espnow") as fleet:
        on_boards = fleet.deploy(ENCODERS, head=HEAD, mode=mode)
        assert_pools(on_boards.compute(VIEWS), [0, 1, 2, 3])
        fleet.faults.kill(1)
        assert_pools(on_boards.compute(VIEWS), [0, 2, 3])
        with pytest.warns(dotswarm.MissingBoardsWarning):
            on_boards.predict(VIEWS)
        fleet.faults.restart(1)
        fleet.survey()
        assert_pools(on_boards.compute(VIEWS), [0, 1, 2, 3])


@pytest.mark.parametrize("seconds", [0.002, 0.02, 0.04, 0.06])
def test_a_board_that_restarts_in_a_batch_is_in_every_maximum_or_is_named(seconds):
    with dotswarm.connect("emulator://?boards=4") as fleet:
        on_boards = fleet.deploy(ENCODERS, head=HEAD)
        later(fleet, seconds, lambda: fleet.faults.restart(2))
        assert_pools(on_boards.compute(VIEWS), [0, 1, 2, 3])


@pytest.mark.parametrize("seconds", [0.03, 0.1])
def test_a_board_that_restarts_during_the_upload_is_in_every_maximum(seconds):
    with dotswarm.connect("emulator://?boards=4") as fleet:
        later(fleet, seconds, lambda: fleet.faults.restart(2))
        assert_pools(fleet.deploy(ENCODERS, head=HEAD).compute(VIEWS), [0, 1, 2, 3])


def test_a_board_that_was_only_silent_for_a_while_is_in_the_next_maximum():
    with dotswarm.connect("emulator://?boards=4") as fleet:
        on_boards = fleet.deploy(ENCODERS, head=HEAD)
        give_up_on(fleet, 1)
        assert_pools(on_boards.compute(VIEWS), [0, 1, 2, 3])


def test_an_empty_batch_gives_no_outputs_until_the_deployment_is_closed():
    empty = [view[:0] for view in VIEWS]
    with dotswarm.connect("emulator://?boards=4") as fleet:
        with fleet.deploy(ENCODERS, head=HEAD) as on_boards:
            assert on_boards.predict(empty).shape == (0, 5)
        with pytest.raises(dotswarm.Error, match="Deploy it again"):
            on_boards.predict(empty)


def test_a_fleet_with_no_encoder_left_says_so_and_blames_no_earlier_restart():
    with dotswarm.connect("emulator://?boards=2") as fleet:
        on_boards = fleet.deploy(ENCODERS[:2])
        fleet.faults.restart(0)
        on_boards.compute(VIEWS[:2])
        fleet.faults.kill(0)
        fleet.faults.kill(1)
        fleet.survey()
        with pytest.raises(dotswarm.BoardError, match=r"No board is left .*: none answers"):
            on_boards.compute(VIEWS[:2])


@pytest.mark.parametrize(
    ("networks", "options", "cause"),
    [
        ([*ENCODERS, ENCODERS[0]], {}, "5 encoders for 4 boards"),
        ([ENCODERS[0], HEAD], {}, "gives 40 values .* but encoder 1 gives 5 values"),
        (ENCODERS, {"head": Chain(41).dense(2).load()}, "head takes 41 values.* together"),
        ([HEAD, Chain(5).softmax().load()], {}, "scale 0.05 .* scale 0.0039"),
        (HEAD, {"head": HEAD}, "for a list of encoders"),
        ("model.tflite", {}, "what load_network returns"),
    ],
)
def test_encoders_that_cannot_be_pooled_are_refused(networks, options, cause):
    with (
        dotswarm.connect("emulator://?boards=4") as fleet,
        pytest.raises(dotswarm.InputError, match=cause),
    ):
        fleet.deploy(networks, **options)


@pytest.mark.parametrize(
    ("views", "cause"),
    [
        (VIEWS[:3], "list of 4 views"),
        (dict(enumerate(VIEWS)), "list of 4 views"),
        (np.array(4), "list of 4 views"),
        ([VIEWS[0][:2], *VIEWS[1:]], "have 2, 3, 3, 3 samples"),
        ([*VIEWS[:3], VIEWS[0]], r"batch for encoder 3 must have the shape \(n, 8, 9, 3\)"),
    ],
)
def test_views_that_do_not_match_are_refused(views, cause):
    with (
        dotswarm.connect("emulator://?boards=4") as fleet,
        pytest.raises(dotswarm.InputError, match=cause),
    ):
        fleet.deploy(ENCODERS).compute(views)
