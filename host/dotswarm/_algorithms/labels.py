"""Checks on the class labels that users bring."""

from typing import Any

import numpy as np

from dotswarm._common.errors import InputError


def as_labels(y: Any) -> list[Any]:
    """Return the labels as all text or all whole numbers; NumPy would quietly convert a mix."""
    array = np.asarray(y, dtype=None if hasattr(y, "dtype") else object)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    labels = [x.item() if isinstance(x, np.generic) else x for x in np.atleast_1d(array).tolist()]
    text = all(isinstance(x, str) for x in labels)
    whole = all(isinstance(x, int | float) and abs(x) < 2**53 and x == int(x) for x in labels)
    if not (text or whole) or array.dtype.kind in "mM":
        raise InputError(
            "The labels must be all text or all whole numbers, one for each sample and none "
            "missing. For continuous values, use a regressor."
        )
    return labels
