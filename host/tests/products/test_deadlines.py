"""Estimates at a deadline, partial sums, and injected stragglers, on the emulator."""

from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import dotswarm
from dotswarm._coding import CODES
from dotswarm._numeric.uniform import grid

RNG = np.random.default_rng(0)
# Correlated columns, far from zero.
X = np.rint(RNG.normal(size=(640, 6)) @ RNG.normal(0, 9, (6, 40)) + 500).astype(int)
W = RNG.integers(-50, 100, (40, 4))


@pytest.fixture
def fleet():
    with dotswarm.connect("emulator://?link=ideal&speeds=1,0.8,0.6,0.4") as fleet:
        yield fleet


def coverage(result, truth):
    return np.mean((np.abs(result.y - truth) <= 2 * result.stderr)[~result.exact])


@pytest.mark.parametrize("order", ["rows", "columns", "random"])
@pytest.mark.parametrize("code", ["layered", "mds", "diagonal", "replication"])
@pytest.mark.slow
def test_estimates_improve_with_time_and_know_their_error(fleet, code, order):
    A = fleet.load(X, code)
    full = A.compute(W, order=order)
    np.testing.assert_array_equal(full.y, X @ W)
    errors = []
    for share in (0, 0.25, 0.5):
        result = A.compute(W, share * full.elapsed, order=order)
        assert result.elapsed == pytest.approx(share * full.elapsed)
        np.testing.assert_array_equal(result.y[result.exact], full.y[result.exact])
        assert not result.stderr[result.exact].any()
        assert 0.9 < coverage(result, full.y) < 0.995
        errors.append(np.linalg.norm(result.y - full.y))
    assert errors == sorted(set(errors), reverse=True)
    assert errors[0] == pytest.approx(np.linalg.norm(full.y - full.y.mean(axis=0)), rel=1e-3)


@settings(max_examples=100)
@given(
    code=st.sampled_from(list(CODES)),
    order=st.sampled_from(["rows", "columns", "random"]),
    shape=st.sampled_from([(1, 1), (9, 3), (50, 14), (5, 300)]),
    half=st.sampled_from([1, 128, 32768]),
    link=st.sampled_from(["ideal", "wifi&loss=0.2", "espnow&loss=0.1"]),
    share=st.floats(0, 1),
    seed=st.integers(0, 99),
)
@pytest.mark.slow
def test_a_value_marked_exact_is_never_wrong(code, order, shape, half, link, share, seed):
    rng = np.random.default_rng(seed)
    matrix, w = rng.integers(-half, half, shape), rng.integers(-(10**6), 10**6, (shape[1], 2))
    with dotswarm.connect(f"emulator://?boards=4&ram=6000&link={link}&seed={seed}") as fleet:
        A = fleet.load(matrix, code)
        full = A.compute(w, order=order)
        result = A.compute(w, share * full.elapsed, order=order)
    np.testing.assert_array_equal(full.y, matrix @ w)
    np.testing.assert_array_equal(result.y[result.exact], full.y[result.exact])
    assert np.isfinite(result.stderr).all()


def test_floats_and_wide_values_get_errors_in_their_own_units(fleet):
    for matrix in (X * 10.0 ** RNG.integers(-3, 3, 40), (X[:200] - 500) * 200):
        A = fleet.load(matrix)
        full = A.compute(W / 7)
        assert 0.9 < coverage(A.compute(W / 7, full.elapsed / 3), full.y) < 0.995


def test_sparse_rows_are_estimated_from_their_own_sums(fleet):
    matrix = scipy.sparse.random_array((900, 700), density=0.01, rng=RNG)
    A, w = fleet.load(matrix), RNG.normal(5, 1, 700)
    result = A.compute(w, A.compute(w).elapsed / 2)
    assert 0.3 < result.exact.mean() < 0.7
    assert 0.9 < coverage(result, matrix @ w) < 0.995


def test_columns_first_spreads_the_work_over_every_row(fleet):
    A, w = fleet.load(X, "uncoded"), W[:, :3]  # Four vectors would be cheaper in whole rows.
    time = A.compute(w).elapsed * 0.3
    rows, columns = (A.compute(w, time, order=order) for order in ("rows", "columns"))
    assert not columns.exact.any()
    assert columns.stderr.max() < 0.8 * rows.stderr.max()


def test_a_deadline_that_is_long_enough_for_all_its_jobs_is_met_exactly(fleet):
    A, w = fleet.load(X[:64]), RNG.integers(-9, 9, (40, 33))
    # The time varies, as each product finds the boards finishing a frame of the last.
    longest = max(A.compute(w).elapsed for _ in range(6))
    assert A.compute(w, 1.01 * longest).exact.all()


