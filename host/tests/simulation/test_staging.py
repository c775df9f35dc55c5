"""The moment at which the faults in a simulated fleet's URL begin."""

import numpy as np
import pytest

import dotswarm

X = np.arange(240).reshape(40, 6) % 17


def online(fleet):
    return [board.online for board in fleet.survey()]


@pytest.fixture
def fleet():
    with dotswarm.connect("emulator://?boards=3&dead=1") as fleet:
        yield fleet


def test_a_board_dies_just_after_the_first_load(fleet):
    assert online(fleet) == [True] * 3
    assert list(fleet.load(X).board_bytes) == [0, 1, 2]
    assert online(fleet) == [True, False, True]


def test_a_load_that_fails_kills_no_board(fleet):
    with pytest.raises(dotswarm.CapacityError):
        fleet.load(np.zeros((9000, 9000), np.int8))
    assert online(fleet) == [True] * 3


def test_a_board_dies_between_getting_its_values_and_pooling_them(fleet):
    pooled = fleet.pool([1, 9, 3])
    assert (pooled.max, pooled.missing) == (3, [1])


def test_the_deprecated_place_and_turn_start_no_faults(fleet):
    with pytest.warns(DeprecationWarning, match="Fleet.turn"), fleet.turn() as backend:
        assert backend.now() > 0
    with pytest.warns(DeprecationWarning, match="Fleet.place"):
        A = fleet.place(X, "uncoded", None, None, repair=False)
    np.testing.assert_array_equal(A @ np.ones(6, int), X.sum(axis=1))
    fleet.load(X)
    assert online(fleet) == [True, False, True]
