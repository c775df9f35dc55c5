"""Joins dotswarm's models to scikit-learn: its validation, with our errors, names and fleets.

Importing this imports scikit-learn, which takes about a second.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn import exceptions, metrics
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d

from dotswarm._common.errors import Error, InputError, InputTypeError, NotFittedError
from dotswarm._common.wording import listed
from dotswarm._fleet.connection import DEFAULT_URL, connect
from dotswarm._fleet.fleet import Fleet, url_of
from dotswarm._numeric.arrays import Array, Floats, as_finite, as_numbers, is_sparse
from dotswarm._numeric.names import Names, by_name, column_names, row_names
from dotswarm._numeric.sparse import as_rows

from .inputs import check_size
from .labels import as_labels


class UnfittedError(NotFittedError, exceptions.NotFittedError):
    """The `NotFittedError` that models raise, which is scikit-learn's too."""


class FleetMixin:
    """Adapts scikit-learn's `BaseEstimator` to a `fleet` parameter and to dotswarm's errors."""

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's parameters.

        Args:
            **params: The new values, by name.

        Returns:
            The model itself.

        Raises:
            InputError: There is no parameter of such a name.
        """
        with input_errors():
            BaseEstimator.set_params(self, **params)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Return what a pickle holds, with a connected fleet's URL in place of the fleet."""
        state = dict(vars(self))
        if isinstance(fleet := state.get("fleet"), Fleet):
            state["fleet"] = url_of(fleet)
        return state


@contextmanager
def input_errors() -> Iterator[None]:
    """Raise scikit-learn's complaints about an input as InputError, in its own words."""
    try:
        yield
    except Error:
        raise
    except TypeError as error:
        raise InputTypeError(str(error)) from None
    except ValueError as error:
        raise InputError(str(error)) from None


def connected(*choices: Any) -> AbstractContextManager[Fleet]:
    """Open the first of these fleets or URLs that is not None, or else the default emulator.

    A fleet that was connected already stays so afterwards.
    """
    fleet = next((one for one in choices if one is not None), DEFAULT_URL)
    if not isinstance(fleet, Fleet | str):
        raise InputError(f"fleet is a URL, or from dotswarm.connect; got {type(fleet).__name__}.")
    return connect(fleet) if isinstance(fleet, str) else nullcontext(fleet)


def checked_samples(X: Any, what: str = "matrix", keep_sparse: bool = False) -> Any:
    """Return samples × features as a finite float64 array, or with `keep_sparse`, maybe as CSR."""
    if isinstance(X, str | PathLike) or np.ma.is_masked(X):
        as_numbers(X, what)  # It raises, where scikit-learn would ignore the mask.
    if not (keep_sparse and is_sparse(X)):
        check_size(getattr(X, "shape", ()))
    elif X.ndim == 2 and 0 not in X.shape:
        check_size((max(X.shape), 1))
        return as_rows(X).astype(np.float64)
    with input_errors():
        X = X.toarray() if is_sparse(X) else np.asarray(X) if isinstance(X, np.matrix) else X
        samples = check_array(X, ensure_all_finite=False, input_name="X")
        return as_finite(samples.astype(np.float64, copy=False), what)


def remember_columns(model: Any, X: Any, width: int) -> None:
    """Record the number and the names of the columns on which a model has been fitted."""
    model.n_features_in_, model._columns = width, column_names(X)
    vars(model).pop("feature_names_in_", None)
    if model._columns and all(isinstance(name, str) for name in model._columns):
        model.feature_names_in_ = np.array(model._columns, object)


def known_samples(model: Any, X: Any, keep_sparse: bool = False) -> Any:
    """Check samples for a fitted model, and return them with their columns in the order of fit."""
    if not hasattr(model, "n_features_in_"):
        raise UnfittedError
    samples, fitted = checked_samples(X, keep_sparse=keep_sparse), getattr(model, "_columns", None)
    samples = by_name(
        samples.T, column_names(X), fitted, "the columns of X", "the columns of fit"
    ).T
    check_width(model, samples.shape[1])
    return samples


def check_width(model: Any, width: int) -> None:
    """Raise InputError, in scikit-learn's words, unless a model was fitted on `width` features."""
    if width != model.n_features_in_:
        raise InputError(
            f"X has {width} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input. Give the same as in fit."
        )


def checked_targets(y: Any, rows: Names, count: int, has_columns: bool = False) -> Floats:
    """Return a number for each of `count` samples, or with `has_columns`, maybe a row of them.

    Like labels and weights, they are matched by name to the samples' index, `rows`.
    """
    _require_y(y)
    targets = as_finite(y, "array of targets").astype(np.float64)
    if not (has_columns and targets.ndim == 2 and targets.size):
        with input_errors():
            targets = column_or_1d(targets, warn=True)
    return _for_each_sample(targets, y, rows, count, "targets")


def checked_labels(y: Any, rows: Names, count: int) -> Array:
    """Return a class label for each of `count` samples."""
    _require_y(y)
    labels = np.array(as_labels(y))
    if np.asarray(y, object).ndim == 2:
        labels = column_or_1d(labels[:, None], warn=True)
    return _for_each_sample(labels, y, rows, count, "targets")


def checked_weights(sample_weight: Any, rows: Names, count: int) -> Floats:
    """Return a weight for each of `count` samples, which is 1 by default."""
    if sample_weight is None:
        return np.ones(count)
    weights = as_finite(sample_weight, "sample_weight").astype(np.float64)
    weights = np.full(count, weights) if weights.ndim == 0 else weights
    if weights.ndim != 1 or (weights < 0).any() or not weights.any():
        raise InputError("Give each sample one weight, with none negative and not all zero.")
    return _for_each_sample(weights, sample_weight, rows, count, "weights")


def accuracy(predictions: Array, classes: Array, y: Any, rows: Names, sample_weight: Any) -> float:
    """Return the weighted fraction of the predictions that equal the labels `y`."""
    labels = np.array(as_labels(y))
    labels = by_name(labels, row_names(y), rows, "the targets", "the samples' index")
    if len(labels) != len(predictions) or (labels.dtype.kind == "U") != (classes.dtype.kind == "U"):
        raise InputError(f"Give {len(predictions)} labels, of the kind in fit: {listed(classes)}.")
    weights = checked_weights(sample_weight, rows, len(labels))
    return float(np.average(predictions == labels, weights=weights))


def r_squared(predictions: Floats, truth: Floats, rows: Names, sample_weight: Any) -> float:
    """Return the weighted coefficient of determination, averaged over the outputs."""
    weights = checked_weights(sample_weight, rows, len(truth))
    with input_errors():
        return float(metrics.r2_score(truth, predictions, sample_weight=weights))


def _require_y(y: Any) -> None:
    if y is None:
        raise InputError("This model requires y to be passed, but the target y is None.")


def _for_each_sample(values: Array, given: Any, rows: Names, count: int, what: str) -> Array:
    values = by_name(values, row_names(given), rows, f"the {what}", "the samples' index")
    if len(values) != count:
        raise InputError(
            f"There are {count:,} samples and {len(values):,} {what}. Give one for each."
        )
    return values
