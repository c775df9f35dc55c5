"""Reads a table of a few very long lines as one column, which takes a fraction of the memory."""

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Array

from .grid import Grid
from .headers import counts_up
from .hints import Hints
from .kinds import DRESSED, LONG, NUMBER, TEXT, TIME, TRUTH, kind_of
from .notes import Notes
from .numbers import Cells
from .splitting import find_separator

_LONG_LINE = 100_000  # In characters, on average.


def read_wide(text: str, hints: Hints, notes: Notes) -> Array | None:
    """Return the values of long lines that hold only numbers and gaps, or else None.

    Whatever needs a row or a column to be told apart, such as a header, a label or an error's
    place, is left to `read_sheet`.
    """
    is_long = len(text) > _LONG_LINE * (text.count("\n") + 1)
    if not is_long or '"' in text or hints.header or hints.labels or hints.target is not None:
        return None
    try:
        separator = find_separator(text, hints, notes.file)
        if not (folded := _fold(text, separator)):
            return None
        grid = Grid(folded[0], separator, notes.file)
        if (grid.lengths != 1).any() or (grid.holds & (TEXT | TIME | TRUTH)).any():
            return None
        rows = np.ones(len(grid.lengths), bool)
        kinds = grid.kinds(rows, 1)
        if np.bitwise_or.reduce(kinds, axis=None) & (LONG | DRESSED):
            return None
        return Cells(grid, rows, [0], kinds, hints).parse(notes).reshape(-1, folded[1])
    except InputError:
        return None


def _fold(text: str, separator: str) -> tuple[str, int] | None:
    """Return a text with a line for each cell, and the table's width, if its rows are alike."""
    while separator == " " and "  " in text:
        text = text.replace("  ", " ")
    rows = [row for line in text.split("\n") if (row := line.strip(" ").removesuffix(separator))]
    widths = {row.count(separator) + 1 for row in rows}
    if len(widths) != 1 or any(row.endswith(separator) for row in rows):
        return None
    start = [cell.strip() for cell in rows[0][:1000].split(separator)[:20]]
    if not kind_of(start[0]) & NUMBER or (len(rows) > 1 and counts_up(start)):
        return None
    column = "\n".join(rows).replace(separator, "\n")
    # A blank line is no gap. Matches cannot overlap, so a run of gaps takes two passes.
    return column.replace("\n\n", '\n""\n').replace("\n\n", '\n""\n'), widths.pop()
