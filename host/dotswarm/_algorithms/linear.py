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
    """The parameters and the L-BFGS solver that the linear models share."""

    fit_intercept: bool = True
    code: Any = "auto"
    bits: int | None = None
    tol: float = 1e-5
    max_iter: int = 500
    progress: bool = True

    def _solve(
        self, X: Floats, targets: Floats, fleet: Fleet, penalty: float, positives: list[int] | None
    ) -> Floats:
        """Fit the weights; return a row for each class in `positives`, with the intercept last.

        `positives` is None for a regression, which has one row. The objective is the mean loss,
        plus `penalty` / 2 times the squares of the weights other than the intercept.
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
    """Least-squares regression for one target, fitted by coded gradients.

    The boards hold blocks of the samples and return coded sums of their gradients. The host decodes
    the gradient without the stragglers, and takes an L-BFGS step. Boards need the `gradients` role,
    and take up to 1,023 features. Gradients are not checked for wrong answers.

    Args:
        fit_intercept (bool): Whether to fit a constant term. By default, True.
        code (str | Code): Any code that `Fleet.load` takes. The default, `"auto"`, is the diagonal
            code with two stragglers (fewer on under four boards), so each block is stored three
            times.
        bits (int | None): The bits of a feature over its range, 8 or 16. By default 8 if that is
            exact, and otherwise 16.
        tol (float): The fit has converged when no entry of the mean gradient is over this, with
            features of unit spread and targets of unit peak. By default 1e-5, or 1e-4 for classes.
            The boards' rounding is near 1e-5.
        max_iter (int): The most L-BFGS steps. By default, 500.
        progress (bool): Whether a long run shows a bar on a terminal. By default, True.

    Attributes:
        coef_ (numpy.ndarray): A weight for each feature.
        intercept_ (float): The constant term.
        n_features_in_ (int): The number of features.
        n_iter_ (int): The number of steps taken.
        stop_ (str): Why the fit ended: `"converged"`, `"max_iter"` or `"interrupted"`.
        elapsed_ (float): The seconds that the fleet worked, on its own clock and without uploads.
    """

    _KIND = "regressor"

    def fit(self, X: Any, y: Any, fleet: Fleet) -> Self:
        """Fit the weights on a fleet.

        On Ctrl-C or at `max_iter`, the model keeps its result so far, with an `UnfinishedWarning`.

        Args:
            X: Samples × features.
            y: A number for each sample.
            fleet: The fleet that computes the gradients.

        Returns:
            The model itself.

        Raises:
            InputError: The data or a parameter cannot be used.
            CapacityError: The boards cannot hold the data.
            BoardError: Too few boards answer.
        """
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
        """Predict the targets, on the host.

        Args:
            X: Samples × features.

        Returns:
            A number for each sample.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The samples are not finite, or their features are not as many as in `fit`.
        """
        return self._as_known(X) @ self.coef_ + self.intercept_

    def score(self, X: Any, y: Any) -> float:
        """Return the coefficient of determination, R², of the predictions.

        Args:
            X: Samples × features.
            y: The true target of each sample.

        Returns:
            1 for perfect predictions, and 0 for predictions no better than the mean of `y`.
        """
        predictions, truth = self.predict(X), _as_targets(y)
        check_targets(truth, len(predictions))
        return float(1 - np.square(predictions - truth).mean() / (truth.var() or 1))

    def _penalty(self) -> float:
        return 0


@public
@dataclass(eq=False)
class Ridge(LinearRegression):
    """Least-squares regression with an L2 penalty, fitted as `LinearRegression` is.

    As in scikit-learn, the objective is the sum of the squared errors, plus `alpha` times the sum
    of the squared weights. The intercept is not penalized.

    Args:
        alpha: The strength of the penalty, from 0.
        fit_intercept (bool): Whether to fit a constant term. By default, True.
        code (str | Code): Any code that `Fleet.load` takes. The default, `"auto"`, is the diagonal
            code with two stragglers (fewer on under four boards), so each block is stored three
            times.
        bits (int | None): The bits of a feature over its range, 8 or 16. By default 8 if that is
            exact, and otherwise 16.
        tol (float): The fit has converged when no entry of the mean gradient is over this, with
            features of unit spread and targets of unit peak. By default 1e-5, or 1e-4 for classes.
            The boards' rounding is near 1e-5.
        max_iter (int): The most L-BFGS steps. By default, 500.
        progress (bool): Whether a long run shows a bar on a terminal. By default, True.

    Attributes:
        coef_ (numpy.ndarray): A weight for each feature.
        intercept_ (float): The constant term.
        n_features_in_ (int): The number of features.
        n_iter_ (int): The number of steps taken.
        stop_ (str): Why the fit ended: `"converged"`, `"max_iter"` or `"interrupted"`.
        elapsed_ (float): The seconds that the fleet worked, on its own clock and without uploads.
    """

    alpha: float = 1.0

    def _penalty(self) -> float:
        check_number("alpha", self.alpha)
        return self.alpha


@public
@dataclass(eq=False)
class LogisticRegression(_Linear):
    """Logistic regression with an L2 penalty, fitted by coded gradients.

    Of three classes or more, each is fitted against the rest, with `max_iter` steps of its own. The
    method and its limits are those of `LinearRegression`.

    Args:
        C: The inverse of the penalty's strength, over 0, as in scikit-learn.
        fit_intercept (bool): Whether to fit a constant term. By default, True.
        code (str | Code): Any code that `Fleet.load` takes. The default, `"auto"`, is the diagonal
            code with two stragglers (fewer on under four boards), so each block is stored three
            times.
        bits (int | None): The bits of a feature over its range, 8 or 16. By default 8 if that is
            exact, and otherwise 16.
        tol (float): The fit has converged when no entry of the mean gradient is over this, with
            features of unit spread and targets of unit peak. By default 1e-5, or 1e-4 for classes.
            The boards' rounding is near 1e-5.
        max_iter (int): The most L-BFGS steps. By default, 500.
        progress (bool): Whether a long run shows a bar on a terminal. By default, True.

    Attributes:
        classes_ (numpy.ndarray): The distinct labels, sorted.
        coef_ (numpy.ndarray): Classes × features, or one row for two classes.
        intercept_ (numpy.ndarray): The constant term for each row of `coef_`.
        n_features_in_ (int): The number of features.
        n_iter_ (int): The number of steps taken.
        stop_ (str): Why the fit ended: `"converged"`, `"max_iter"` or `"interrupted"`.
        elapsed_ (float): The seconds that the fleet worked, on its own clock and without uploads.
    """

    _KIND = "classifier"
    C: float = 1.0
    _: KW_ONLY
    tol: float = 1e-4

    def fit(self, X: Any, y: Any, fleet: Fleet) -> Self:
        """Fit the weights on a fleet.

        On Ctrl-C or at `max_iter`, the model keeps its result so far, with an `UnfinishedWarning`.

        Args:
            X: Samples × features.
            y: A label for each sample: all text or all whole numbers, of 2 to 1,000 classes.
            fleet: The fleet that computes the gradients.

        Returns:
            The model itself.

        Raises:
            InputError: The data or a parameter cannot be used.
            CapacityError: The boards cannot hold the data.
            BoardError: Too few boards answer.
        """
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
        """Compute the samples' linear scores, on the host.

        Args:
            X: Samples × features.

        Returns:
            Samples × classes. For two classes, one score for each sample, which is positive for
                `classes_[1]`.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The samples are not finite, or their features are not as many as in `fit`.
        """
        scores = self._as_known(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class, on the host.

        Args:
            X: Samples × features.

        Returns:
            Samples × classes, in the order of `classes_`. Each row adds up to 1.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The samples are not finite, or their features are not as many as in `fit`.
        """
        scores = self.decision_function(X)
        logs = -np.logaddexp(0, -scores if scores.ndim == 2 else np.outer(scores, [1, -1]))
        chances: Floats = np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
        return chances

    def predict(self, X: Any) -> Array:
        """Predict the most probable class, on the host.

        Args:
            X: Samples × features.

        Returns:
            A label for each sample.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The samples are not finite, or their features are not as many as in `fit`.
        """
        best = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels

    def score(self, X: Any, y: Any) -> float:
        """Return the accuracy of the predictions.

        Args:
            X: Samples × features.
            y: The true label of each sample.

        Returns:
            The fraction of the samples that are predicted correctly.
        """
        return estimator.accuracy(self.predict(X), y, self.classes_)


def _as_targets(y: Any) -> Floats:
    targets = as_finite(y, "array of targets").astype(np.float64)
    return targets[:, 0] if targets.shape[1:] == (1,) else targets
