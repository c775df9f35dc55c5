"""`A @ w` against NumPy, through the whole emulated fleet."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from hypothesis import example, given, settings
from hypothesis import strategies as st

import dotswarm

SHAPES = st.one_of(
    st.tuples(st.integers(1, 8), st.integers(1, 8)),
    st.tuples(st.integers(1, 150), st.integers(1, 40)),
    st.tuples(st.integers(1, 4), st.integers(250, 5000)),
)
TYPES = st.sampled_from([np.int8, np.uint8, np.int16, np.uint16, np.bool_])


def draw_integers(rng, dtype, shape, pattern):
    low, high = (0, 1) if dtype is np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = {
        "uniform": rng.integers(low, high + 1, shape),
        "ends": rng.choice([low, high], shape),
        "lowest": np.where(rng.random(shape) < 0.02, high, low),
        "highest": np.where(rng.random(shape) < 0.02, low, high),
    }
    return values[pattern].astype(dtype)


@settings(max_examples=250)
@given(
    shape=SHAPES,
    boards=st.integers(1, 64),
    types=st.tuples(TYPES, TYPES),
    pattern=st.sampled_from(["uniform", "ends", "lowest", "highest"]),
    batch=st.sampled_from([(), (), (1,), (3,), (35,)]),
    code=st.sampled_from(["layered", "layered", "uncoded"]),
    seed=st.integers(0, 2**16),
)
@example((1, 1), 1, (np.int8, np.int8), "lowest", (), "layered", 0)
@example((1, 1), 64, (np.int16, np.int16), "lowest", (), "layered", 0)
@example((3, 5), 64, (np.uint16, np.uint16), "highest", (3,), "layered", 0)
@example((4, 5000), 2, (np.int16, np.uint16), "ends", (3,), "layered", 0)
@pytest.mark.slow
def test_integers_equal_numpy(shape, boards, types, pattern, batch, code, seed):
    rng = np.random.default_rng(seed)
    X = draw_integers(rng, types[0], shape, pattern)
    w = draw_integers(rng, types[1], (shape[1], *batch), pattern)
    dead = f"&dead={seed % boards}" if boards > 1 and code == "layered" else ""
    with dotswarm.connect(f"emulator://?boards={boards}&ram=131072&seed={seed}{dead}") as fleet:
        result = fleet.load(X, code).compute(w)
    np.testing.assert_array_equal(result.y, X.astype(np.int64) @ w.astype(np.int64), strict=True)
    assert result.exact.all()
    assert not result.bound.any()
    assert not result.stderr.any()


@settings(max_examples=150)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 60)),
    bits=st.integers(2, 16),
    exponent=st.sampled_from([0, 3, 45]),
    shift=st.sampled_from([0, 1, 1e9]),
    whole=st.booleans(),
    seed=st.integers(0, 2**16),
)
def test_floats_are_within_the_bound(shape, bits, exponent, shift, whole, seed):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-exponent, exponent + 1, shape[1])
    X = (rng.standard_t(2, shape) * (rng.random(shape[1]) < 0.9) + shift) * units
    X = np.rint(X) if whole else X
    w = rng.normal(size=(shape[1], 3)) / units[:, None] * [0, 1, 1e-200]
    with dotswarm.connect("emulator://?boards=3&link=ideal") as fleet:
        result = fleet.load(X, bits=bits).compute(w)
    assert (np.abs(result.y - X.astype(np.longdouble) @ w) <= result.bound).all()


@pytest.fixture
def fleet():
    with dotswarm.connect("emulator://?dead=5") as fleet:
        yield fleet


def test_each_bit_halves_the_error(fleet):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(200, 50)), rng.normal(size=50)
    for bits in (4, 8, 12, 16):
        error = np.linalg.norm(fleet.load(X, bits=bits) @ w - X @ w) / np.linalg.norm(X @ w)
        assert 1 < error * 2**bits < 2.5


def test_the_bound_allows_for_underflow(fleet):
    X = np.array([[1e-320], [-2e-320], [0.3e-320]])
    result = fleet.load(X, bits=16).compute([1e60])
    assert (np.abs(result.y - X @ [1e60]) <= result.bound).all()


def test_bytes_are_stored_in_one_byte_each(fleet):
    assert fleet.load(np.arange(256).reshape(8, 32), "uncoded").stored_bytes == 256


@pytest.mark.parametrize(
    ("X", "w"),
    [
        (np.array([[10**12, 10**12 + 65535]]), np.array([7, -(10**6)])),
        (np.array([[1, -1], [0, 1]]), np.array([2**61, 2**61 - 12345])),
        (np.array([[1.0, 300.0], [-2.0, 5.0]]), np.array([123456789.0, -3.0])),
    ],
)
def test_large_whole_numbers_are_exact_while_the_product_fits(fleet, X, w):
    np.testing.assert_array_equal(fleet.load(X) @ w, X @ w, strict=True)


def test_a_product_past_64_bits_becomes_a_bounded_float_and_does_not_wrap(fleet):
    with pytest.warns(dotswarm.RoundingWarning, match="63 bits"):
        result = fleet.load([[100, 90], [1, 2]]).compute(np.array([2**64 - 1, 2**63], np.uint64))
    assert (np.abs(result.y - np.array([290, 4]) * 2.0**63) <= result.bound).all()
    assert (result.bound < 1e-3 * result.y).all()


def test_lists_sparse_matrices_and_empty_batches_work(fleet):
    assert (fleet.load([[1, 2], [3, 4]]) @ [1, 1]).tolist() == [3, 7]
    A = fleet.load(scipy.sparse.csr_array([[0, 2], [3, 0]]))
    assert (A @ [1, 10]).tolist() == [20, 3]
    assert (A @ np.empty((2, 0))).shape == (2, 0)


def test_scipy_takes_a_coded_matrix_as_an_operator(fleet):
    X = 10 * np.eye(30) + np.eye(30, k=1) + np.eye(30, k=-1)
    x, info = scipy.sparse.linalg.cg(fleet.load(X), np.ones(30))
    assert info == 0
    np.testing.assert_allclose(x, np.linalg.solve(X, np.ones(30)), rtol=1e-3)


def test_later_changes_to_the_array_do_not_reach_the_loaded_matrix(fleet):
    X = np.array([[1, 2], [3, 4]], np.int16)
    A = fleet.load(X)
    X[:] = 0
    assert (A @ [1, 1]).tolist() == [3, 7]
