"""Wide values, SciPy's solvers, and the learning algorithms, on the emulator."""

from fractions import Fraction

import networkx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.sparse import linalg
from sklearn import linear_model, model_selection, multiclass

import dotswarm
from dotswarm._coding import CODES
from dotswarm._products.job import Job

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 5)) * [1, 100, 0.01, 1, 1] + [0, 5e3, 0, -7, 0]
Y = (X - X.mean(axis=0)) / X.std(axis=0) @ [1, 2, -1, 0, 0.5] + RNG.normal(size=150)


@pytest.fixture
def fleet():
    with dotswarm.connect("emulator://?dead=5&speeds=1,0.2") as fleet:
        yield fleet


@pytest.mark.parametrize("bits", [17, 24, 25, 32])
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
def test_wide_entries_keep_within_a_bound_that_falls_with_the_bits(fleet, bits, kind):
    rng = np.random.default_rng(bits)
    M, w = rng.normal(size=(40, 60)) * (rng.random((40, 60)) < 0.1), rng.normal(size=60)
    result = fleet.load(kind(M), bits=bits).compute(w)
    exact = np.vectorize(Fraction)
    assert (np.abs(exact(result.y) - exact(M) @ exact(w)) <= result.bound).all()
    assert result.bound.max() < 2.0 ** (7 - bits)
    assert result.exact.all()


def test_the_transpose_is_loaded_once_from_the_matrix_as_it_was(fleet):
    M, v = RNG.integers(-99, 99, (30, 20)), RNG.integers(-99, 99, (3, 30))
    A, expected = fleet.load(M), v @ M
    M[:] = 0
    np.testing.assert_array_equal(v @ A, expected)
    assert A.T is A.T
    assert A.T.T is A
    A.close()
    assert not any(board.used for board in fleet.survey() if board.online)


