"""Reads a table of labelled spans of time, such as Audacity's labels or a shift's log book."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Floats

from . import clocks
from .grid import Grid
from .hints import Hints
from .kinds import NUMBER, TIME
from .names import words_of
from .notes import Notes
from .reading import read_text
from .sheets import Sheet
from .splitting import split_table

_WORDS = {
    "start": {"start", "begin", "from", "onset"},
    "end": {"end", "stop", "to", "offset", "until"},
    "file": {"file", "filename"},
}


@dataclass(frozen=True)
class Spans:
    """Labelled spans of time, each from its start up to its end."""

    path: Path
    starts: Floats  # In seconds.
    ends: Floats
    labels: list[str]
    files: list[str] | None  # The name of the file that each span is about, if the table says.
    is_dated: bool  # Whether the seconds count from 1970.
    is_written: bool  # Whether they were written as times, and not as numbers.
    lacks_zone: bool  # Whether they were written as times without a time zone.


def read_spans(path: Path, hints: Hints) -> Spans:
    """Read the columns start, end and label, by name or in that order, and any column `file`."""
    notes = Notes(str(path))
    sheet = _sheet(split_table(read_text(path, notes), hints, notes).grid, notes)
    notes.tell()
    words = [set(words_of(name)) for name in sheet.names]
    named = {
        role: next((n for n, own in enumerate(words) if own & wanted), None)
        for role, wanted in (_WORDS | {"label": {"label", "class", "event", "state"}}).items()
    }
    filled = np.flatnonzero(sheet.kinds.any(axis=0)).tolist()
    others = iter([n for n in filled if n not in named.values()])
    start, end, label = (
        next(others, None) if named[role] is None else named[role]
        for role in ("start", "end", "label")
    )
    if start is None or end is None or label is None:
        raise InputError(
            f"{path} needs the columns start, end and label, with a row for each span."
        )
    if named["end"] is None and words and words[end] & {"duration", "length"}:
        raise InputError(f"{path} has the spans' lengths. Add a column `end`, with their ends.")
    is_written = bool(sheet.count(TIME)[start])
    is_bad = (sheet.kinds[:, [start, end]] & (TIME if is_written else NUMBER) == 0).any(axis=1)
    labels = list(sheet.texts(label))
    if is_bad.any():
        seconds, is_dated = np.zeros(2 * len(labels)), False
    elif is_written:
        # Each start lies beside its end, so that a span without a date can pass midnight.
        found = clocks.texts_as_seconds(sheet.grid.texts(sheet.rows, start, end))
        seconds, is_dated = found or (np.full(2 * len(labels), np.nan), False)
    else:
        seconds, is_dated = _numeric_times(sheet, [start, end], hints, notes)
    starts, ends = seconds[::2], seconds[1::2]
    if (is_bad := is_bad | ~(starts <= ends) | (np.array(labels) == "")).any():
        row = int(np.flatnonzero(sheet.rows)[is_bad.argmax()])
        raise InputError(
            f"{path}, {sheet.grid.describe(row)}: a span needs a start, an end that is no earlier, "
            "and a label. Mend or delete the line."
        )
    files = None if named["file"] is None else list(sheet.texts(named["file"]))
    lacks_zone = clocks.lacks_zone(sheet.texts(start))
    return Spans(path, starts, ends, labels, files, is_dated, is_written, lacks_zone)


def _numeric_times(
    sheet: Sheet, columns: list[int], hints: Hints, notes: Notes
) -> tuple[Floats, bool]:
    """Return each row's start and end in seconds, and whether those count from 1970.

    A column's unit is that beside its numbers, or in its name, or else the other column's.
    """
    cells = sheet.cells(columns, hints)
    numbers = cells.parse(notes).astype(np.float64)
    if odd := [unit for unit in cells.units.values() if not clocks.units_in(unit)]:
        raise InputError(f"{notes.file} gives times in {odd[0]!r}. Give them in s or ms.")
    labels = [cells.units.get(n) or (sheet.names[n] if sheet.names else "") for n in columns]
    with_unit = next(filter(clocks.units_in, labels), "")
    (starts, is_dated), (ends, _) = (
        clocks.numbers_as_seconds(own, label if clocks.units_in(label) else with_unit)
        or (own, False)
        for own, label in zip(numbers.T, labels, strict=True)
    )
    return np.column_stack([starts, ends]).ravel(), is_dated


def _sheet(grid: Grid, notes: Notes) -> Sheet:
    """Return the rows from the first with a time or a number on, under any names above it."""
    rows = grid.ends > 0
    is_data = (grid.holds & (NUMBER | TIME) != 0) & (grid.ends > 1)
    if not is_data.any():
        raise InputError(f"{grid.name} has no span. Give it rows of a start, an end and a label.")
    above = np.flatnonzero(rows[: is_data.argmax()]).tolist()
    rows[above] = False
    width = int(grid.ends[rows].max())
    if (short := rows & (grid.lengths < width)).any():
        raise InputError(
            f"{grid.name}, {grid.describe(short)} has too few cells. Mend or delete it."
        )
    names = grid.row(above.pop())[:width] if above and grid.ends[above[-1]] > 2 else []
    notes.skipped += [grid.describe(row) for row in above]
    return Sheet(grid, rows, grid.kinds(rows, width), names, None)
