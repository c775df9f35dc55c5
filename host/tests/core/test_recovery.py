"""Calls under deaths, restarts, joins and late frames: the state machine, and what it has found."""

from functools import partial

import numpy as np
import pytest

import dotswarm
from dotswarm._core.profiles import WIFI
from dotswarm._fleet.fleet import session_of
from rig.emulator import Tape, emulator_of, later, node, repeat_frames_late
from rig.state_machine import run_machine

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (60, 16)), RNG.integers(-999, 999, 16)
VIEWS, LABELS = [RNG.normal(size=(8, 3)) for _ in range(3)], [0, 1] * 4


def connect(options):
    return dotswarm.connect(f"emulator://?{options}")


def exact(A):
    np.testing.assert_array_equal(A @ W, X @ W)


@pytest.mark.slow
def test_every_operation_is_right_and_on_time_under_random_faults():
    run_machine(seed=1000, runs=25)


@pytest.mark.parametrize("key", ["off", "on"])
def test_late_hellos_of_earlier_boots_are_neither_restarts_nor_twins(key):
    for seed in range(8):
        with connect(f"boards=3&link=ideal&jumble=0.3&seed={seed}&key={key}") as fleet:
            A = fleet.load(X)
            for turn in range(6):
                fleet.faults.restart(turn % 3)
                fleet.faults.restart((turn + 1) % 3)
                exact(A)


def test_a_hello_from_a_boot_that_the_host_never_heard_costs_no_rows():
    with connect("boards=2&flash=0") as fleet:
        fleet.faults.restart(0)
        board = node(fleet, 0)
        held_up = bytes(board.buffer[: board.hello()])
        emulator_of(fleet).clock._queue.clear()  # Its own HELLO is lost.
        fleet.faults.restart(0)
        A = fleet.load(X, "uncoded", repair=False)
        emulator_of(fleet).master.receive(held_up, emulator_of(fleet).now())
        fleet.rest(1)
        exact(A)
        assert len(A.board_bytes) == 2


def test_late_copies_of_signed_roll_calls_start_no_endless_exchange():
    with connect("boards=5&link=espnow&key=on") as fleet:
        repeat_frames_late(fleet, 0.2)
        exact(fleet.load(X))
        fleet.survey()
        fleet.rest(3)
        with session_of(fleet).listening(tape := Tape()):
            fleet.rest(3)
        assert not tape.down


@pytest.mark.parametrize("key", ["off", "on"])
def test_a_board_that_has_just_come_up_is_in_the_next_call(key):
    with connect(f"boards=2&key={key}") as fleet:
        fleet.faults.kill(0)
        assert [board.online for board in fleet.survey()] == [False, True]
        fleet.faults.restart(0)
        assert [board.online for board in fleet.survey()] == [True, True]
        fleet.faults.join()
        assert fleet.pool([1, 2, 3]).max == 3


