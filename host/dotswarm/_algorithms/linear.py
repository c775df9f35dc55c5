"""Linear, ridge and logistic regression, by coded gradients."""

from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from dotswarm._common.arguments import check_number, check_whole
from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Array, Floats, as_finite

from . import estimator
from .descent import minimize
from .estimator import Estimator, as_samples, check_targets
from .gradients.coded import CodedGradient
from .gradients.samples import FixedPointSamples
from .labels import as_labels
from .runs import running

MAX_CLASSES = 1000


@dataclass(eq=False, kw_only=True)
class _Linear(Estimator):
    fit_intercept: bool = True
    code: Any = "auto"
    bits: int | None = None
    tol: float = 1e-5
    max_iter: int = 500
    progress: bool = True

    def _solve(
        self, X: Floats, targets: Floats, fleet: Fleet, penalty: float, positives: list[int] | None
    ) -> Floats:
        """Return a row of weights for each class that counts as 1, with the intercept last.

        It minimizes the mean loss, plus `penalty` / 2 times the squares of the other weights.
        """
        estimator.check_fleet(fleet)
        check_number("tol", self.tol)
        check_whole("max_iter", self.max_iter)
        if self.bits not in (None, 8, 16):
            raise InputError(f"bits must be 8, 16 or None; got {self.bits!r}.")
        # The search runs on features of equal spread, so that their units do not slow it.
        centre = X.mean(axis=0) * bool(self.fit_intercept)
        spread = np.square(X - centre).mean(axis=0)
        is_used = X.max(axis=0) > X.min(axis=0) if self.fit_intercept else spread > 0
        unit = is_used / np.sqrt(np.where(is_used, spread + 4 * penalty, 1))
        basis = np.diag(np.append(unit, bool(self.fit_intercept)))
        basis[-1, :-1] = -centre * unit
        penalties = np.append(np.full(len(unit), penalty), 0)
        points = np.zeros((len(positives or [0]), len(basis)))

        def slope(positive: int, point: Floats) -> Floats:
            w = basis @ point
            found: Floats = (gradient(w, positive) + penalties * w) @ basis
            return found

        samples = FixedPointSamples(X, targets, positives is not None, self.bits)
        with (
            closing(CodedGradient(fleet, samples, self.code, self.progress)) as gradient,
            running("The fit", self.max_iter, self.progress, len(points)) as run,
        ):
            for positive, point in zip(positives or [0], points, strict=True):
                minimize(partial(slope, positive), point, self.tol, run)
        self.n_features_in_, self.n_iter_, self.stop_ = X.shape[1], run.steps, run.stop
        self.elapsed_ = gradient.elapsed
        weights: Floats = points @ basis.T
        return weights


@public
@dataclass(eq=False)
class LinearRegression(_Linear):
    """Least squares. docs/learning.md has the parameters."""

    _KIND = "regressor"

    def fit(self, X: Any, y: Any, fleet: Fleet) -> Self:
        samples, targets = as_samples(X), _as_targets(y)
        check_targets(targets, len(samples))
        centre = targets.mean() * bool(self.fit_intercept)
        peak = np.abs(targets - centre).max() or 1
        penalty = self._penalty() / len(samples)
        (w,) = peak * self._solve(samples, (targets - centre) / peak, fleet, penalty, None)
        self.coef_: Floats = w[:-1]
        self.intercept_ = float(w[-1] + centre)
        return self

    def predict(self, X: Any) -> Floats:
        return self._as_known(X) @ self.coef_ + self.intercept_

    def score(self, X: Any, y: Any) -> float:
        """Return R²."""
        predictions, truth = self.predict(X), _as_targets(y)
        check_targets(truth, len(predictions))
        return float(1 - np.square(predictions - truth).mean() / (truth.var() or 1))

    def _penalty(self) -> float:
        return 0


@public
@dataclass(eq=False)
class Ridge(LinearRegression):
    """Least squares, plus `alpha` times the squares of the weights."""

    alpha: float = 1.0

    def _penalty(self) -> float:
        check_number("alpha", self.alpha)
        return self.alpha


@public
@dataclass(eq=False)
class LogisticRegression(_Linear):
    """`C` is the inverse of the penalty. Of three classes or more, each meets the rest."""

    _KIND = "classifier"
    C: float = 1.0
    _: KW_ONLY
    tol: float = 1e-4

    def fit(self, X: Any, y: Any, fleet: Fleet) -> Self:
        check_number("C", self.C, zero=False)
        samples = as_samples(X)
        classes, numbers = np.unique(as_labels(y), return_inverse=True)
        check_targets(numbers, len(samples))
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"It takes 2 to {MAX_CLASSES:,} classes, and the labels have {len(classes):,}. "
                "For amounts, use a regression."
            )
        positives = [1] if len(classes) == 2 else list(range(len(classes)))
        penalty = 1 / (self.C * len(samples))
        weights = self._solve(samples, numbers.astype(np.float64), fleet, penalty, positives)
        self.classes_, self.coef_, self.intercept_ = classes, weights[:, :-1], weights[:, -1]
        return self

    def decision_function(self, X: Any) -> Floats:
        scores = self._as_known(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict_proba(self, X: Any) -> Floats:
        scores = self.decision_function(X)
        logs = -np.logaddexp(0, -scores if scores.ndim == 2 else np.outer(scores, [1, -1]))
        chances: Floats = np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
        return chances

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels

    def score(self, X: Any, y: Any) -> float:
        """Return the accuracy."""
        return estimator.accuracy(self.predict(X), y, self.classes_)


def _as_targets(y: Any) -> Floats:
    targets = as_finite(y, "array of targets").astype(np.float64)
    return targets[:, 0] if targets.shape[1:] == (1,) else targets
