"""Parses cells of text as numbers, with either decimal mark and any thousands separators."""

import re

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Array

from .text import SPREADSHEET_ERROR, Row

_SPACES = "[ \u00a0\u202f\u2009'\u2019]"
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{group}|{_SPACES})[0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in ((".", ","), (",", r"\."))
}
_NOT_PLAIN = re.compile(r"[^0-9eE+\-.]")
_MISSING = re.compile(rf"(?i:nan?|n/a|null|none|[+-]?inf(inity)?|-|\?)|{SPREADSHEET_ERROR}")


def is_number(cell: str) -> bool:
    """Say whether a cell reads as a finite number, with either decimal mark."""
    return bool(_marks(cell))


def is_data(cell: str) -> bool:
    """Say whether a cell is a number, or stands for a missing one, and so is not a label."""
    return is_number(cell) or bool(_MISSING.fullmatch(cell))


def parse(
    rows: list[Row], columns: list[int], name: str, separator: str, decimal: str | None
) -> Array:
    """Parse `columns` of the rows as int64 if all are written as integers, or else as float64."""
    # Where semicolons separate, a point often groups thousands.
    doubtful = ".," if separator == ";" else ","
    cells = [row.cells[column] for row in rows for column in columns]
    numbers = None
    if (decimal == "." or (not decimal and doubtful == ",")) and not _NOT_PLAIN.search(
        "".join(cells)
    ):
        numbers = _convert(cells)
    if numbers is None:
        mark = _decimal_mark(rows, columns, name, decimal or ".,", doubtful)
        grouping = re.compile(rf"{_SPACES}|[{',' if mark == '.' else '.'}]")
        numbers = _convert(
            [grouping.sub("", cell).replace(mark, ".").replace("\u2212", "-") for cell in cells]
        )
    assert numbers is not None
    return numbers.reshape(len(rows), -1)


def parse_with_gaps(
    rows: list[Row], columns: list[int], name: str, separator: str, decimal: str | None
) -> Array:
    """Parse `columns` of the rows as numbers, with NaN for missing cells. Infinities are kept."""
    gaps = {}
    for number, row in enumerate(rows):
        for offset, column in enumerate(columns):
            if not (cell := row.cells[column]) or _MISSING.fullmatch(cell):
                gaps[number, offset] = float(cell) if "inf" in cell.lower() else np.nan
                row.cells[column] = "0"
    array = parse(rows, columns, name, separator, decimal)
    array = array.astype(np.float64) if gaps else array
    for index, value in gaps.items():
        array[index] = value
    return array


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


def _decimal_mark(
    rows: list[Row], columns: list[int], name: str, possible: str, doubtful: str
) -> str:
    """Check that every cell is a number, and settle on one decimal mark for the whole file."""
    doubt = None
    for row in rows:
        for column in columns:
            cell, where = row.cells[column], f"{name}, line {row.line}, column {column + 1}"
            marks = _marks(cell)
            if not marks:
                found = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
                raise InputError(f"{where}: {found}. Put a number there, or remove the line.")
            if marks == ".,":
                if doubt is None and any(mark in cell for mark in doubtful):
                    doubt = f"{where}: {cell!r} may have decimals or thousands."
            elif marks in possible:
                possible = marks
            else:
                raise InputError(
                    f"{where}: {cell!r} does not use the file's decimal mark, {possible!r}. "
                    "Use one mark throughout."
                )
    if doubt and possible == ".,":
        raise InputError(f"{doubt} Name the decimal mark with --decimal=, or --decimal=.")
    return possible[0]
