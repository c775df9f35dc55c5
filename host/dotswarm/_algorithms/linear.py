"""Linear, ridge and logistic regression, by coded gradients."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from dotswarm._common.arguments import check_number, check_whole
from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Array, Floats
from dotswarm._numeric.names import column_names, row_names

from . import estimator
from .estimator import FleetMixin
from .inputs import check_size
from .iteration import iterating
from .linear_fitting import LinearFit
from .objective import Objective

MAX_CLASSES = 1000


@dataclass(eq=False, repr=False, kw_only=True)
class _Linear(FleetMixin, BaseEstimator):
    """The parameters and the fit that the linear models share."""

    fit_intercept: bool = True
    code: Any = "auto"
    bits: int | None = None
    tol: float = 1e-5
    max_iter: int = 500
    progress: bool = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _solve(self, X: Any, objective: Objective, fleet: Fleet | str | None) -> Floats:
        """Minimize an objective of the user's samples `X`; return its models, a row for each."""
        check_number("tol", self.tol)
        check_whole("max_iter", self.max_iter)
        if self.bits not in (None, 8, 16):
            raise InputError(f"bits must be 8, 16 or None; got {self.bits!r}.")
        positives, width = objective.positives or [0], objective.X.shape[1]
        check_size((len(positives), width))
        fit = LinearFit(objective, column_names(X), len(positives))
        with (
            estimator.connected(fleet, self.fleet) as boards,
            fit.loaded(boards, self.code, self.bits, self.progress) as solver,
            iterating("The fit", self.max_iter, self.progress, len(positives)) as iteration,
        ):
            for positive, model in zip(positives, fit.models, strict=True):
                solver.solve(positive, model, self.tol, iteration, fit.history)
        fit.warn_if_blurred(iteration)
        estimator.remember_columns(self, X, width)
        self.n_iter_, self.stop_ = iteration.steps, iteration.stop
        self.elapsed_, self.history_ = solver.elapsed, fit.history.steps
        return fit.all_weights()

    def _scores(self, X: Any) -> Floats:
        samples = estimator.known_samples(self, X, keep_sparse=True)
        scores: Floats = samples @ self.coef_.T + self.intercept_
        return scores


@public
@dataclass(eq=False, repr=False)
class LinearRegression(RegressorMixin, _Linear):
    """Least-squares regression for one target, fitted by coded gradients.

    The boards hold blocks of the samples and return coded sums of their gradients. The host decodes
    the gradient without the stragglers, and takes an L-BFGS step. Boards need the `gradients` role,
    and take up to 1,023 features. Samples that have outliers or weights, or are very sparse, are
    fitted by two coded products a step instead. Frames and series are matched by name.

    Args:
        fit_intercept (bool): Whether to fit a constant term. By default, True.
        code (str | Code): `"fractional"`, `"cyclic"`, or any code that `Fleet.load` takes. The
            default, `"auto"`, is the diagonal code with two stragglers (fewer on under four
            boards), so each block is stored three times.
        bits (int | None): The bits of a feature over its range, 8 or 16. By default 8 if that is
            exact, and otherwise 16; samples with outliers then get 32.
        tol (float): The fit has converged when no entry of the mean gradient is over this, with
            features of unit spread and targets of unit peak. By default 1e-5, which is near the
            boards' rounding.
        max_iter (int): The most L-BFGS steps. By default, 500.
        progress (bool): Whether a long run shows a bar on a terminal. By default, True.
        fleet (Fleet | str | None): The fleet that `fit` uses, or a URL to which it connects. By
            default, the default emulator. A pickle holds only the URL.

    Attributes:
        coef_ (numpy.ndarray): A weight for each feature.
        intercept_ (float): The constant term.
        n_features_in_ (int): The number of features.
        feature_names_in_ (numpy.ndarray): Their names, if `X` had columns named by text.
        history_ (list): Pairs of the fleet's seconds and the objective, at the start and after each
            step. The objective is the mean loss, with the penalty scaled to match.
        n_iter_ (int): The number of steps taken.
        stop_ (str): Why the fit ended: `"converged"`, `"max_iter"` or `"interrupted"`.
        elapsed_ (float): The seconds that the fleet worked, on its own clock and without uploads.
    """

    _: KW_ONLY
    fleet: Fleet | str | None = None

    def fit(
        self, X: Any, y: Any, fleet: Fleet | str | None = None, *, sample_weight: Any = None
    ) -> Self:
        """Fit the weights on a fleet.

        On Ctrl-C or at `max_iter`, the model keeps its result so far, with an `UnfinishedWarning`.

        Args:
            X: Samples × features, dense or sparse.
            y: A number for each sample.
            fleet: A fleet or a URL, in place of the model's own.
            sample_weight: How much each sample counts, from 0. By default, 1.

        Returns:
            The model itself.

        Raises:
            InputError: The data or a parameter cannot be used.
            CapacityError: The boards cannot hold the data.
            BoardError: Too few boards answer.
        """
        samples, rows = estimator.checked_samples(X, keep_sparse=True), row_names(X)
        targets = estimator.checked_targets(y, rows, samples.shape[0])
        weights = estimator.checked_weights(sample_weight, rows, len(targets))
        objective = Objective.of(samples, targets, weights, self._penalty(), self.fit_intercept)
        (model,) = self._solve(X, objective, fleet)
        self.coef_: Floats = model[:-1]
        self.intercept_ = float(model[-1])
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the targets, on the host.

        Args:
            X: Samples × features.

        Returns:
            A number for each sample.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The samples are not finite, or their features are not those of `fit`.
        """
        return self._scores(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², of the predictions.

        Args:
            X: Samples × features.
            y: The true target of each sample.
            sample_weight: How much each sample counts.

        Returns:
            1 for perfect predictions, and 0 for predictions no better than the mean of `y`.
        """
        predictions, rows = self.predict(X), row_names(X)
        truth = estimator.checked_targets(y, rows, len(predictions))
        return estimator.r_squared(predictions, truth, rows, sample_weight)

    def _penalty(self) -> float:
        return 0


