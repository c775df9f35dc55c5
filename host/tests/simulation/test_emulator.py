import inspect
from functools import partial
from importlib import import_module
from urllib.parse import urlsplit

import numpy as np
import pytest

import dotswarm
from dotswarm._common import progress
from dotswarm._core.rollcall import Discovery
from dotswarm._simulation.emulator import costs, metering
from dotswarm._simulation.emulator.backend import open_backend
from rig.emulator import (
    emulator_of,
    later,
    repeat_frames_late,
)

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (640, 100)), RNG.integers(-128, 128, (100, 8))


def run(options, code="layered"):
    with dotswarm.connect(f"emulator://?{options}") as fleet:
        result = fleet.load(X, code).compute(W)
        np.testing.assert_array_equal(result.y, X @ W)
        return result.elapsed, fleet.traffic


def test_a_seed_repeats_a_run():
    assert run("seed=1&loss=0.1") == run("seed=1&loss=0.1") != run("seed=2&loss=0.1")


def test_a_product_costs_what_the_docs_say():
    elapsed, _ = run("boards=2&link=ideal&speeds=1,0.5", "uncoded")
    instructions = 320 * 100 * 8 * costs.INSTRUCTIONS[costs.BATCHED_ENTRY]
    assert elapsed == pytest.approx(2 * instructions / 160e6 / 0.5)


def test_a_slow_board_is_slow_only_in_its_arithmetic():
    def seconds(speed):
        with dotswarm.connect(f"emulator://?boards=1&speeds={speed}") as fleet:
            fleet.load(X[:100], "uncoded")
            return emulator_of(fleet).now()

    assert seconds(0.001) == seconds(1)


def test_signing_takes_time():
    def seconds(key):
        with dotswarm.connect(f"emulator://?boards=1&key={key}") as fleet:
            (board,) = emulator_of(fleet).boards
            board.work.units.clear()
            fleet.survey()
            return sum(costs.seconds_of(item) * n for item, n in board.work.units.items())

    assert seconds("on") > seconds("off") + 1e-4


def test_every_kernel_of_a_family_is_charged_for():
    for family in metering.FAMILIES:
        portable = import_module(f"dotswarm_node.kernels.portable_{family}")
        for name, function in vars(portable).items():
            if inspect.isfunction(function) and function.__module__ == portable.__name__:
                assert name.startswith("_") or f"{family}.{name}" in metering.RULES


def test_results_share_the_air():
    elapsed, _ = run("boards=64", "uncoded")
    assert elapsed > 64 * 2 * 1e-4 + (64 * W.size * 2 + 640 * 8 * 4) * 8 / 10e6


def test_speeds_are_hidden_from_the_master():
    with dotswarm.connect("emulator://?boards=2&speeds=1,0.1") as fleet:
        fleet.load(X[:10]) @ W
        assert len({board.speed for board in fleet.survey()}) == 1


@pytest.mark.parametrize("code", ["layered", "uncoded"])
@pytest.mark.parametrize("link", ["wifi", "ideal", "espnow", "uart"])
@pytest.mark.parametrize("seed", range(5))
def test_lost_frames_are_asked_for_again(code, link, seed):
    with dotswarm.connect(f"emulator://?loss=0.3&link={link}&seed={seed}") as fleet:
        A = fleet.load(X, code)
        np.testing.assert_array_equal(A @ W, X @ W)
        # A piece and its acknowledgement both arrive 49% of the time, so each is sent about twice.
        assert fleet.traffic.shard_bytes_sent > 1.5 * A.stored_bytes


@pytest.mark.parametrize("seed", range(10))
def test_repeated_and_reordered_frames_do_no_harm(seed):
    rng = np.random.default_rng(seed)
    with dotswarm.connect(f"emulator://?boards=4&loss=0.1&seed={seed}") as fleet:
        repeat_frames_late(fleet, 0.1, seed)
        for _ in range(4):
            matrix = rng.integers(-128, 128, (50, 100))
            A = fleet.load(matrix)
            for w in rng.integers(-128, 128, (4, 100, 8)):
                np.testing.assert_array_equal(A @ w, matrix @ w)


