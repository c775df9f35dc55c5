"""Checks the views that users pass, and scales them to an encoder's inputs.

A view is the part of each sample's features that one board sees.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._nn.layers import FINE_STEPS, RANGE
from dotswarm._numeric.arrays import Floats, as_finite


@dataclass(frozen=True)
class Scale:
    """The centre and unit that standardize each column of a view."""

    centre: Floats
    unit: Floats

    @classmethod
    def fitted(cls, view: Floats) -> "Scale":
        """Compute each column's centre and unit from a training view.

        A constant column gets an infinite unit, so that it standardizes to 0.
        """
        # A column that is nearly constant would, by its spread alone, have huge outliers.
        unit = np.maximum(view.std(axis=0), np.ptp(view, axis=0) / RANGE)
        varies = np.ptp(view, axis=0) > 1e-12 * np.abs(view).max(axis=0)  # Beyond rounding.
        return cls(view.mean(axis=0), np.where(varies, unit, np.inf))

    def to_integers(self, view: Floats) -> NDArray[np.int16]:
        """Standardize a view, and round and clip it to an encoder's fixed point."""
        top = RANGE * FINE_STEPS - 1
        with np.errstate(over="ignore"):
            steps = np.rint((view - self.centre) / self.unit * FINE_STEPS)
        return np.clip(steps, -top, top).astype(np.int16)


def as_views(given: Any, names: list[str] | None, count: int) -> list[Floats | None]:
    """Return `count` views in the model's order, with None for each that is not given."""
    if isinstance(given, Mapping):
        if names is None or not set(given) <= set(names):
            raise InputError(
                f"The views are named {listed(map(repr, given))}, and the model's are "
                f"{listed(map(repr, names)) if names else 'not named'}. Give them as fit had them."
            )
        given = [given.get(name) for name in names]
    if len(given) != count:
        raise InputError(
            f"The model has {counted(count, 'view')}, and got {len(given)}. "
            "Give an array for each board, or None for one that is missing."
        )
    views = [None if view is None else _as_view(view, n) for n, view in enumerate(given)]
    lengths = sorted({len(view) for view in views if view is not None})
    if len(lengths) != 1 or not lengths[0]:
        raise InputError(
            f"The views have {listed(lengths) or 'no'} samples. "
            "Give each the same samples, one at least, in the same order."
        )
    return views


def column_names(given: Any, names: list[str] | None) -> list[list[str] | None]:
    """Return each view's column names, where it is a data frame."""
    views = [given.get(name) for name in names or ()] if isinstance(given, Mapping) else given
    return [list(map(str, getattr(view, "columns", ()))) or None for view in views]


def count_views(given: Any) -> int:
    """Return the number of views, or raise InputError if they are not a list or dict of arrays."""
    if isinstance(given, Mapping) and not (given and all(isinstance(name, str) for name in given)):
        raise InputError("A dict of views has board names as its keys. For numbers, use a list.")
    if isinstance(given, list | tuple | Mapping) or getattr(given, "ndim", 0) == 3:
        return len(given)
    raise InputError(
        "The views are a list of arrays, one for each board, or a dict of them by board name."
    )


def _as_view(view: Any, number: int) -> Floats:
    array = as_finite(view, f"array of view {number}")
    if array.ndim != 2 or not array.shape[1]:
        raise InputError(
            f"View {number} has the shape {array.shape}. Give it a row for each sample, and a "
            "column for each input."
        )
    return array.astype(np.float64)
