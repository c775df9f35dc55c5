"""Cuts one table into views, by the columns that a fusion model's `views` parameter names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed
from dotswarm._numeric.arrays import is_sparse
from dotswarm._numeric.names import Names, are_positions, by_name, column_names


@dataclass(frozen=True)
class TableLayout:
    """The table on which a model was fitted, and the columns of it that make each view."""

    width: int
    names: list[str] | None
    views: list[list[int]]

    @classmethod
    def of(cls, table: Any, width: int, views: Any) -> "TableLayout":
        """Find each view's columns in a table. Without `views`, they all make one view."""
        labels = column_names(table)
        if views is None:
            return cls(width, text_names(table), [list(range(width))])
        chosen = list(views.values()) if isinstance(views, Mapping) else views
        if not (_is_list(chosen) and all(map(_is_list, chosen))):
            raise InputError(
                "views gives each board a list of columns, as in {'left': ['t1', 'l1'], 'right': "
                f"['t2']}}, or [[0, 1], [2]] by board number; got {views!r}."
            )
        indices = [[_index(column, labels, width) for column in own] for own in chosen]
        return cls(width, text_names(table), indices)

    def find(self, table: Any, width: int) -> list[list[int]] | None:
        """Return each view's columns in a later table, or None if that has another width.

        If both tables have names, columns are found by them, and those of no view are ignored.
        """
        own, known = as_labels_again(text_names(table)), as_labels_again(self.names)
        is_split = self.views != [list(range(self.width))]
        if is_split and own and known and not (are_positions(own) or are_positions(known)):
            names = text_names(table)
            return [[_index(str(known[i]), names, width) for i in view] for view in self.views]
        order = by_name(np.arange(width), own, known, "the table's columns", "those of fit")
        return [order[view].tolist() for view in self.views] if width == self.width else None


def is_table(given: Any) -> bool:
    """Say whether a model's input is one table, and not a list or a dict of views."""
    if isinstance(given, list | tuple):
        return bool(given) and _is_list(given[0]) and np.isscalar(next(iter(given[0])))
    return is_sparse(given) or not (isinstance(given, Mapping) or getattr(given, "ndim", 2) == 3)


def text_names(table: Any) -> list[str] | None:
    """Return a frame's column names as text, which is how a model's file holds them."""
    return [str(name) for name in column_names(table) or ()] or None


def as_labels_again(names: list[str] | None) -> Names:
    """Turn names that were numbers back into them, so that pandas' default labels are known."""
    if names is None:
        return None
    return [int(name) if name.isdecimal() and str(int(name)) == name else name for name in names]


def _is_list(value: Any) -> bool:
    is_sequence = isinstance(value, Sequence) or getattr(value, "ndim", 0) == 1
    return is_sequence and not isinstance(value, str) and len(value) > 0


def _index(column: Any, labels: Names, width: int) -> int:
    """Return the position of a column that is given by its name or its number."""
    if isinstance(column, Integral) and not isinstance(column, bool):
        if -width <= int(column) < width:
            return int(column) % width
        raise InputError(f"views names column {column}, and the table's are 0 to {width - 1}.")
    if labels is None:
        raise InputError(f"views names {column!r}, and the table has no names. Give numbers.")
    if (count := labels.count(column)) != 1:
        raise InputError(
            f"The table has {count or 'no'} columns named {column!r}; its columns are "
            f"{listed(map(repr, labels))}. Give it each column of the views once."
        )
    return labels.index(column)
