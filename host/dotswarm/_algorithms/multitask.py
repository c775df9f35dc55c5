"""Federated multi-task learning: Algorithm 4 of Coded Edge Computing, after MOCHA.

It minimizes each task's mean hinge loss, plus alpha / 2 × tr(Wᵀ Σ⁻¹ W), over the models W and the
tasks' covariance Σ, whose trace is 1. Each task takes dual steps on margins from its fleet.
"""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from dotswarm._common.arguments import check_number, check_whole
from dotswarm._common.callers import outside_level
from dotswarm._common.errors import InputError, OutlierWarning
from dotswarm._common.exports import public
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import listed
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Array, Floats
from dotswarm._numeric.names import Names, by_name, column_names, row_names
from dotswarm._numeric.quantize import or_one
from dotswarm._products.product import Result

from . import estimator
from .bulk import Bulk
from .estimator import FleetMixin
from .inputs import check_fleet
from .iteration import iterating
from .labels import as_labels
from .outliers import load_samples, name_columns

_SMOOTHING = 1e-2  # Keeps Σ from losing a direction for good.
_PACE, _MOMENTUM = 0.5, 0.9  # With more of either, Σ and the duals chase each other.
_LONGEST_ORDINARY, _LARGEST_COLUMN = 5, 20  # Times the usual sample, and the usual column.

# Maps the models to each task's margins, their standard errors, and the seconds that they took.
Margins = Callable[[Floats], tuple[list[Floats], list[Floats], float]]


