"""A loaded matrix among NumPy, pandas and SciPy: their products, labels, and unasked rounding."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.sparse import linalg

import dotswarm

X = np.arange(12).reshape(4, 3) ** 2
FRAME = pd.DataFrame(X, index=list("wxyz"), columns=["area", "rooms", "price"])
W = pd.Series({"price": 1000, "area": 1, "rooms": -7})
V = pd.Series({"z": 1, "x": 20, "w": 300, "y": -4})


@pytest.fixture
def fleet():
    with dotswarm.connect("emulator://?boards=3") as fleet:
        yield fleet


@pytest.mark.parametrize(
    "product",
    [
        lambda A: A @ W,
        lambda A: A.dot(W),
        lambda A: A.T @ V,
        lambda A: A.T.T @ W,
        lambda A: V @ A,
        lambda A: V.dot(A),
        lambda A: W @ A.T,
        lambda A: A @ pd.DataFrame({"one": W, "two": -W}),
        lambda A: pd.DataFrame([V, 2 * V]) @ A,
        lambda A: A @ W.to_numpy(),
        lambda A: V.to_numpy() @ A,
        lambda A: np.dot(A, W.tolist()),
        lambda A: np.dot(V.to_numpy(), A),
        lambda A: np.matmul(V.to_numpy(), A),
    ],
)
def test_products_equal_those_of_pandas_and_are_arrays(fleet, product):
    found = product(fleet.load(FRAME))
    assert (type(found), found.dtype) == (np.ndarray, np.int64)
    np.testing.assert_array_equal(found, product(FRAME))


def test_numpys_functions_match_by_name_too(fleet):
    A, out = fleet.load(FRAME), np.zeros(4, int)
    assert (A.ndim, np.ndim(A), np.shape(A)) == (2, 2, (4, 3))
    for multiply in (np.dot, np.matmul):
        np.testing.assert_array_equal(multiply(V, A), V @ FRAME)
        np.testing.assert_array_equal(multiply(A, W), FRAME @ W)
        assert multiply(A, [1, 0, 0], out=out) is out
        np.testing.assert_array_equal(out, X[:, 0])
    np.testing.assert_array_equal(scipy.sparse.eye_array(4).tocsr() @ A, X)


@pytest.mark.parametrize(
    ("product", "names"),
    [
        (lambda A: A @ W.rename({"area": "aera"}), "'aera' is only in the vector; 'area' is only"),
        (lambda A: A @ W[:2], "'rooms' is only in the matrix"),
        (lambda A: A.T @ W, "'price', 'area' and 'rooms' are only in the vector"),
        (lambda A: V.rename({"z": "x"}) @ A, "'x' is repeated"),
    ],
)
def test_names_that_differ_are_refused(fleet, product, names):
    with pytest.raises(dotswarm.InputError, match=names):
        product(fleet.load(FRAME))


def test_default_labels_are_names_only_if_both_sides_have_them(fleet):
    w = pd.Series([5, 6, 7])
    np.testing.assert_array_equal(fleet.load(FRAME) @ w, X @ [5, 6, 7])
    np.testing.assert_array_equal(fleet.load(pd.DataFrame(X)) @ w[::-1], X @ [5, 6, 7])


@pytest.mark.parametrize(
    "use", [pickle.dumps, copy.deepcopy, np.asarray, np.sin, np.linalg.norm, lambda A: A @ A.T]
)
def test_what_cannot_work_says_why(fleet, use):
    with pytest.raises(TypeError, match="on the boards") as caught:
        use(fleet.load(X))
    assert isinstance(caught.value, dotswarm.InputError)


@pytest.mark.parametrize("kind", [np.array, np.float64, scipy.sparse.csr_array])
def test_integers_that_are_rounded_unasked_give_one_warning(fleet, kind):
    wide = kind(np.diag(np.arange(30) * 10_000))
    with pytest.warns(dotswarm.RoundingWarning, match="rounded to 8 bits") as caught:
        linalg.lsqr(fleet.load(wide), np.ones(30), iter_lim=2)
    assert [warning.filename for warning in caught] == [__file__]
    assert fleet.load(wide, bits=8).bits == 8


def test_a_solver_warns_once_of_a_matrix_that_was_rounded_by_default(fleet):
    A = fleet.load(X / 7)
    A @ np.ones(3)
    with pytest.warns(dotswarm.RoundingWarning, match="8 bits.*bits=32") as caught:
        linalg.lsqr(A, np.ones(4))
    assert len(caught) == 1


def test_a_solver_reaches_its_tolerance_on_whole_numbers(fleet):
    P, b = X.T @ X // 9 + 50 * np.eye(3, dtype=int), np.array([0.3, -1.7, 0.9])
    x, info = linalg.cg(fleet.load(P), b, rtol=1e-8)
    assert info == 0
    np.testing.assert_allclose(P @ x, b, atol=1e-7)
