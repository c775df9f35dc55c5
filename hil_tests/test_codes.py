"""Codes, sparse rows and deadlines. The boards play the faults, so physical ones can too."""

import numpy as np
import pytest
import scipy.sparse

from dotswarm import codes
from dotswarm._coding import CODES


@pytest.fixture
def fleet(open_fleet, is_simulated):
    return open_fleet(needs=["sparse", "faults"], **({"boards": 6} if is_simulated else {}))


def test_every_code_is_exact_with_as_many_silent_boards_as_it_survives(fleet, rng):
    dense, w = rng.integers(-128, 128, (50, 60)), rng.integers(-999, 999, 60)
    for code in CODES:
        for X in (dense, scipy.sparse.csr_array(dense * (rng.random(dense.shape) < 0.05))):
            with fleet.load(X, code) as A:
                silent, heard = rng.permutation(len(fleet.boards))[: A.survives], set()
                fleet.straggle(silent, speed=0)
                result = A.compute(w, on_rows=lambda arrival, heard=heard: heard.add(arrival.board))
            np.testing.assert_array_equal(result.y, X @ w)
            assert A.sparse == (X is not dense and not CODES[code].private)
            assert not heard & set(silent)


def test_a_generator_past_16_bits_is_exact_with_two_silent_boards(fleet, rng):
    class Wide(codes.Polynomial):
        def generator(self, blocks, stragglers, rng):
            points = range(10**6, 10**6 + blocks + stragglers)
            return [[point**power for power in range(blocks)] for point in points]

    dense, w = rng.integers(-(2**15), 2**15, (30, 60)), rng.integers(-999, 999, 60)
    for X in (dense, scipy.sparse.csr_array(dense * (rng.random(dense.shape) < 0.05))):
        with fleet.load(X, Wide(stragglers=2), repair=False) as A:
            fleet.straggle(rng.permutation(len(fleet.boards))[: A.survives], speed=0)
            np.testing.assert_array_equal(A @ w, X @ w)


def test_both_matrices_are_coded_and_a_silent_board_is_not_waited_for(fleet, rng):
    fleet.straggle(range(len(fleet.boards))[1:2], speed=0)
    for code in ("polynomial", "matdot"):
        for half in (128, 2**15):
            X, Y = rng.integers(-half, half, (21, 50)), rng.integers(-half, half, (50, 7))
            np.testing.assert_array_equal(fleet.matmul(X, Y, code), X @ Y)


@pytest.mark.parametrize("order", ["columns", "random"])
def test_partial_sums_add_up_to_the_product(fleet, rng, order):
    X, w = rng.integers(-128, 128, (60, 21)), rng.integers(-999, 999, (21, 2))
    np.testing.assert_array_equal(fleet.load(X).compute(w, order=order).y, X @ w)


def test_unfinished_rows_are_estimated_from_their_partial_sums(fleet, rng):
    X, w = rng.integers(-128, 128, (40, 9)), rng.choice([-1, 1], 9)
    A = fleet.load(X, "binary")
    blind = A.compute(w, deadline=0)
    fleet.straggle(unfinished=0.7)
    result = A.compute(w, deadline=1, decoder="multistage")
    assert 0 < result.exact.mean() < 1
    np.testing.assert_array_equal(result.y[result.exact], (X @ w)[result.exact])
    guessed = ~result.exact
    assert np.linalg.norm(result.y - X @ w) < 0.9 * np.linalg.norm((blind.y - X @ w)[guessed])


def test_the_iterator_gives_results_while_slow_boards_work(fleet, rng):
    X, w = rng.integers(-128, 128, (300, 64)), rng.integers(-128, 128, (64, 16))
    A = fleet.load(X)
    fleet.straggle(speed=0.01)
    shares = [result.exact.mean() for result in A.refine(w, steps=4)]
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1


def test_a_delayed_board_starts_its_job_late(fleet, rng):
    X, w = rng.integers(-128, 128, (60, 8)), rng.integers(-128, 128, 8)
    A, first = fleet.load(X, "uncoded"), {}
    fleet.straggle([0], delay="exp:0.01:0.3")
    result = A.compute(w, on_rows=lambda arrival: first.setdefault(arrival.board, arrival.time))
    np.testing.assert_array_equal(result.y, X @ w)
    assert first[0] >= 0.3
