"""Relays that combine results, and boards that choose their own coefficients."""

import numpy as np
import pytest

import dotswarm
from rig.losses import lose_results_of


@pytest.fixture
def problem(rng):
    return rng.integers(-128, 128, (128, 48)), rng.integers(-999, 999, 48)


def test_a_relays_sums_stand_in_for_lost_results_and_hide_no_wrong_board(open_fleet, problem, link):
    if link != "espnow":
        pytest.skip("relays are for the radio")
    X, w = problem
    fleet = open_fleet(
        boards=4, far="1,2,3", wrong=2, roles="products,combiner", key="on", timeout=2
    )
    A = fleet.load(X, "uncoded")
    lose_results_of(fleet, "b2")
    with pytest.warns(dotswarm.WrongAnswerWarning, match="b2"):
        np.testing.assert_array_equal(A @ w, X @ w)
    lose_results_of(fleet, "b3")
    np.testing.assert_array_equal(A @ w, X @ w)
    assert set(A.board_bytes) == {0, 1, 3}
    assert fleet.traffic.frames_recovered >= 2


def test_parity_with_the_boards_own_coefficients_stands_in_for_a_dead_board(open_fleet, problem):
    (X, w), fleet = problem, open_fleet(boards=3, roles="chooser", key="on")
    A = fleet.load(X, "layered", repair=False)
    A.shuffle()
    A.shuffle()
    fleet.faults.kill(1)
    np.testing.assert_array_equal(A @ w, X @ w)