@dataclass(eq=False, repr=False)
class _Penalized(_Linear):
    """Declares `alpha`, so that it keeps its place among Ridge's fields, before `fleet`."""

    alpha: float = 1.0


@public
@dataclass(eq=False, repr=False)
class Ridge(LinearRegression, _Penalized):
    """Least-squares regression with an L2 penalty, fitted as `LinearRegression` is.

    As in scikit-learn, the objective is the sum of the squared errors, plus `alpha` times the sum
    of the squared weights. The intercept is not penalized. The other parameters, and the
    attributes, are those of `LinearRegression`.

    Args:
        alpha (float): The strength of the penalty, from 0.
    """

    def _penalty(self) -> float:
        check_number("alpha", self.alpha)
        return self.alpha


@public
@dataclass(eq=False, repr=False)
class LogisticRegression(ClassifierMixin, _Linear):
    """Logistic regression with an L2 penalty, fitted by coded gradients.

    Of three classes or more, each is fitted against the rest, with `max_iter` steps of its own. The
    method, its limits, and the other parameters and attributes are those of `LinearRegression`.

    Args:
        C: The inverse of the penalty's strength, over 0, as in scikit-learn.
        tol (float): As for `LinearRegression`, but 1e-4 by default.

    Attributes:
        classes_ (numpy.ndarray): The distinct labels, sorted.
        coef_ (numpy.ndarray): Classes × features, or one row for two classes.
        intercept_ (numpy.ndarray): The constant term for each row of `coef_`.
    """

    C: float = 1.0
    _: KW_ONLY
    tol: float = 1e-4
    fleet: Fleet | str | None = None

    def fit(
        self, X: Any, y: Any, fleet: Fleet | str | None = None, *, sample_weight: Any = None
    ) -> Self:
        """Fit the weights on a fleet.

        On Ctrl-C or at `max_iter`, the model keeps its result so far, with an `UnfinishedWarning`.

        Args:
            X: Samples × features, dense or sparse.
            y: A label for each sample: all text or all whole numbers, of 2 to 1,000 classes.
            fleet: A fleet or a URL, in place of the model's own.
            sample_weight: How much each sample counts, from 0. By default, 1.

        Returns:
            The model itself.

        Raises:
            InputError: The data or a parameter cannot be used.
            CapacityError: The boards cannot hold the data.
            BoardError: Too few boards answer.
        """
        check_number("C", self.C, zero=False)
        samples, rows = estimator.checked_samples(X, keep_sparse=True), row_names(X)
        labels = estimator.checked_labels(y, rows, samples.shape[0])
        weights = estimator.checked_weights(sample_weight, rows, len(labels))
        classes = np.unique(labels[weights > 0])
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"It takes 2 to {MAX_CLASSES:,} classes, and the labels have {len(classes):,} "
                f"{'class' if len(classes) == 1 else 'classes'}. "
                "For amounts, use a regression."
            )
        positives = [1] if len(classes) == 2 else list(range(len(classes)))
        numbers = np.searchsorted(classes, labels).astype(np.float64)
        objective = Objective.of(
            samples, numbers, weights, 1 / self.C, self.fit_intercept, positives
        )
        models = self._solve(X, objective, fleet)
        self.classes_, self.coef_, self.intercept_ = classes, models[:, :-1], models[:, -1]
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
            InputError: The samples are not finite, or their features are not those of `fit`.
        """
        scores = self._scores(X)
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class, on the host.

        Args:
            X: Samples × features.

        Returns:
            Samples × classes, in the order of `classes_`. Each row adds up to 1.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The samples are not finite, or their features are not those of `fit`.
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
            InputError: The samples are not finite, or their features are not those of `fit`.
        """
        best = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions.

        Args:
            X: Samples × features.
            y: The true label of each sample.
            sample_weight: How much each sample counts.

        Returns:
            The fraction of the samples that are predicted correctly.
        """
        return estimator.accuracy(self.predict(X), self.classes_, y, row_names(X), sample_weight)