CALLS = {
    "load": lambda fleet, A: exact(fleet.load(X)),
    "product": lambda fleet, A: exact(A),
    "shuffle": lambda fleet, A: fleet.load(X).shuffle(),
    "pool": lambda fleet, A: np.testing.assert_equal(fleet.pool([1, 9, 2]).max, 2),
    "straggle": lambda fleet, A: fleet.straggle([0], speed=0.5),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("millis", [0, 20, 40])
def test_a_death_costs_a_call_a_fraction_of_the_timeout(call, millis):
    with connect("boards=3") as fleet:
        A, now = fleet.load(X, "uncoded"), emulator_of(fleet).now
        later(fleet, 0 if call == "pool" else millis / 1000, partial(fleet.faults.kill, 1))
        began_at = now()
        CALLS[call](fleet, A)
        assert now() - began_at < 4


@pytest.mark.parametrize("call", ["load", "product", "rebalance"])
def test_a_board_that_the_others_cannot_replace_keeps_its_whole_timeout(call):
    with connect("boards=2&ram=600&flash=0") as fleet:
        A = None if call == "load" else fleet.load(X, "uncoded")
        later(fleet, 0.02 * (call != "product"), partial(fleet.faults.pause, 1))
        later(fleet, 9, partial(fleet.faults.resume, 1))
        if call == "rebalance":
            A.rebalance()
        exact(A or fleet.load(X, "uncoded"))
        assert emulator_of(fleet).now() > 9


@pytest.mark.parametrize("seed", range(4))
def test_a_board_that_was_held_up_makes_no_later_wait_longer(seed):
    with connect(f"boards=4&link=espnow&loss=0.15&seed={seed}") as fleet:
        began_at = emulator_of(fleet).now()
        fleet.faults.pause(1)
        later(fleet, 3, partial(fleet.faults.resume, 1))
        later(fleet, 2.9, partial(fleet.faults.kill, 3))
        assert 3 in fleet.pool([1, 2, 3, 4], "gather").missing
        assert emulator_of(fleet).now() - began_at < 9


@pytest.mark.parametrize("seed", range(12))
def test_a_board_that_joins_unheard_takes_over_from_the_last_one(seed):
    with connect(f"boards=1&loss=0.3&seed={seed}") as fleet:
        later(fleet, 0.05, fleet.faults.join)
        later(fleet, 0.06, partial(fleet.faults.kill, 0))
        exact(fleet.load(X))


def test_a_slow_board_and_a_link_that_is_down_are_not_taken_for_dead_boards():
    with connect("boards=2&flash=0") as fleet:
        A = fleet.load(X, "uncoded")
        sent = fleet.traffic.shard_bytes_sent
        fleet.straggle([1], delay="exp:0.001:5")
        assert A.compute(W).elapsed > 5
        fleet.straggle([])
        for board in range(2):
            fleet.faults.pause(board)
            later(fleet, 8, partial(fleet.faults.resume, board))
        exact(A)
        assert fleet.traffic.shard_bytes_sent == sent


def test_a_link_whose_queue_takes_seconds_is_not_flooded_with_repeats():
    large = RNG.integers(-128, 128, (400, 200))
    with connect("boards=3&bandwidth=1e5") as fleet:
        fleet.load(large, "uncoded")
        assert fleet.traffic.shard_bytes_sent < 1.2 * large.size


@pytest.mark.parametrize("bandwidth", ["4e5", "1e5"])
def test_a_link_far_slower_than_its_profile_still_carries_a_batch(bandwidth):
    large, batch = RNG.integers(-128, 128, (600, 256)), RNG.integers(-128, 128, (256, 24))
    seconds = []
    for is_known in True, False:
        with connect(f"boards=8&bandwidth={bandwidth}") as fleet:
            if not is_known:
                session_of(fleet).master.link = WIFI
            result = fleet.load(large, "layered").compute(batch)
        np.testing.assert_array_equal(result.y, large @ batch)
        seconds.append(result.elapsed)
    assert seconds[1] < 1.5 * seconds[0]


def test_a_lost_release_is_repeated_without_another_upload():
    with connect("boards=8&loss=0.3") as fleet:
        fleet.load(X).close()
        fleet.rest(3)
        assert [node(fleet, board).memory.used for board in range(8)] == [0] * 8


def test_a_board_that_was_offline_at_a_release_is_told_when_it_returns():
    with connect("boards=2") as fleet:
        A, board = fleet.load(X), emulator_of(fleet).board(1)
        board.alive = False  # It is out of range, and keeps its memory.
        A.close()
        fleet.rest(60)
        assert node(fleet, 1).memory.used
        board.alive = True
        fleet.survey()
        fleet.rest(1)
        assert not node(fleet, 1).memory.used


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("millis", range(10, 200, 30))
def test_a_restart_takes_no_view_from_a_fusion_model(millis):
    def fitted(fleet):
        return dotswarm.FusionClassifier(4, hidden=(4,), head=(), steps=3).fit(VIEWS, LABELS, fleet)

    with connect("boards=3") as fleet:
        expected = fitted(fleet).transform(VIEWS)
        later(fleet, millis / 1000, partial(fleet.faults.restart, 1))
        model = fitted(fleet)
        later(fleet, millis / 1000, partial(fleet.faults.restart, 2))
        np.testing.assert_array_equal(model.transform(VIEWS, fleet), expected)


@pytest.mark.parametrize("fault", ["kill", "restart"])
def test_a_stream_starts_though_a_board_fails_while_it_is_set_up(fault, tmp_path):
    np.save(tmp_path / "signal.npy", np.ones((16, 2)))
    with connect(f"boards=2&replay={tmp_path / 'signal.npy'}") as fleet:
        later(fleet, 0.02, partial(getattr(fleet.faults, fault), 0))
        boards = {samples.board for samples in dotswarm.telemetry(fleet, window=8)}
    assert boards == ({"b1"} if fault == "kill" else {"b0", "b1"})
