"""The estimators' base class and input checks, which follow scikit-learn without importing it."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np

from dotswarm._common.errors import InputError, NotFittedError
from dotswarm._common.wording import counted, listed
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Array, Floats, as_finite, as_matrix

from .labels import as_labels

MAX_ENTRIES = 100_000_000


class Estimator:
    """The base of dotswarm's models, with the parameter methods that scikit-learn expects."""

    _KIND: ClassVar[str | None] = None  # As scikit-learn's tags name it.
    n_features_in_: int

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters.

        Args:
            deep: Ignored; scikit-learn passes it.

        Returns:
            Each parameter's value, by name.
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's parameters.

        Args:
            **params: The new values, by name.

        Returns:
            The model itself.

        Raises:
            InputError: There is no parameter of such a name.
        """
        if unknown := params.keys() - self.get_params():
            raise InputError(
                f"There is no parameter {unknown.pop()!r}. They are {listed(self.get_params())}."
            )
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        """Describe the estimator to scikit-learn, which is the only caller."""
        from sklearn import utils

        return utils.Tags(
            self._KIND,
            utils.TargetTags(required=self._KIND != "clusterer"),
            classifier_tags=utils.ClassifierTags() if self._KIND == "classifier" else None,
            regressor_tags=utils.RegressorTags() if self._KIND == "regressor" else None,
        )

    def _as_known(self, X: Any) -> Floats:
        """Check the samples `X`, which must have as many features as in `fit`, and return them."""
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError
        samples = as_samples(X)
        if samples.shape[1] != self.n_features_in_:
            raise InputError(
                f"The samples have {counted(samples.shape[1], 'feature')}, and had "
                f"{self.n_features_in_} in fit. Give the same."
            )
        return samples


def as_samples(X: Any) -> Floats:
    """Return samples × features as a dense, finite float64 array, or raise InputError."""
    matrix = as_matrix(X)
    if matrix.shape[0] * matrix.shape[1] > MAX_ENTRIES:
        raise InputError(
            f"The samples' shape is {matrix.shape}, and {MAX_ENTRIES:,} entries are the most, "
            "counting zeros. Use fewer samples or features."
        )
    return as_finite(matrix, "matrix").astype(np.float64, copy=False)


def check_targets(targets: Array, samples: int) -> None:
    """Raise InputError unless there is one target for each sample."""
    if targets.shape != (samples,):
        raise InputError(
            f"There are {samples:,} samples, and the targets' shape is {targets.shape}. "
            "Give one for each."
        )


def accuracy(predictions: Array, y: Any, classes: Array) -> float:
    """Return the fraction of the predictions that equal the labels `y`."""
    labels = np.array(as_labels(y))
    if len(labels) != len(predictions) or (labels.dtype.kind == "U") != (classes.dtype.kind == "U"):
        raise InputError(f"Give {len(predictions)} labels, of the kind in fit: {listed(classes)}.")
    return float(np.mean(predictions == labels))


def check_fleet(fleet: object) -> None:
    """Raise InputError unless the argument is a Fleet."""
    if not isinstance(fleet, Fleet):
        raise InputError(f"fleet is from dotswarm.connect; got {type(fleet).__name__}.")
