"""One odd value or column gives scikit-learn's result, or a warning that names the column."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, linear_model

import dotswarm

URL = "emulator://?boards=3&link=ideal"
WEIGHTS = np.array([1, -2, 0.5, 3])


def samples(kind, seed=0):
    X = np.random.default_rng(seed).normal(size=(300, 4))
    match kind:
        case "cell":
            X[7, 0] = 999_999
        case "row":
            X[7] = 65535
        case "mostly a sentinel":
            X[:180, 1] = -9999
        case "lognormal":
            X[:, 0] = np.exp(4 * X[:, 0])
        case "constant but for rounding":
            X[:, 2] = np.where(X[:, 2] > 0, 0.3, 0.1 + 0.2)
        case "nearly constant":
            X[:, 2] = 1000 + X[:, 2] / 1000
    return pd.DataFrame(X, columns=["co2", "heat", "light", "noise"])


KINDS = ["cell", "row", "mostly a sentinel", "lognormal", "constant but for rounding"]


@pytest.mark.parametrize("kind", [*KINDS, "nearly constant"])
@pytest.mark.parametrize("is_real", [True, False])  # Whether the targets follow the odd values.
def test_linear_models_give_scikit_learns_result(kind, is_real):
    X = samples(kind)
    y = (X - X.median() if is_real else samples("plain")) @ WEIGHTS
    ours, theirs = dotswarm.Ridge(0.1, fleet=URL), linear_model.Ridge(0.1, solver="svd")
    np.testing.assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X), 1e-6, 2e-3)
    ours = dotswarm.LogisticRegression(fleet=URL).fit(X, y > 0)
    theirs = linear_model.LogisticRegression(max_iter=9999, tol=1e-8).fit(X, y > 0)
    assert ours.score(X, y > 0) >= theirs.score(X, y > 0) - 0.005


@pytest.mark.parametrize("kind", ["cell", "constant but for rounding"])
def test_least_squares_finds_the_true_weights(kind):
    X = samples(kind)
    expected = WEIGHTS * (X.std() > 1e-9)
    found = dotswarm.LinearRegression(fleet=URL).fit(X, X @ WEIGHTS).coef_
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_an_outlier_in_the_targets_gives_scikit_learns_result():
    X = samples("plain")
    y = (X @ WEIGHTS).mask(X.index == 7, 999_999)
    ours, theirs = dotswarm.LinearRegression(fleet=URL), linear_model.LinearRegression()
    np.testing.assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_kmeans_gives_scikit_learns_clusters(kind):
    X = samples(kind)
    X["co2"] += 8 * (X.index % 2)
    ours = dotswarm.KMeans(4, init=X[6:10], fleet=URL).fit(X)
    theirs = cluster.KMeans(4, init=X[6:10], n_init=1, tol=0).fit(X)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=0.01)


def test_tasks_learn_past_an_outlier_and_name_a_column_that_drowns_the_rest():
    X = samples("cell")
    y = X @ WEIGHTS > 0
    with dotswarm.connect(URL) as fleet:
        assert dotswarm.MultiTaskClassifier(rounds=40).fit([X], [y], [fleet]).score([X], [y]) > 0.95
    with pytest.warns(dotswarm.OutlierWarning, match="column 'light'"):
        dotswarm.MultiTaskClassifier(rounds=1).fit([samples("nearly constant")], [y], None)


@pytest.mark.parametrize(
    ("model", "value", "cause"),
    [
        (dotswarm.LogisticRegression(bits=16, fleet=URL), 1e6, "16 bits"),
        (dotswarm.LogisticRegression(fleet="emulator://?boards=2&ram=5000&flash=0"), 1e6, "room"),
        (dotswarm.LogisticRegression(fleet=URL), -1e30, "fell short"),
        (dotswarm.KMeans(2, bits=8, fleet=URL), 1e6, "8 bits"),
    ],
)
def test_where_the_bits_are_too_few_the_column_is_named(model, value, cause):
    X = samples("cell").replace(999_999, value)
    with pytest.warns(dotswarm.OutlierWarning, match=f"in column 'co2' lie.*{cause}") as caught:
        model.fit(X, X @ WEIGHTS > 0)
    assert [warning.filename for warning in caught] == [__file__]


def fusion(kind):
    return kind(8, hidden=(16,), head=(16,), steps=300)


@pytest.mark.parametrize("odd", [[65535], [5000], [65535] * 30, [0, 65535, 32767]])
def test_a_sensors_start_up_values_do_not_ruin_a_fusion_model(odd):
    X, later = (samples("plain", seed) * 100 + 600 for seed in (0, 1))
    y = X.co2.copy()
    X.iloc[: len(odd), 0] = odd
    assert fusion(dotswarm.FusionClassifier).fit(X, y > 600).score(later, later.co2 > 600) > 0.9
    assert fusion(dotswarm.FusionRegressor).fit(X, y).score(later, later.co2) > 0.85


def test_a_fusion_model_names_a_heavy_tail_and_clips_odd_targets():
    X, later = samples("lognormal"), samples("lognormal", 1)
    with pytest.warns(dotswarm.OutlierWarning, match="column 'co2' of view 0"):
        model = fusion(dotswarm.FusionClassifier).fit(X, X.co2 > 1)
    assert model.score(later, later.co2 > 1) > 0.8
    with pytest.warns(dotswarm.OutlierWarning, match="the targets"):
        model = fusion(dotswarm.FusionRegressor).fit(X, X.heat.mask(X.index == 0, 65535))
    assert model.score(later, later.heat) > 0.9


@pytest.mark.parametrize("code", ["auto", "uncoded", "replication", "short-dot"])
def test_a_board_with_wrong_gradients_is_named_once_and_left_out(code):
    X = samples("plain")
    model = dotswarm.LinearRegression(code=code, fleet="emulator://?boards=4&wrong=0")
    with pytest.warns(dotswarm.WrongAnswerWarning, match="Board 0") as caught:
        model.fit(X, X @ WEIGHTS)
    assert len(caught) == 1
    np.testing.assert_allclose(model.coef_, WEIGHTS, atol=1e-3)


def test_the_fit_command_names_the_column(cli, tmp_path):
    X = samples("cell")
    X.assign(warm=X.heat > 0).astype(float).to_csv(tmp_path / "air.csv", index=False)
    status, _, notes = cli("fit", tmp_path / "air.csv", "--bits", 16)
    assert (status, "in column 'co2' lie far" in notes) == (0, True)


@pytest.mark.parametrize("model", ["LinearRegression", "Ridge", "LogisticRegression"])
def test_nearly_collinear_columns_are_named_only_if_their_difference_matters(model):
    rng = np.random.default_rng(0)
    start, (seconds, load) = 1.7e9 + rng.uniform(0, 3e8, 200), rng.uniform(0, 600, (2, 200))
    trips = pd.DataFrame({"start": start, "end": start + seconds, "load": load})
    estimator = getattr(dotswarm, model)(fleet="emulator://?boards=3")
    as_target = (lambda y: y > 300) if model == "LogisticRegression" else np.asarray
    with pytest.warns(dotswarm.RoundingWarning, match="column 'start' and column 'end' tells"):
        estimator.fit(trips, as_target(seconds))
    with warnings.catch_warnings(action="error"):
        assert estimator.fit(trips, as_target(load)).score(trips, as_target(load)) > 0.97
