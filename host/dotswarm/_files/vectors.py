"""Reads a matrix's vectors from a file, and matches their entries to its columns by name."""

from pathlib import Path

from dotswarm._numeric.arrays import Array, as_vectors

from .headers import counts_up
from .hints import Hints
from .names import fold, order_by_name
from .reading import read_dense

_REMEDY = "Use the names of the matrix's columns, or give --by-position."


def read_vectors(path: Path, length: int, columns: list[str] | None, decimal: str | None) -> Array:
    """Read one vector from a row or a column, or several from a table's columns.

    If the matrix has named `columns` and the file names its entries, they are matched by name.
    """
    table = read_dense(path, Hints(decimal=decimal, length=length, labels=columns), bool(columns))
    values, names = table.values, None
    if values.ndim == 2 and len(values) == 1 < values.shape[1] and length > 1:
        values, names = values[0], table.names
    elif values.ndim == 2:
        values = values[:, 0] if values.shape[1] == 1 else values
        known = set(map(fold, columns or []))
        # A column of remarks or units repeats itself, and names nothing.
        keys = [own for own in table.labels.values() if 2 * len(set(own)) > len(own)]
        names = max(keys, key=lambda own: len(known.intersection(map(fold, own))), default=None)
    if names and columns and (set(names) == set(columns) or not _are_places(names, columns)):
        values = values[order_by_name(names, columns, str(path), _REMEDY)]
    return as_vectors(values, length)


def _are_places(*sides: list[str]) -> bool:
    """Say whether either side's names only count up, as pandas' and R's default ones do."""
    return any(counts_up(names) or counts_up(names, 1) for names in sides)