@pytest.mark.parametrize("dtype", [int, float])
def test_scipys_solvers_take_a_coded_matrix(fleet, dtype):
    M = (9 * np.random.default_rng(0).normal(size=(30, 12))).astype(dtype)
    A, S, b = fleet.load(M, bits=32), fleet.load(M.T @ M // 9, bits=32), np.ones(12)
    np.testing.assert_allclose(M.T @ M // 9 @ linalg.cg(S, b, rtol=1e-8)[0], b, atol=1e-6)
    np.testing.assert_allclose(linalg.eigsh(S, 2)[0], np.linalg.eigvalsh(M.T @ M // 9)[-2:], 1e-6)
    np.testing.assert_allclose(linalg.svds(A, 2)[1], scipy.linalg.svdvals(M)[1::-1], 1e-6)


def test_pagerank_follows_weights_and_preferences_past_dangling_nodes(fleet):
    links = scipy.sparse.random_array((80, 80), density=0.02, rng=np.random.default_rng(0))
    liking = np.arange(80) % 3
    theirs = networkx.pagerank(networkx.DiGraph(links), 0.7, dict(enumerate(liking)), tol=1e-13)
    ours = dotswarm.pagerank(links, fleet, damping=0.7, personalization=liking)
    assert np.abs(ours.scores - list(theirs.values())).sum() < 1e-7


@pytest.mark.parametrize("code", [name for name, code in CODES.items() if not code.private])
def test_every_code_gives_the_least_squares_fit(code):
    with dotswarm.connect("emulator://?loss=0.05" + "&dead=5" * (code != "uncoded")) as fleet:
        ours = dotswarm.LinearRegression(code=code).fit(X, Y, fleet)
        assert ours.elapsed_ < 9  # It never waited out the dead board.
    theirs = linear_model.LinearRegression().fit(X, Y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=0.01)


@pytest.mark.parametrize(
    "options", ["dead=0,1,2,3,4", "ram=2048&boards=2", "link=espnow", "boards=1"]
)
@pytest.mark.parametrize("intercept", [False, True])
def test_a_fit_outlasts_many_deaths_and_streams_from_flash(options, intercept):
    M = np.column_stack([X, np.full(len(X), 3)])
    with dotswarm.connect(f"emulator://?{options}") as fleet:
        ours = dotswarm.Ridge(5, fit_intercept=intercept).fit(M, Y, fleet)
    theirs = linear_model.Ridge(5, fit_intercept=intercept).fit(M, Y)
    np.testing.assert_allclose(ours.predict(M), theirs.predict(M), atol=0.02)


def test_many_classes_each_meet_the_rest_and_scikit_learn_can_search(fleet):
    labels = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]
    ours = dotswarm.LogisticRegression(0.5).fit(X, labels, fleet)
    peer = linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-9)
    theirs = multiclass.OneVsRestClassifier(peer).fit(X, labels)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=0.01)
    scores = model_selection.cross_val_score(ours, X, labels, cv=2, params={"fleet": fleet})
    assert scores.min() > 0.5


@pytest.mark.parametrize("shape", [(1, 1), (9, 9), (11, 6), (6, 11)])
def test_lu_takes_any_shape(fleet, shape):
    M = RNG.normal(size=shape)
    for ours, theirs in zip(dotswarm.lu(M, fleet, block=4), scipy.linalg.lu(M), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


def test_kmeans_finds_clusters_far_from_the_origin_and_revives_an_empty_one(fleet):
    truth = np.arange(90) % 3
    M = 1e6 + 20 * np.eye(3)[truth] + RNG.normal(size=(90, 3))
    for init in ("k-means++", [M[0], M[1], [0, 0, 0]]):
        labels = dotswarm.KMeans(3, init=init, bits=16).fit(M, fleet=fleet).labels_
        assert len(set(zip(labels, truth, strict=True))) == len(set(labels)) == 3


def test_tasks_find_their_relationships_under_deadlines(fleet):
    Xs = np.random.default_rng(0).normal(size=(3, 40, 4))
    ys = [Xs[0] @ [1, 1, 0, 0] > 0, Xs[1] @ [1, 1, 0, 0] < 0, Xs[2] @ [0, 0, 1, 0] > 0]
    fleet.straggle([0, 2, 3, 4], unfinished=0.5)
    model = dotswarm.MultiTaskClassifier(rounds=40, deadline=0.03).fit(Xs, ys, [fleet] * 3)
    assert model.score(Xs, ys) > 0.9
    assert model.covariance_[0, 1] < -2 * abs(model.covariance_[0, 2])


WORK = {
    "pagerank": lambda fleet: dotswarm.pagerank(np.triu(np.ones((9, 9))), fleet).stop,
    "fit": lambda fleet: dotswarm.LogisticRegression().fit(X, Y > 0, fleet).stop_,
    "kmeans": lambda fleet: dotswarm.KMeans(9, tol=0).fit(X / X.std(axis=0), fleet=fleet).stop_,
    "tasks": lambda fleet: (
        dotswarm.MultiTaskClassifier().fit([X - X.mean(axis=0) > 0], [Y > 0], [fleet]).stop_
    ),
}


@pytest.mark.parametrize("name", WORK)
def test_ctrl_c_gives_the_result_so_far_and_frees_the_boards(fleet, monkeypatch, name):
    start, left = Job.start, iter(range(4))

    def interrupt(job, now):
        start(job, now)
        if next(left, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(Job, "start", interrupt)
    with pytest.warns(dotswarm.UnfinishedWarning, match="interrupted"):
        assert WORK[name](fleet) == "interrupted"
    assert not any(board.used for board in fleet.survey() if board.online)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fleet: dotswarm.pagerank(np.ones((2, 3)), fleet), "square"),
        (lambda fleet: dotswarm.pagerank(np.eye(2), fleet, personalization=[0, 0]), "all zero"),
        (lambda fleet: dotswarm.Ridge(-1).fit(X, Y, fleet), "alpha"),
        (lambda fleet: dotswarm.Ridge().fit(X, Y[1:], fleet), "150 samples"),
        (lambda fleet: dotswarm.Ridge().fit(np.ones((2, 1500)), [1, 2], fleet), "take 1,023"),
        (lambda fleet: dotswarm.Ridge().predict(X), "not fitted"),
        (lambda fleet: dotswarm.LogisticRegression().fit(X, Y > 99, fleet), "classes"),
        (lambda fleet: dotswarm.KMeans(3, init=X[:2]).fit(X, fleet=fleet), "shape"),
        (lambda fleet: dotswarm.lu(X, None), "dotswarm.connect"),
    ],
)
def test_a_mistake_is_named(fleet, call, cause):
    with pytest.raises(dotswarm.Error, match=cause):
        call(fleet)


def test_a_board_with_no_room_to_stream_one_sample_says_so():
    wide = np.random.default_rng(0).integers(0, 2, (40, 300))
    with (
        dotswarm.connect("emulator://?boards=2&ram=1500") as fleet,
        pytest.raises(dotswarm.CapacityError, match="too little even to stream"),
    ):
        dotswarm.Ridge().fit(wide, wide[:, 0], fleet)


def test_an_injected_straggler_slows_gradients_as_much_as_a_slow_board():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 8)), rng.normal(size=400)

    def elapsed(options, speed):
        with dotswarm.connect(f"emulator://?boards=2&link=ideal{options}") as fleet:
            fleet.straggle(0, speed=speed)
            return dotswarm.Ridge(code="uncoded").fit(X, y, fleet=fleet).elapsed_

    assert elapsed("", 0.2) == pytest.approx(elapsed("&speeds=0.2", 1), rel=0.1)
