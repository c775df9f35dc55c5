"""The models as scikit-learn estimators: its own checks, its tools, weights, and pandas' labels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import cluster, exceptions, linear_model
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import dotswarm

URL = "emulator://?boards=1&link=ideal"
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 3)), [f"s{n}" for n in range(60)], ["age", "area", "rooms"])
Y = X @ np.array([1, -2, 0.5]) + 0.1 * RNG.normal(size=60)
WEIGHTS = pd.Series(RNG.integers(0, 4, 60), X.index)
ROUNDED = "The boards round, and a fit stops at its tolerance; the check wants seven digits."
DRAWN = "Weighted and repeated samples lead to other random draws."
MODELS = {
    dotswarm.LinearRegression(fleet=URL): ROUNDED,
    dotswarm.Ridge(fleet=URL): ROUNDED,
    dotswarm.LogisticRegression(fleet=URL): ROUNDED,
    dotswarm.KMeans(3, fleet=URL): DRAWN,
    dotswarm.FusionClassifier(16, hidden=(), head=(32,), steps=100): DRAWN,
    dotswarm.FusionRegressor(16, hidden=(), head=(32,), steps=100): DRAWN,
}
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def targets(model):
    return Y > 0 if is_classifier(model) else Y


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@each_model
def test_scikit_learns_checks_pass(model):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    results = check_estimator(model, expected_failed_checks=dict.fromkeys(checks, MODELS[model]))
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass_for_the_detector():
    # Without smoothing, the order of the rows does not matter, as the checks expect.
    results = check_estimator(dotswarm.AnomalyDetector(false_alarms=0.5, smoothing=1))
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.slow
@each_model
def test_a_pipeline_is_searched_in_parallel_as_in_series_and_pickled(model):
    pipeline, y = make_pipeline(StandardScaler(), model), targets(model)
    name = f"{pipeline.steps[1][0]}__{'seed' if hasattr(model, 'seed') else 'max_iter'}"
    search = GridSearchCV(pipeline, {name: [50, 99]}, n_jobs=2, cv=2, error_score="raise").fit(X, y)
    best = search.best_estimator_
    assert cross_val_score(best, X, y, cv=2).mean() == pytest.approx(search.best_score_)
    assert search.best_score_ > (-70 if isinstance(model, dotswarm.KMeans) else 0.7)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(best)).predict(X), best.predict(X))


def test_clones_share_a_connected_fleet_and_a_pickle_holds_its_url():
    with dotswarm.connect(URL) as fleet:
        model = dotswarm.Ridge(fleet=fleet)
        assert cross_val_score(model, X, Y, cv=2).min() > 0.9
        assert fleet.traffic.shard_bytes_sent > 0
        assert pickle.loads(pickle.dumps(model.fit(X, Y))).fleet == URL
        assert model.fleet is fleet
        with pytest.raises(TypeError, match="open connection"):
            pickle.dumps(fleet)
        fleet._url = "mqtt://me:made-up@127.0.0.1:1883/lab"
        assert pickle.loads(pickle.dumps(model)).fleet == "mqtt://me@127.0.0.1:1883/lab"


def test_without_a_fleet_the_default_emulator_fits_and_an_argument_overrules():
    assert dotswarm.Ridge().fit(X, Y).elapsed_ > 0
    assert dotswarm.Ridge(fleet="none://").fit(X, Y, URL).score(X, Y) > 0.9


@each_model
def test_rows_and_columns_are_matched_by_name(model):
    y, turned = targets(model), X[["rooms", "age", "area"]]
    plain = clone(model).fit(X.to_numpy(), y.to_numpy(), sample_weight=WEIGHTS.to_numpy())
    named = clone(model).fit(X, y[::-1], sample_weight=WEIGHTS.sort_values())
    np.testing.assert_allclose(named.predict(turned), plain.predict(X.to_numpy()), atol=1e-6)
    assert named.score(turned, y[::-1]) == pytest.approx(plain.score(X, y))
    assert named.feature_names_in_.tolist() == ["age", "area", "rooms"]
    with pytest.raises(dotswarm.InputError, match=r"'size' is only in .* 'area' is only in"):
        named.predict(X.rename(columns={"area": "size"}))
    with pytest.raises(dotswarm.InputError, match="'t7' is only in the weights"):
        named.fit(X, y, sample_weight=WEIGHTS.rename({"s7": "t7"}))


def test_tasks_starting_centres_and_graphs_are_matched_by_name():
    turned, y = X[["rooms", "age", "area"]], Y > 0
    tasks = dotswarm.MultiTaskClassifier(rounds=20).fit([X, turned], [y, y[::-1]], None)
    np.testing.assert_allclose(*tasks.coef_)
    assert tasks.score([turned, X], [y[::-1], y]) > 0.9
    centres = [dotswarm.KMeans(2, init=one[:2]).fit(X).cluster_centers_ for one in (X, turned)]
    np.testing.assert_array_equal(*centres)
    links = pd.DataFrame([[0, 1, 1], [0, 0, 1], [1, 0, 0]], list("abc"), list("abc"))
    liked = pd.Series({"c": 0, "a": 0, "b": 1})
    with dotswarm.connect(URL) as fleet:
        np.testing.assert_array_equal(
            dotswarm.pagerank(links[list("cab")], fleet, personalization=liked).scores,
            dotswarm.pagerank(links.to_numpy(), fleet, personalization=[0, 1, 0]).scores,
        )


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "LogisticRegression"])
@pytest.mark.parametrize("intercept", [True, False])
def test_weighted_fits_are_scikit_learns(name, intercept):
    ours = getattr(dotswarm, name)(fit_intercept=intercept, fleet="emulator://?boards=4&dead=1")
    theirs, y = getattr(linear_model, name)(fit_intercept=intercept, tol=1e-9), targets(ours)
    for model in (ours, theirs):
        model.fit(X + 1, y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=3e-3)
    assert ours.score(X, y, WEIGHTS) == pytest.approx(theirs.score(X, y, WEIGHTS), abs=1e-3)


def test_weighted_kmeans_scores_and_transforms_as_scikit_learns():
    ours = dotswarm.KMeans(3, init=X[:3], bits=16, fleet=URL)
    theirs = cluster.KMeans(3, init=X[:3], n_init=1)
    labels = [model.fit_predict(X, sample_weight=WEIGHTS) for model in (ours, theirs)]
    np.testing.assert_array_equal(*labels)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.score(X, None, WEIGHTS) == pytest.approx(-theirs.inertia_)


@pytest.mark.parametrize("fleet", [None, URL])
def test_a_fusion_model_follows_the_heavier_samples(fleet):
    twice, labels = np.vstack([X, X]), np.concatenate([Y > 0, Y < 0])
    model = dotswarm.FusionClassifier(8, hidden=(), head=(32,), steps=150, fleet=fleet)
    assert model.fit(twice, labels, sample_weight=[9] * 60 + [1] * 60).score(X, Y > 0) > 0.8


@pytest.mark.parametrize("name", ["Ridge", "LogisticRegression"])
def test_sparse_samples_stay_sparse_with_any_number_of_features(name):
    rng = np.random.default_rng(0)
    wide = scipy.sparse.random_array((80, 100_000), density=2e-4, rng=rng, format="csr")
    y = rng.integers(0, 2, 80)
    with dotswarm.connect("emulator://?boards=4&dead=1&flash=0") as fleet:
        ours = getattr(dotswarm, name)().fit(wide, y, fleet)
    theirs = getattr(linear_model, name)(tol=1e-9).fit(wide, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_history_falls_to_the_objective_of_the_fitted_model(weights):
    model = dotswarm.Ridge(2, fleet=URL).fit(X, Y, sample_weight=weights)
    times, losses = np.array(model.history_).T
    counts = np.ones(60) if weights is None else weights
    objective = (counts @ (model.predict(X) - Y) ** 2 + 2 * model.coef_ @ model.coef_) / 2
    assert losses[-1] == pytest.approx(objective / counts.sum(), rel=1e-4)
    assert losses[0] == pytest.approx(np.average(Y**2, weights=counts) / 2)
    assert (np.diff(times) > 0).all()
    assert times[-1] <= model.elapsed_


@each_model
def test_errors_are_both_ours_and_scikit_learns(model):
    with pytest.raises(dotswarm.NotFittedError) as caught:
        model.predict(X)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), exceptions.NotFittedError)
    masked = np.ma.masked_greater(X.to_numpy(), 2)
    for bad in (X.where(X < 2), X.assign(age="old"), X.assign(age=[{}] * 60), masked, "x.csv"):
        with pytest.raises(dotswarm.InputError):
            clone(model).fit(bad, targets(model))
    with pytest.raises(dotswarm.InputError, match="colour"):
        model.set_params(colour=1)
