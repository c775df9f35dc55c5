"""Checks the views that users pass, and matches their rows and columns by name.

A view is the part of each sample's features that one board sees.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dotswarm._algorithms.estimator import checked_samples
from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._nn.layers import MAX_INPUTS
from dotswarm._numeric.arrays import Floats, Mask, as_finite
from dotswarm._numeric.names import Names, by_name, row_names
from dotswarm._sensing.holdout import RecordedViews

from .tables import as_labels_again, text_names


@dataclass(frozen=True)
class Views:
    """The samples of each view, in the model's order of views and in one order of rows."""

    arrays: list[Floats | None]  # None for a view that is not given.
    columns: list[list[str] | None]  # The column names of each view that was a data frame.
    rows: Names
    present: Mask | None = None  # Views × samples, if some recordings lack some boards.

    @classmethod
    def of_list(cls, given: Any, names: list[str] | None, count: int) -> "Views":
        """Check a list or a dict of `count` views, whose boards have these `names`."""
        present = None
        if isinstance(given, Mapping):
            if names is None or not set(given) <= set(names):
                known = listed(map(repr, names)) if names else "not named"
                raise InputError(
                    f"The views are named {listed(map(repr, given))}, and the model's are {known}. "
                    "Give them as fit had them."
                )
            if isinstance(given, RecordedViews):
                present = np.array([given.present[name] for name in names])
            given = [given.get(name) for name in names]
        if len(given) != count:
            raise InputError(
                f"The model has {counted(count, 'view')}, and got {len(given)}. "
                "Give an array for each board, or None for one that is missing."
            )
        rows = next(filter(None, map(row_names, given)), None)
        arrays = [None if view is None else _as_view(view, n, rows) for n, view in enumerate(given)]
        lengths = sorted({len(view) for view in arrays if view is not None})
        if len(lengths) != 1 or not lengths[0]:
            raise InputError(
                f"The views have {listed(lengths) or 'no'} samples. "
                "Give each the same samples, one at least, in the same order."
            )
        return cls(arrays, [text_names(view) for view in given], rows, present)

    @classmethod
    def of_table(cls, table: Any, indices: list[list[int]]) -> "Views":
        """Take each view's columns out of a table from `as_table`."""
        parts = [getattr(table, "iloc", table)[:, own] for own in indices]
        arrays: list[Floats | None] = [
            checked_samples(part, f"array of view {n}") for n, part in enumerate(parts)
        ]
        return cls(arrays, [text_names(part) for part in parts], row_names(table))

    def for_training(self) -> list[Floats]:
        """Return every view, or raise InputError if one is absent or too wide for a board."""
        arrays = [view for view in self.arrays if view is not None and view.shape[1] <= MAX_INPUTS]
        if len(arrays) != len(self.arrays):
            raise InputError(f"Training needs every view, each of {MAX_INPUTS} inputs at most.")
        return arrays

    def presence(self) -> Mask:
        """Return which samples each view has, as views × samples."""
        if self.present is not None:
            return self.present
        count = next(len(view) for view in self.arrays if view is not None)
        return np.array([[view is not None] for view in self.arrays]).repeat(count, axis=1)

    def in_order(self, number: int, names: list[str] | None, width: int) -> Floats | None:
        """Return a view with its columns in the order of training, in which they had `names`."""
        if (view := self.arrays[number]) is None:
            return None
        own, known = as_labels_again(self.columns[number]), as_labels_again(names)
        view = by_name(view.T, own, known, f"view {number}", "training").T
        if view.shape[1] != width:
            raise InputError(
                f"View {number} has {view.shape[1]} inputs, and had {width} in "
                "training. Check the order of the views."
            )
        return view


def as_table(given: Any) -> Any:
    """Return a frame as it is, since columns of no view may hold anything, or else an array."""
    return given if hasattr(given, "iloc") and given.ndim == 2 else checked_samples(given, "table")


def board_names(views: Any) -> list[str] | None:
    """Return the keys of a dict of views, or None for a list."""
    if not isinstance(views, Mapping):
        return None
    if not (views and all(isinstance(name, str) for name in views)):
        raise InputError("A dict of views has board names as its keys. For numbers, use a list.")
    return list(views)


def _as_view(view: Any, number: int, rows: Names) -> Floats:
    array = as_finite(view, f"array of view {number}")
    if array.ndim != 2 or not array.shape[1]:
        raise InputError(
            f"View {number} has the shape {array.shape}. Give it a row for each sample, and a "
            "column for each input."
        )
    return by_name(array, row_names(view), rows, f"view {number}", "the first").astype(float)