def test_shards_fit_boards_of_unequal_memory():
    with dotswarm.connect("emulator://?boards=5&ram=4096,16384,65536,65536,65536&dead=4") as fleet:
        A = fleet.load(X)
        used = [board.used for board in fleet.survey()]
        assert used[0] > 3800
        assert used[1] > 16000
        np.testing.assert_array_equal(A @ W, X @ W)


def test_a_matrix_may_fill_the_boards_to_the_last_byte():
    matrix = RNG.integers(-128, 128, (4096, 64))
    with dotswarm.connect() as fleet:
        A = fleet.load(matrix)
        assert A.stored_bytes == 8 * 65536
        np.testing.assert_array_equal(A @ W[:64], matrix @ W[:64])


def test_a_board_that_dies_mid_upload_is_left_out():
    with dotswarm.connect() as fleet:
        later(fleet, 0.1, partial(fleet.faults.kill, 3))
        A = fleet.load(X, "uncoded")
        assert fleet.traffic.shard_bytes_sent > 1.5 * X.size  # It had begun, and began again.
        assert 3 not in A.board_bytes
        np.testing.assert_array_equal(A @ W, X @ W)
        assert sum(board.used for board in fleet.survey() if board.online) == A.stored_bytes


def test_a_long_upload_shows_progress_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with dotswarm.connect() as fleet:
        fleet.load(X, progress=False)
        assert capsys.readouterr() == ("", "")
        fleet.load(X, "layered")
    output, errors = capsys.readouterr()
    assert not output
    assert "128.0/128.0 kB" in errors


@pytest.mark.parametrize("millis", [1, 4, 8, 12])
def test_ctrl_c_in_a_product_leaves_the_boards_working(ctrl_c, millis):
    with dotswarm.connect() as fleet:
        A = fleet.load(X, "uncoded")
        later(fleet, millis / 1000, ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            A @ W
        np.testing.assert_array_equal(A @ W, X @ W)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9, 1 - 1e-9])
def test_ctrl_c_at_any_moment_of_a_load_leaks_no_memory(ctrl_c, share):
    with dotswarm.connect() as fleet:
        start = emulator_of(fleet).now()
        fleet.load(X)
        seconds = emulator_of(fleet).now() - start
    with dotswarm.connect() as fleet:
        later(fleet, share * seconds, ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            fleet.load(X)
        fleet.rest(1)
        assert not any(board.used for board in fleet.survey())


@pytest.mark.parametrize("seed", range(10))
def test_a_large_fleet_is_found_on_a_slow_and_lossy_radio(seed):
    with dotswarm.connect(f"emulator://?link=espnow&boards=64&loss=0.3&seed={seed}") as fleet:
        assert len(fleet.boards) == 64


@pytest.mark.parametrize(("boards", "loss"), [(600, 0), (200, 0.3)])
def test_answers_that_overflow_the_gateway_are_asked_for_again(boards, loss):
    with dotswarm.connect(f"emulator://?link=espnow&boards={boards}&loss={loss}&ram=256") as fleet:
        assert all(board.online for board in fleet.survey())


@pytest.mark.parametrize("early", [1, 3])
def test_a_board_that_says_hello_before_it_is_asked_counts(monkeypatch, early):
    start = Discovery.start

    def start_late(self, now):
        for board in boards[:early]:
            self.master.receive(bytes(board.node.outbox[: board.node.hello()]), now)
        start(self, now)

    emulator = open_backend(urlsplit("emulator://?boards=3"), 10)
    boards = emulator.boards
    monkeypatch.setattr(Discovery, "start", start_late)
    assert len(dotswarm.Fleet(emulator).boards) == 3


def test_boards_are_numbered_in_natural_order():
    with dotswarm.connect("emulator://?boards=12&loss=0.3") as fleet:
        assert [board.name for board in fleet.boards] == [f"b{n}" for n in range(12)]


def test_a_boards_speed_is_that_of_its_arithmetic_on_any_link():
    with dotswarm.connect("emulator://?link=ideal") as ideal, dotswarm.connect() as wifi:
        assert wifi.boards[0].speed == ideal.boards[0].speed