def test_rows_that_are_left_unfinished_on_request_are_not_waited_for(fleet):
    A = fleet.load(X[:64])
    fleet.straggle(unfinished=1)
    assert A.compute(W, deadline=5).elapsed < 0.01
    with pytest.raises(dotswarm.BoardError, match="left rows unfinished"):
        A @ W


def test_with_too_few_boards_a_deadline_still_gives_an_answer(fleet):
    A = fleet.load(X, "uncoded")
    fleet.faults.kill(0)
    result = A.compute(W, deadline=60)
    assert result.exact.all(axis=1).tolist() == [False] * 80 + [True] * 560


@pytest.mark.parametrize("code", ["layered", "short-dot"])
def test_the_iterator_improves_and_ends_exact(fleet, code):
    results = list(fleet.load(X, code).refine(W, steps=5))
    errors = [np.linalg.norm(result.y - X @ W) for result in results]
    assert len(results) == 5
    assert all(later < earlier for earlier, later in pairwise(errors))
    assert errors[-1] == 0


def test_leaving_the_iterator_stops_the_boards(fleet):
    A = fleet.load(X)
    before = fleet.traffic.frames_received
    next(A.refine(W))
    fleet.survey()
    early = fleet.traffic.frames_received - before
    np.testing.assert_array_equal(A @ W, X @ W)
    assert early < (fleet.traffic.frames_received - before - early) / 4


def test_the_papers_decoder_uses_partial_sums_and_the_default_beats_it():
    matrix, w = RNG.normal(size=(400, 9)), RNG.choice([-1, 1], 9)
    errors = {}
    with dotswarm.connect("emulator://?boards=15&link=ideal") as fleet:
        A = fleet.load(matrix, "binary:blocks=10", (8, 2), quantizer="uniform")
        full = A.compute(w)
        for decoder in ("lmmse", "multistage", "minimum-norm"):
            fleet.straggle(range(1, 15, 2), unfinished=0.8)
            result = A.compute(w, full.elapsed * 1.1, decoder=decoder)
            errors[decoder] = np.linalg.norm(result.y - full.y)
            assert coverage(result, full.y) > 0.88
    assert errors["lmmse"] < errors["multistage"] < errors["minimum-norm"]


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6), st.integers(2, 16))
def test_algorithm_5_covers_the_range_with_a_grid_through_zero(low, span, bits):
    step, zero = grid(low, low + span, bits)
    slack = 1e-9 * (abs(low) + span) + 1e-300
    assert -zero * step <= low + slack
    assert (2**bits - 1 - zero) * step >= low + span - slack


@pytest.mark.parametrize("shift", [0, 5, -1e7])
def test_the_uniform_quantizer_keeps_within_its_bound(fleet, shift):
    matrix, w = RNG.normal(shift, 1, (30, 9)), RNG.normal(shift, 1, (9, 3))
    result = fleet.load(matrix, bits=6, quantizer="uniform").compute(w)
    assert 0.2 < (np.abs(result.y - matrix @ w) / result.bound).max() <= 1


def test_injected_stragglers_repeat_by_their_seed_and_end_on_request():
    def times(fleet, A, seed):
        fleet.straggle([1, 2], speed=[0.25, 0.5], chance=0.5, seed=seed)
        return [round(A.compute(W[:, :3]).elapsed / full) for _ in range(30)]

    with dotswarm.connect("emulator://?link=ideal&boards=4") as fleet:
        A = fleet.load(X[:24], "uncoded")
        full = A.compute(W[:, :3]).elapsed
        first = times(fleet, A, 1)
        assert set(first) == {1, 2, 4}
        assert times(fleet, A, 1) == first != times(fleet, A, 2)
        fleet.straggle([])
        assert A.compute(W[:, :3]).elapsed == pytest.approx(full)


@pytest.mark.parametrize("make", [np.asarray, scipy.sparse.csr_array])
def test_an_injected_straggler_is_as_slow_as_asked_with_any_kernel(make):
    with dotswarm.connect("emulator://?link=ideal&boards=1") as fleet:
        A = fleet.load(make(X[:100]), "uncoded")
        full = A.compute(W[:, 0]).elapsed
        fleet.straggle([0], speed=0.2)
        assert A.compute(W[:, 0]).elapsed / full == pytest.approx(5, rel=0.15)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"deadline": -1}, "deadline"),
        ({"deadline": float("nan")}, "deadline"),
        ({"order": "diagonal"}, "no order"),
        ({"decoder": "best"}, "no decoder"),
        ({"decoder": "multistage"}, "code='binary'"),
    ],
)
def test_bad_wishes_are_refused(fleet, options, cause):
    with pytest.raises(dotswarm.InputError, match=cause):
        fleet.load(X).compute(W, **options)
