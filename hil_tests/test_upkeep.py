"""Churn, flash, wrong answers, shuffles and relays."""

import numpy as np
import pytest

import dotswarm


@pytest.fixture
def problem(rng):
    return rng.integers(-128, 128, (256, 48)), rng.integers(-999, 999, 48)


def test_the_survivors_of_too_many_deaths_finish_the_product(open_fleet, problem):
    X, w = problem
    A = open_fleet(boards=8, dead="0,2,3,7", timeout=1.5).load(X)
    np.testing.assert_array_equal(A @ w, X @ w)


def test_a_wrong_board_and_a_dead_one_do_not_change_the_answer(open_fleet, problem):
    X, w = problem
    A = open_fleet(boards=5, wrong=3, dead=1, timeout=1.5).load(X, "mds:stragglers=1")
    with pytest.warns(dotswarm.WrongAnswerWarning, match="b3"):
        np.testing.assert_array_equal(A @ w, X @ w)


def test_a_restarted_board_gets_its_rows_back_from_its_flash(open_fleet, problem):
    (X, w), fleet = problem, open_fleet(needs=["storage"], boards=3, flash=2**20)
    A = fleet.load(X, "uncoded")
    uploaded = fleet.traffic.shard_bytes_sent
    fleet.faults.restart(1)
    np.testing.assert_array_equal(A @ w, X @ w)
    assert fleet.traffic.shard_bytes_sent == uploaded


def test_a_matrix_larger_than_ram_streams_from_flash(open_fleet, problem):
    X, w = problem
    A = open_fleet(needs=["storage"], boards=3, ram=2000, flash=2**20, dead=0).load(X)
    np.testing.assert_array_equal(A @ w, X @ w)
    assert min(A.board_bytes.values()) > 4 * 2000


def test_a_board_that_joins_gets_work(open_fleet, problem, url, link):
    if url.startswith("micropython") and link == "uart":
        pytest.skip("no board can join on serial lines")
    (X, w), fleet = problem, open_fleet(boards=2)
    A = fleet.load(X, "uncoded")
    fleet.faults.join()
    fleet.survey()
    for _ in range(2):
        np.testing.assert_array_equal(A @ w, X @ w)
    assert set(A.board_bytes) == {0, 1, 2}


def test_shuffled_parity_stands_in_for_a_silent_board(fleet, problem):
    if len(fleet.boards) < 2 or not all({"mixer", "faults"} <= set(b.roles) for b in fleet.boards):
        pytest.skip("it takes two boards with the mixer and faults roles")
    X, w = problem
    A = fleet.load(X, repair=False)
    for silent in range(2):
        A.shuffle()
        fleet.straggle(silent, speed=0)
        np.testing.assert_array_equal(A @ w, X @ w)


def test_a_board_two_hops_away_is_loaded_shuffled_and_heard(open_fleet, problem, link):
    if link != "espnow":
        pytest.skip("relays are for the radio")
    (X, w), fleet = problem, open_fleet(boards=3, far=2, key="on", timeout=2)
    A = fleet.load(X, repair=False)
    A.shuffle()
    fleet.faults.kill(1)
    np.testing.assert_array_equal(A @ w, X @ w)
    fleet.faults.kill(0)
    assert [board.online for board in fleet.survey()] == [False] * 3
