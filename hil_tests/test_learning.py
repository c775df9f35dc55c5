"""A small case of each workload, with one board dead and one slow."""

import networkx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.sparse import linalg
from sklearn import cluster, linear_model

import dotswarm


@pytest.fixture
def troubled(open_fleet):
    return open_fleet(boards=4, dead=2, speeds="1,0.3")


def test_solvers_and_pagerank_match_their_libraries(troubled, rng):
    X, b = rng.normal(size=(12, 4)), rng.normal(size=12)
    A = troubled.load(X, bits=32)
    found = linalg.lsqr(A, b, atol=1e-8, btol=1e-8)[0]
    np.testing.assert_allclose(found, np.linalg.lstsq(X, b)[0], atol=1e-7)

    links = scipy.sparse.random_array((30, 30), density=0.1, rng=rng)
    theirs = networkx.pagerank(networkx.DiGraph(links), 0.5, tol=1e-12)
    ours = dotswarm.pagerank(links, troubled, damping=0.5, tol=1e-7).scores
    assert np.abs(ours - list(theirs.values())).sum() < 1e-6


@pytest.mark.parametrize(("bits", "code"), [(8, "auto"), (16, "cyclic")])
def test_coded_gradients_fit_as_scikit_learn_does(troubled, rng, bits, code):
    if not all("gradients" in board.roles for board in troubled.boards):
        pytest.skip("the boards were not flashed with the gradients role")
    X = rng.integers(0, 3, (90, 3)) * 5.0
    y = X @ [1, -1, 0.3] + 4 * rng.normal(size=90)
    for name, targets in (("Ridge", y), ("LogisticRegression", y > 0)):
        ours = getattr(dotswarm, name)(bits=bits, code=code).fit(X, targets, troubled)
        theirs = getattr(linear_model, name)(tol=1e-9).fit(X, targets)
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=2e-3)


def test_a_wrong_gradient_is_caught_and_its_board_named(open_fleet, rng):
    fleet = open_fleet(boards=3, wrong=1)
    X = rng.normal(size=(30, 2))
    with pytest.warns(dotswarm.WrongAnswerWarning, match="Board 1"):
        ours = dotswarm.Ridge(code="uncoded").fit(X, X @ [1, 2], fleet)
    np.testing.assert_allclose(ours.coef_, linear_model.Ridge().fit(X, X @ [1, 2]).coef_, atol=2e-3)


def test_lu_kmeans_and_tasks(troubled, rng):
    X = rng.normal(size=(8, 8))
    for ours, theirs in zip(dotswarm.lu(X, troubled, block=4), scipy.linalg.lu(X), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-7)

    X = rng.normal(size=(40, 3)) + 6 * rng.integers(0, 2, (40, 1))
    ours = dotswarm.KMeans(2, init=X[:2]).fit(X, fleet=troubled)
    assert ours.inertia_ == pytest.approx(cluster.KMeans(2, init=X[:2]).fit(X).inertia_)

    Xs = rng.normal(size=(2, 16, 3))
    ours, floats = (
        dotswarm.MultiTaskClassifier(rounds=12, bits=16).fit(Xs, Xs[..., 0] > 0, fleets)
        for fleets in ([troubled] * 2, None)
    )
    np.testing.assert_allclose(ours.coef_, floats.coef_, atol=0.01)
