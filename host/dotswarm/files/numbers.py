"""From cells of text to an array of numbers."""

import re

import numpy as np

from ..errors import InputError
from ..numeric.arrays import Array
from .text import Row

_SPACES = "[ \u00a0\u202f\u2009'\u2019]"
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{group}|{_SPACES})[0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in ((".", ","), (",", r"\."))
}
_NOT_PLAIN = re.compile(r"[^0-9eE+\-.\n]")
_MISSING = {"nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf", "infinity", "-", "?"}


def is_data(cell: str) -> bool:
    """Say whether a cell is a number, or stands for a missing one, and so is not a label."""
    return bool(_marks(cell)) or cell.lower() in _MISSING


def parse(rows: list[Row], first_column: int, name: str, decimal: str | None) -> Array:
    """Return int64 if every cell is written as an integer, and float64 otherwise."""
    cells = [cell for row in rows for cell in row.cells]
    numbers = None
    if decimal != "," and not _NOT_PLAIN.search("\n".join(cells)):
        numbers = _convert(cells)
    if numbers is None:
        numbers = _convert(_respell(rows, first_column, name, decimal))
    assert numbers is not None
    return numbers.reshape(len(rows), -1)


def _convert(cells: list[str]) -> Array | None:
    for dtype in (np.int64, np.float64):
        try:
            return np.array(cells, dtype=dtype)
        except (ValueError, OverflowError):
            continue
    return None


def _marks(cell: str) -> str:
    """Return the decimal marks with which a cell reads as a number."""
    cell = cell.replace("\u2212", "-")
    return "".join(mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell))


def _respell(rows: list[Row], first_column: int, name: str, decimal: str | None) -> list[str]:
    """Settle on one decimal mark for the whole file, and spell each cell as Python does."""
    possible = decimal or ".,"
    doubt = None
    for row in rows:
        for column, cell in enumerate(row.cells, first_column):
            place = f"{name}, line {row.line}, column {column}"
            marks = _marks(cell)
            if not marks:
                found = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
                raise InputError(f"{place}: {found}. Put a number there, or remove the line.")
            if marks != ".," and marks not in possible:
                raise InputError(
                    f"{place}: {cell!r} does not use the file's decimal mark, {possible!r}. "
                    "Use one mark throughout."
                )
            if marks != ".,":
                possible = marks
            elif doubt is None and "," in cell:
                doubt = f"{place}: the comma in {cell!r} may mark decimals or thousands."
    if doubt and possible == ".,":
        raise InputError(f"{doubt} Say which with --decimal , or --decimal .")
    mark = possible[0]
    grouping = re.compile(rf"{_SPACES}|[{',' if mark == '.' else '.'}]")
    return [
        grouping.sub("", cell).replace(mark, ".").replace("\u2212", "-")
        for row in rows
        for cell in row.cells
    ]
