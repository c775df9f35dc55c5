"""Checks on the samples and the fleet that an algorithm is given. They need no scikit-learn."""

from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, as_finite, as_matrix, check_copies

MAX_ENTRIES = 100_000_000


def as_samples(X: Any) -> Floats:
    """Return samples × features as a dense, finite float64 array, or raise InputError."""
    matrix = as_matrix(X)
    check_size(matrix.shape)
    return as_finite(matrix, "matrix").astype(np.float64, copy=False)


def check_size(shape: tuple[int, ...]) -> None:
    """Raise InputError if samples of this shape are too many to hold as a dense array."""
    if len(shape) == 2 and shape[0] * shape[1] > MAX_ENTRIES:
        raise InputError(
            f"The samples' shape is {shape}, and {MAX_ENTRIES:,} entries are the most, "
            "counting zeros. Use fewer samples or features."
        )
    check_copies(shape, "The array of samples")


def check_fleet(fleet: object) -> None:
    """Raise InputError unless the argument is a Fleet."""
    if not isinstance(fleet, Fleet):
        raise InputError(f"fleet is from dotswarm.connect; got {type(fleet).__name__}.")