@public
@dataclass(eq=False, repr=False)
class MultiTaskClassifier(FleetMixin, BaseEstimator):
    """Linear two-class classifiers for related tasks, learned with the tasks' covariance.

    This is Algorithm 4 of Coded Edge Computing. In each round, every task's fleet multiplies its
    samples by its model, and the task takes a step on the dual of the hinge loss. The classifiers
    have no intercept.

    Args:
        alpha: The strength of the penalty that couples the tasks, over 0.
        rounds: The number of rounds.
        update_every: The number of rounds between updates of the covariance.
        deadline: The seconds allowed for each product, or None to wait for exact margins.
        code: The code for the samples, as in `Fleet.load`.
        bits: The bits of a rounded sample, as in `Fleet.load`.
        quantizer: `"scaled"` or `"uniform"`, as in `Fleet.load`.
        order: The order in which boards work, as in `CodedMatrix.compute`.
        decoder: The estimator of late values, as in `CodedMatrix.compute`.
        doubt: The standard errors by which an estimated margin is discounted, from 0.
        progress: Whether a long run shows a bar on a terminal.

    Attributes:
        classes_ (numpy.ndarray): The two labels, sorted.
        coef_ (numpy.ndarray): Tasks × features.
        covariance_ (numpy.ndarray): Tasks × tasks, with a trace of 1.
        history_ (list): For each round, the elapsed seconds so far and `coef_` at that time.
        n_features_in_ (int): The number of features.
        stop_ (str): `"rounds"`, or `"interrupted"` after Ctrl-C.
        elapsed_ (float): Seconds in products, without uploads. A round counts its slowest fleet.
    """

    alpha: float = 0.01
    _: KW_ONLY
    rounds: int = 200
    update_every: int = 10
    deadline: float | None = None
    code: Any = "auto"
    bits: int | None = None
    quantizer: str = "scaled"
    order: str = "rows"
    decoder: str = "lmmse"
    doubt: float = 1.0
    progress: bool = True

    def fit(self, Xs: Any, ys: Any, fleets: Sequence[Fleet] | None) -> Self:
        """Fit a classifier for each task.

        On Ctrl-C, the model keeps its result so far, with an `UnfinishedWarning`.

        Args:
            Xs: For each task, samples × features. All tasks have the same features.
            ys: For each task, a label for each sample. There are two classes in all.
            fleets: A fleet for each task. They work at the same time, and tasks may share one. With
                None, the same solver runs in floats on the host.

        Returns:
            The model itself.

        Raises:
            InputError: The data or a parameter cannot be used.
            CapacityError: The boards cannot hold the data.
            BoardError: Too few boards answer.
        """
        check_number("alpha", self.alpha, zero=False)
        check_number("doubt", self.doubt)
        check_whole("rounds", self.rounds)
        check_whole("update_every", self.update_every)
        given = _each(Xs)
        first = next((X for X in given if column_names(X)), None)
        names = column_names(first)
        tasks = [
            by_name(
                estimator.checked_samples(X).T, column_names(X), names, f"task {n}", "the first"
            ).T
            for n, X in enumerate(given)
        ]
        if len({X.shape[1] for X in tasks}) != 1:
            raise InputError("Give each task its samples and labels, all with the same features.")
        history = self.rounds * (8 * len(tasks) * tasks[0].shape[1] + 200)
        check_memory(history, f"The history of {self.rounds:,} rounds", "ask for fewer")
        labels = _labels(ys, given, [len(X) for X in tasks])
        classes = np.unique(as_labels([label for own in labels for label in own]))
        if len(classes) != 2:
            raise InputError(f"The tasks must have two classes, and have {listed(classes)}.")
        signs = [np.where(np.array(own) == classes[1], 1.0, -1.0) for own in labels]
        _warn_of_large_columns(np.vstack(tasks), names)
        with ExitStack() as stack:
            margins = (
                _in_floats(tasks) if fleets is None else self._load(tasks, names, fleets, stack)
            )
            self._solve(tasks, signs, margins)
        self.classes_ = classes
        estimator.remember_columns(self, first, tasks[0].shape[1])
        return self

    def predict(self, Xs: Any) -> list[Array]:
        """Predict the classes of each task's samples, on the host.

        Args:
            Xs: For each task, samples × features.

        Returns:
            For each task, a label for each sample.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The tasks or the features are not as many as in `fit`.
        """
        return [self.classes_[(scores > 0).astype(int)] for scores in self.decision_function(Xs)]

    def decision_function(self, Xs: Any) -> list[Floats]:
        """Compute the linear scores of each task's samples, on the host.

        Args:
            Xs: For each task, samples × features.

        Returns:
            For each task, a score for each sample, which is positive for `classes_[1]`.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The tasks or the features are not as many as in `fit`.
        """
        tasks = [estimator.known_samples(self, X) for X in _each(Xs)]
        if len(tasks) != len(self.coef_):
            raise InputError(f"Give samples for each of the {len(self.coef_)} tasks.")
        return [X @ w for X, w in zip(tasks, self.coef_, strict=True)]

    def score(self, Xs: Any, ys: Any) -> float:
        """Return the accuracy over the samples of all tasks together.

        Args:
            Xs: For each task, samples × features.
            ys: For each task, the true labels.

        Returns:
            The fraction of the samples that are predicted correctly.
        """
        predictions = self.predict(Xs)
        labels = [one for own in _labels(ys, _each(Xs), list(map(len, predictions))) for one in own]
        return estimator.accuracy(np.concatenate(predictions), self.classes_, labels, None, None)

    def _load(
        self, tasks: list[Floats], names: Names, fleets: Sequence[Fleet], stack: ExitStack
    ) -> Margins:
        """Load each task's samples on its fleet; return the function that multiplies them."""
        if not isinstance(fleets, Sequence) or len(fleets) != len(tasks):
            raise InputError(
                f"Give a list of {len(tasks)} fleets, one a task. Some may be the same."
            )
        shared: dict[Fleet, list[int]] = {}
        for task, fleet in enumerate(fleets):
            check_fleet(fleet)
            shared.setdefault(fleet, []).append(task)
        options: Any = {"quantizer": self.quantizer, "progress": self.progress}
        # The uniform quantizer is the paper's, and keeps the paper's bits.
        bits = 8 if self.bits is None and self.quantizer == "uniform" else self.bits
        bulk = Bulk.of(np.vstack(tasks))
        loaded = [
            stack.enter_context(load_samples(fleet, X, bulk, self.code, bits, names, **options))
            for X, fleet in zip(tasks, fleets, strict=True)
        ]
        pool = stack.enter_context(ThreadPoolExecutor(len(shared)))

        def margins(W: Floats) -> tuple[list[Floats], list[Floats], float]:
            def work(own: list[int]) -> dict[int, Result]:
                settings: Any = {"order": self.order, "decoder": self.decoder}
                return {t: loaded[t].compute(W[t], self.deadline, **settings) for t in own}

            found = list(pool.map(work, shared.values()))
            by_task = {task: result for own in found for task, result in own.items()}
            results = [by_task[task] for task in range(len(tasks))]
            elapsed = max(sum(result.elapsed for result in own.values()) for own in found)
            return [r.y for r in results], [r.stderr for r in results], elapsed

        return margins

    def _solve(self, tasks: list[Floats], signs: list[Floats], margins: Margins) -> None:
        sizes = np.array([len(X) for X in tasks])
        starts, y = np.cumsum(sizes) - sizes, np.concatenate(signs)
        signed = np.vstack(tasks) * (y / sizes.repeat(sizes))[:, None]
        # An outlier's dual takes shorter steps of its own, so that it does not slow the others.
        excess = [_excess(X) for X in tasks]
        norms = [np.linalg.norm(X / own[:, None], 2) for X, own in zip(tasks, excess, strict=True)]
        stiffness = (or_one(np.square(norms)) / sizes).repeat(sizes) * np.concatenate(excess) ** 2

        def models(duals: Floats) -> Floats:
            W: Floats = covariance @ np.add.reduceat(signed * duals[:, None], starts) / self.alpha
            return W

        covariance = np.eye(len(tasks)) / len(tasks)
        duals = ahead = np.zeros(len(y))
        self.coef_, self.covariance_, self.elapsed_ = models(duals), covariance, 0.0
        self.history_: list[tuple[float, Floats]] = []
        with iterating("Multi-task learning", self.rounds, self.progress) as iteration:
            for step in iteration:
                values, errors, elapsed = margins(models(ahead))
                slope = 1 - y * np.concatenate(values)
                # Shrink each slope by `doubt` standard errors, so that guesses move duals less.
                slope -= np.clip(
                    slope, *np.outer([-self.doubt, self.doubt], np.concatenate(errors))
                )
                rates = self.alpha / (np.linalg.norm(covariance, 2) * stiffness)
                before, duals = duals, np.clip(ahead + rates * slope, 0, 1)
                # Nesterov's momentum.
                ahead = duals + min(step / (step + 3), _MOMENTUM) * (duals - before)
                self.coef_, self.covariance_ = models(duals), covariance
                self.elapsed_ += elapsed
                self.history_.append((self.elapsed_, self.coef_))
                if step + 1 == self.rounds:
                    break
                if (step + 1) % self.update_every == 0 and self.coef_.any():
                    covariance = covariance + _PACE * (_relationships(self.coef_) - covariance)
        self.stop_ = "interrupted" if iteration.stop == "interrupted" else "rounds"


