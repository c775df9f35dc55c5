import numpy as np
import pytest

MODES = ["gather", "overhear", "bitwise", "auto"]


@pytest.fixture(params=MODES)
def mode(request, link):
    if request.param in ("overhear", "bitwise") and link == "uart":
        pytest.skip("boards on USB cannot hear each other")
    return request.param


def test_the_maximum_and_its_winners_equal_numpys(fleet, rng, mode):
    boards = len(fleet.boards)
    edges = [-np.inf, -3e38, -1.5, -1e-45, 0, 1e-45, 2.5, np.inf]
    for values in (
        rng.integers(-128, 128, (boards, 1100), np.int8),
        rng.choice([-(2**31), -1, 0, 2**31 - 1], (boards, 9)).astype(np.int32),
        rng.choice(edges, (boards, 20)).astype(np.float32),
    ):
        pooled = fleet.pool(values, mode)
        np.testing.assert_array_equal(pooled.max, values.max(axis=0), strict=True)
        np.testing.assert_array_equal(pooled.winners, values.argmax(axis=0))
        assert pooled.confirmed
        assert pooled.missing == []


def test_a_board_that_dies_with_the_best_values_is_named(open_fleet, rng, mode):
    fleet = open_fleet(boards=4, dead=0)
    values = rng.integers(-100, 100, (4, 50))
    values[0] = 127
    for _ in range(2):  # As it dies, and once it is known to be gone.
        pooled = fleet.pool(values, mode)
        assert (pooled.confirmed, pooled.missing) == (False, [0])
        np.testing.assert_array_equal(pooled.max, values[1:].max(axis=0))
    fleet.faults.restart(0)
    assert fleet.pool(values, mode).winners.tolist() == [0] * 50
