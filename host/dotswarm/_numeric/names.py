"""Matches labelled data by name: pandas' frames and series, or anything with their attributes."""

from collections import Counter
from copy import copy
from typing import Any, TypeAlias

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed

from .arrays import Array

Names: TypeAlias = list[Any] | None  # The labels along one axis, or None if it has none.


def row_names(value: Any) -> Names:
    """Return the index of a frame or a series."""
    return _as_names(getattr(value, "index", None))  # A list's `index` is a method.


def column_names(value: Any) -> Names:
    """Return the column names of a frame."""
    return _as_names(getattr(value, "columns", None))


def with_columns(matrix: Any, names: Names) -> Any:
    """Return a dense or sparse matrix that has these column names, and shares `matrix`'s data."""
    labelled = matrix.view(_Labelled) if isinstance(matrix, np.ndarray) else copy(matrix)
    vars(labelled)["columns"] = names or None
    return labelled


class _Labelled(np.ndarray[Any, Any]):
    """An array that can be given attributes."""


def by_name(values: Array, own: Names, wanted: Names, what: str, other: str) -> Array:
    """Put the rows of `values`, whose names are `own`, in the order of the names `wanted`.

    The rows stay as they are if either side has no names. pandas' default labels, 0, 1, 2 and so
    on, count as names only if the other side has the same ones.

    Raises:
        InputError: The names differ, or repeat. It calls the two sides `what` and `other`.
    """
    if own is None or wanted is None or own == wanted:
        return values
    positions, known = {name: index for index, name in enumerate(own)}, set(wanted)
    if len(positions) == len(own) == len(wanted) and positions.keys() == known:
        return values[[positions[name] for name in wanted]]
    if are_positions(own) or are_positions(wanted):
        return values
    faults = [
        f"{listed(map(repr, names))} {'is' if len(names) == 1 else 'are'} {where}"
        for names, where in (
            ([name for name in positions if name not in known], f"only in {what}"),
            ([name for name in dict.fromkeys(wanted) if name not in positions], f"only in {other}"),
            (list(dict.fromkeys(_repeated(own) + _repeated(wanted))), "repeated"),
        )
        if names
    ]
    raise InputError(
        f"The names in {what} do not match those in {other}: {'; '.join(faults)}. Give both the "
        "same names, or use to_numpy() to match by position."
    )


def boards_named(value: Any, boards: list[str], what: str) -> list[int] | None:
    """Return the number of the board that each row of a frame or a series is for, or else None.

    An index names boards if it has any of the names in `boards`, or is 0, 1, 2 ... in any order.

    Raises:
        InputError: It names boards, but has other labels too, or a name twice.
    """
    own, numbers = row_names(value) or [], {name: n for n, name in enumerate(boards)}
    if numbers.keys().isdisjoint(own):
        is_numbered = set(own) == set(range(len(own)))
        return list(map(int, own)) if own and is_numbered else None
    if odd := [name for name in own if name not in numbers] + _repeated(own):
        raise InputError(
            f"The index of {what} names boards, but also has {listed(map(repr, odd))}. Name each "
            f"of {listed(map(repr, boards))} once at most, or use to_numpy() to match by position."
        )
    return [numbers[name] for name in own]


def are_positions(names: list[Any]) -> bool:
    """Say whether labels are only pandas' default ones: 0, 1, 2 and so on."""
    return names == list(range(len(names)))


def _as_names(labels: Any) -> Names:
    if not np.iterable(labels):
        return None
    names = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    # NaN differs from itself, so a missing label would match nothing.
    return [None if isinstance(name, float) and name != name else name for name in names]


def _repeated(names: list[Any]) -> list[Any]:
    return [name for name, count in Counter(names).items() if count > 1]