def _relationships(W: Floats) -> Floats:
    """Return the tasks' covariance that is optimal for the weights W: √(W Wᵀ), with trace 1."""
    values, vectors = np.linalg.eigh(W @ W.T)
    roots = np.sqrt(np.maximum(values, 0) + _SMOOTHING**2 * values.sum())
    covariance: Floats = vectors * (roots / roots.sum()) @ vectors.T
    return covariance


def _excess(X: Floats) -> Floats:
    """Return the factor, from 1, by which each sample is longer than an ordinary one can be."""
    lengths = np.linalg.norm(X, axis=1)
    usual = np.median(lengths[lengths > 0]) if lengths.any() else 1
    excess: Floats = np.maximum(1, lengths / (_LONGEST_ORDINARY * usual))
    return excess


def _warn_of_large_columns(X: Floats, names: Names) -> None:
    """Warn of columns so much larger than the others that the steps would learn only them."""
    sizes = np.linalg.norm(X / _excess(X)[:, None], axis=0)
    usual = np.quantile(sizes[sizes > 0], 0.75, method="lower") if sizes.any() else 0
    if (is_large := sizes > _LARGEST_COLUMN * usual).any():
        text = (
            f"The values in {listed(name_columns(is_large, names))} are far larger than the "
            "others', so the tasks learn little from the rest. Standardize the features."
        )
        warnings.warn(OutlierWarning(text), stacklevel=outside_level())


def _labels(ys: Any, Xs: list[Any], sizes: list[int]) -> list[list[Any]]:
    """Return each task's labels, in the order of its samples."""
    labels = []
    if [len(as_labels(y)) for y in _each(ys)] != sizes:
        raise InputError(f"The tasks have {listed(sizes)} samples. Give a label for each.")
    for X, y in zip(Xs, _each(ys), strict=True):
        own = np.array(as_labels(y))
        labels.append(
            by_name(own, row_names(y), row_names(X), "the labels", "the samples").tolist()
        )
    return labels


def _in_floats(tasks: list[Floats]) -> Margins:
    certain = [np.zeros(len(X)) for X in tasks]
    return lambda W: ([X @ w for X, w in zip(tasks, W, strict=True)], certain, 0.0)


def _each(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray) and given.dtype == object:
        return list(given.ravel())  # MATLAB's cells.
    if isinstance(given, list | tuple) or getattr(given, "ndim", 0) >= 2:
        return list(given)
    raise InputError("Give a list, with an array for each task.")
