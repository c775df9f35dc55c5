"""Sparse matrices against SciPy, through the emulated fleet."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import dotswarm
from dotswarm._coding import CODES


@settings(max_examples=80)
@given(
    shape=st.tuples(st.integers(1, 120), st.integers(40, 5000)),
    density=st.sampled_from([0, 0.002, 0.05]),
    values=st.sampled_from([(1,), (-128, 127), (-32768, 32767, 1), (65535, 1), (1e-9, 0.3, -7e8)]),
    code=st.sampled_from(["auto", *(name for name, code in CODES.items() if not code.private)]),
    link=st.sampled_from(["ideal", "espnow&loss=0.1"]),
    seed=st.integers(0, 2**16),
)
@pytest.mark.slow
def test_any_code_matches_scipy_with_a_board_dead(shape, density, values, code, link, seed):
    rng = np.random.default_rng(seed)
    X = sp.random_array(shape, density=min(density, 2000 / shape[0] / shape[1]), rng=rng)
    X.data = rng.choice(values, X.nnz)
    w = rng.integers(-(10**5), 10**5, (shape[1], 2))
    dead = seed % 5 if code != "uncoded" else ""
    with dotswarm.connect(f"emulator://?boards=5&dead={dead}&link={link}") as fleet:
        A = fleet.load(X, code)
        result = A.compute(w)
    assert A.sparse
    assert (np.abs(result.y - X @ w) <= result.bound).all()
    assert X.dtype.kind == "f" or not result.bound.any()


@pytest.fixture
def fleet():
    with dotswarm.connect("emulator://?boards=8") as fleet:
        yield fleet


def banded(size):
    rng = np.random.default_rng(0)
    bands = [rng.integers(1, 100, size - abs(k)) for k in range(-2, 3)]
    return sp.diags_array(bands, offsets=range(-2, 3), dtype=int)


def test_a_board_gets_only_the_entries_that_its_rows_use(fleet):
    A, w = fleet.load(banded(8000), "uncoded"), np.arange(8000) % 1000
    before = fleet.traffic.bytes_sent
    np.testing.assert_array_equal(A @ w, banded(8000) @ w)
    assert fleet.traffic.bytes_sent - before < 1.2 * 2 * len(w)


def test_the_host_never_holds_it_dense(fleet):
    X = banded(5000)
    fleet.load(banded(50))
    tracemalloc.start()
    try:
        fleet.load(X) @ np.ones(5000)
        assert tracemalloc.get_traced_memory()[1] < 5000**2 / 2
    finally:
        tracemalloc.stop()


def test_auto_goes_by_density_and_memory(fleet):
    def choice(X):
        with fleet.load(X) as A:
            return A.sparse, A.code, A.survives

    assert choice(sp.csr_array(np.ones((64, 20)) + np.eye(64, 20))) == (False, "layered", 2)
    assert choice(banded(4000)) == (True, "replication", 2)
    assert choice(banded(10000)) == (True, "replication", 1)
    with pytest.raises(dotswarm.CapacityError, match="needs"):
        choice(banded(20000))


@pytest.mark.parametrize("kind", [sp.coo_matrix, sp.csc_array, sp.lil_array, sp.dok_array])
def test_any_format_loads_and_is_left_as_it_was(fleet, kind):
    X = kind(sp.coo_array(([1, 2, 0, 4], ([0, 0, 1, 29], [3, 3, 1, 5])), shape=(30, 40)))
    stored = X.nnz
    np.testing.assert_array_equal(fleet.load(X) @ np.arange(40), X @ np.arange(40))
    assert X.nnz == stored


def test_a_bad_entry_is_named(fleet):
    with pytest.raises(dotswarm.InputError, match=r"nan at index \[7, 30\]"):
        fleet.load(sp.coo_array(([1, np.nan], ([0, 7], [1, 30])), shape=(50, 50)))
