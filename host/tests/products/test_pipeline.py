"""Products of many jobs, which run side by side."""

from collections import Counter

import numpy as np
import pytest

import dotswarm
from dotswarm._monitor.headers import read_header
from dotswarm_protocol import messages
from rig.emulator import Tape, emulator_of, later, repeat_frames_late

RNG = np.random.default_rng(0)
# In the first, the vectors take most of the air, and in the second the results do.
WIDE = RNG.integers(-128, 128, (24, 1500)), RNG.integers(-128, 128, (1500, 12))
TALL = RNG.integers(-128, 128, (200, 16)), RNG.integers(-128, 128, (16, 100))
both_shapes = pytest.mark.parametrize(("X", "W"), [WIDE, TALL], ids=["wide", "tall"])


def connect(options="", **more):
    return dotswarm.connect(f"emulator://?flash=0&{options}", **more)


def requests_of(fleet, A, X, W):
    """Check a product, and return the header of each RUN that it took."""
    emulator_of(fleet).master.add_listener(tape := Tape())
    np.testing.assert_array_equal(A @ W, X @ W)
    return [header for header in map(read_header, tape.down) if header.kind == messages.RUN]


@both_shapes
@pytest.mark.parametrize("code", ["layered", "replication", "diagonal", "lt", "short-dot"])
def test_a_batch_is_exact_despite_loss_disorder_a_dead_board_and_a_slow_one(X, W, code):
    with connect("loss=0.1&jumble=0.1&dead=2&speeds=0.01&ram=200000") as fleet:
        A = fleet.load(X, code, repair=False)
        repeat_frames_late(fleet, 0.05)
        np.testing.assert_array_equal(A @ W, X @ W)


@both_shapes
@pytest.mark.parametrize("link", ["wifi", "uart", "ideal"])
def test_without_a_code_a_batch_waits_for_a_very_slow_board(X, W, link):
    with connect(f"link={link}&boards=4&loss=0.05") as fleet:
        A = fleet.load(X, "uncoded", repair=False)
        fleet.straggle([1], speed=0.001)
        np.testing.assert_array_equal(A @ W, X @ W)


def test_a_batch_takes_far_less_than_a_round_trip_for_each_job():
    X, W = WIDE[0][:, :1100], np.tile(WIDE[1][:1100], 4)
    with connect("boards=3") as fleet:
        A = fleet.load(X)
        one = np.median([A.compute(W[:, 0]).elapsed for _ in range(5)])
        assert A.compute(W).elapsed < 0.4 * one * W.shape[1]


def test_wide_vectors_go_as_bytes_and_only_to_as_many_boards_as_decoding_needs():
    X, W = WIDE[0], np.tile(WIDE[1], 4)
    with connect("boards=6") as fleet:
        A, before = fleet.load(X, "layered"), fleet.traffic.bytes_sent
        np.testing.assert_array_equal(A @ W, X @ W)
        assert 4 < (fleet.traffic.bytes_sent - before) / W.size < 5.5


def test_a_slow_board_gets_fewer_jobs_and_does_not_hold_the_batch_up():
    X, W = WIDE[0], np.tile(WIDE[1], 4)
    with connect("boards=6&speeds=0.005") as fleet:
        A, arrivals = fleet.load(X, "layered"), []
        result = A.compute(W, on_rows=arrivals.append)
    np.testing.assert_array_equal(result.y, X @ W)
    frames = Counter(arrival.board for arrival in arrivals)
    assert 4 * frames[0] < frames[1]
    assert result.elapsed < 0.2 * W.shape[1] * (X.size / 6) / (0.005 * fleet.boards[1].speed)


def test_a_board_that_knows_no_flags_is_sent_none():
    X, W = WIDE
    with connect("boards=3") as fleet:
        A, old = fleet.load(X, "uncoded"), emulator_of(fleet).master.roster.boards[1]
        old.knows_job_flags = False
        flags = {(run.destination, run.fields.parts >> 6) for run in requests_of(fleet, A, X, W)}
    assert {own for address, own in flags if address == old.address} == {0}
    assert any(own for _, own in flags)


@both_shapes
def test_a_wrong_board_spoils_no_job_of_a_batch(X, W):
    with connect("wrong=3") as fleet, pytest.warns(dotswarm.WrongAnswerWarning, match="b3"):
        np.testing.assert_array_equal(fleet.load(X, "layered", repair=False) @ W, X @ W)


@both_shapes
def test_boards_may_restart_or_leave_rows_unfinished_during_a_batch(X, W):
    with connect() as fleet:
        A = fleet.load(X, "layered", repair=False)
        fleet.straggle([0], unfinished=0.5)
        later(fleet, 0.02, lambda: fleet.faults.restart(4))
        np.testing.assert_array_equal(A @ W, X @ W)


def test_a_batch_that_cannot_end_names_the_boards_that_it_needs():
    with connect("boards=4&dead=1", timeout=1) as fleet:
        A = fleet.load(TALL[0], "uncoded", repair=False)
        with pytest.raises(dotswarm.BoardError, match=r"board 1 \(b1\) sent nothing for 1 s"):
            A @ TALL[1]


def test_at_a_deadline_the_first_vectors_of_a_batch_are_exact():
    X, W = WIDE[0], np.tile(WIDE[1], 4)
    with connect() as fleet:
        result = fleet.load(X, "layered").compute(W, deadline=0.2)
    assert result.elapsed == pytest.approx(0.2)
    assert result.exact[:, 0].all()
    assert not result.exact[:, -1].any()
    np.testing.assert_array_equal(result.y[result.exact], (X @ W)[result.exact])


def test_a_board_that_missed_a_batch_is_not_relied_on_until_it_is_heard_again():
    X, W = TALL[0], np.tile(TALL[1], 2)
    with connect("boards=3") as fleet:
        A, arrivals = fleet.load(X, repair=False), []
        fleet.faults.pause(0)
        first, second = (len(requests_of(fleet, A, X, W)) for _ in range(2))
        assert second < first
        fleet.faults.resume(0)
        fleet.rest(1)
        np.testing.assert_array_equal(A.compute(W, on_rows=arrivals.append).y, X @ W)
    assert sum(one.rows for one in arrivals if one.board == 0) > len(X)
