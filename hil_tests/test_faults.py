from collections import Counter

import numpy as np
import pytest

import dotswarm


def test_a_board_killed_and_another_stopped_mid_job_do_not_change_the_answer(open_fleet, rng):
    # Slow boards make the job last, so that the faults land inside it.
    fleet = open_fleet(boards=8, speeds=",".join(["0.002"] * 8))
    X, w = rng.integers(-128, 128, (1920, 64)), rng.integers(-128, 128, (64, 32))
    A = fleet.load(X)
    uploaded = fleet.traffic.shard_bytes_sent
    faults = {2: fleet.faults.kill, 6: fleet.faults.pause}
    rows = Counter()

    def strike(arrival):
        rows[arrival.board] += arrival.rows
        if arrival.board in faults:
            faults.pop(arrival.board)(arrival.board)

    result = A.compute(w, on_rows=strike)
    np.testing.assert_array_equal(result.y, X @ w)
    assert result.exact.all()
    plain_rows = len(X) // 8
    assert 0 < rows[2] < plain_rows
    assert 0 < rows[6] < plain_rows
    assert fleet.traffic.shard_bytes_sent == uploaded


def test_a_stopped_board_works_again_when_it_resumes(open_fleet, rng):
    fleet = open_fleet(boards=4)
    X, w = rng.integers(-128, 128, (64, 16)), rng.integers(-128, 128, 16)
    A = fleet.load(X)
    fleet.faults.pause(0)
    np.testing.assert_array_equal(A @ w, X @ w)
    fleet.faults.resume(0)
    fleet.faults.kill(1)
    np.testing.assert_array_equal(A @ -w, X @ -w)


def test_without_repair_a_restarted_board_is_left_out_until_the_next_load(open_fleet, rng):
    fleet = open_fleet(boards=4)
    X, w = rng.integers(-128, 128, (64, 16)), rng.integers(-128, 128, 16)
    coded, uncoded = fleet.load(X, repair=False), fleet.load(X, "uncoded", repair=False)
    fleet.faults.restart(3)
    np.testing.assert_array_equal(coded @ w, X @ w)
    with pytest.raises(dotswarm.BoardError, match=r"board 3 \(b3\) (restarted|no longer holds)"):
        uncoded @ w
    again = fleet.load(X, "uncoded")
    np.testing.assert_array_equal(again @ w, X @ w)
    assert fleet.survey()[3].shards == 1


def test_a_load_leaves_out_a_board_that_has_died(open_fleet, rng):
    fleet = open_fleet(boards=4)
    fleet.faults.kill(2)
    X, w = rng.integers(-128, 128, (64, 16)), rng.integers(-128, 128, 16)
    np.testing.assert_array_equal(fleet.load(X, "uncoded") @ w, X @ w)
    assert [board.online for board in fleet.boards] == [True, True, False, True]


def test_all_boards_dead_is_an_error_that_names_them(open_fleet):
    fleet = open_fleet(boards=2, dead="0,1", timeout=2)
    A = fleet.load(np.eye(4))
    with pytest.raises(dotswarm.BoardError, match=r"0 \(b0\) and 1 \(b1\).*Check their power"):
        A @ np.ones(4)
    with pytest.raises(dotswarm.BoardError, match=r"None of the 2 boards.*Check their power"):
        fleet.load(np.eye(4))


def test_mnist_is_exact_with_one_of_eight_boards_dead(open_fleet, rng, dataset):
    images = dataset("mnist")[::25]
    w = rng.integers(-32768, 32768, (784, 10))
    A = open_fleet(boards=8, dead=3).load(images)
    assert A.shape == (200, 784)
    np.testing.assert_array_equal(A @ w, images.astype(np.int64) @ w)
