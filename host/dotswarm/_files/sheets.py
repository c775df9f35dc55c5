"""Picks a table's rows of data from among its messages, totals and damaged lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._numeric.arrays import Array, Ints, Mask

from .clocks import is_clock_name
from .grid import Grid, indices, last_index
from .headers import Head, no_numbers, read_head
from .hints import Hints
from .kinds import MISSING, NUMBER, TEXT, TIME, TRUTH, WORD, kind_of
from .names import fold
from .notes import Notes, preview
from .numbers import Cells
from .splitting import Split
from .text import PIECE_CHARS

_TOTAL = re.compile(
    r"(?i)((grand |sub ?|sub-)?totals?( .*)?|sum|summe|gesamt(summe)?|totale|totaal|"
    r"average|mean|合計|合计|итого):?"
)
# These are also names, such as Max, so one of them alone is no summary.
_STATISTIC = re.compile(r"(?i)(min|max)(imum|\.)?|count|median|avg|st(andar)?d?\.? ?dev\w*|std|sd")
_MOST_TOTALS = 8
_SUBTOTAL = re.compile(r"(?i)sub[ -]?total.*|.+ total:?")
_DIRTY_NUMBER = re.compile(r"\W*\d.*|\S+ [-+]?[\d.,]+")
_NAME = re.compile(r"[^\W\d]\w*( \w+)?( ?[(\[].*[)\]])?")
_VALUES = NUMBER | TRUTH | TIME | MISSING
_LONG_LOG = 8  # So many rows show what a whole row looks like.


@dataclass(frozen=True)
class Sheet:
    """A table's rows of data, all of one width."""

    grid: Grid
    rows: Mask
    kinds: Array  # Of those rows' cells.
    names: list[str]  # Empty if there is no header.
    stamps: list[str] | None  # The time that a logger put before each line of the file.

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.kinds.shape[1])

    def texts(self, column: int) -> Iterator[str]:
        """Yield a column's cells."""
        return self.grid.texts(self.rows, column)

    def cells(self, columns: Sequence[int] | Ints, hints: Hints) -> Cells:
        """Select some columns, to be read as numbers."""
        return Cells(self.grid, self.rows, columns, self.kinds, hints)

    def count(self, flags: int) -> Ints:
        """Count each column's cells that have any of these flags."""
        return _count(self.kinds, flags)

    def describe(self, column: int, reason: str = "") -> str:
        """Name a column for a message, by its number and any name."""
        name = preview(self.names[column]) if self.names and self.names[column] else ""
        about = ", ".join(filter(None, [name, reason]))
        return f"column {column + 1}" + (f" ({about})" if about else "")


def read_sheet(split: Split, hints: Hints, notes: Notes) -> Sheet:
    """Find a table's names and rows of data. Every other line is noted, or refused."""
    grid, head = split.grid, read_head(split, hints, notes)
    rows = grid.lengths > 0
    rows[: head.start] = False
    if not grid.ends[head.start :].any():
        raise no_numbers(grid.name)
    has = int(np.bitwise_or.reduce(grid.holds, where=rows))
    if has & TEXT and np.count_nonzero(rows & (grid.ends > 0)) != hints.length:
        drop_totals(grid, rows, hints.labels or [], notes)
    _drop_empty(grid, rows, head, hints, notes)
    is_whole = grid.ends <= head.width + len(head.optional)
    is_whole &= grid.lengths >= head.width
    messages = _messages(grid, rows, is_whole, head) if has & TEXT else np.zeros(len(rows), bool)
    if messages.any():
        _check_repeated_headers(grid, rows, messages, head.names + head.optional)
        notes.skipped.append(grid.describe(messages))
        rows &= ~messages
    has_clock = bool(
        split.stamps
        or any(map(is_clock_name, head.names[:9]))
        or (has & TIME and np.mean(grid.holds & TIME != 0, where=rows) > 0.5)
    )
    if not is_whole.all(where=rows):
        damaged = rows & ~is_whole
        rows &= is_whole
        _check_damage(grid, rows, damaged, messages, head.width, has_clock, hints)
        notes.skipped.append(grid.describe(damaged, "not a whole row"))
    elif has_clock or hints.gaps:
        _drop_torn_value(grid, rows, head.width, notes)
    if head.optional and (grid.ends > head.width).any(where=rows):
        notes.skipped.append(f"the cells below {listed(map(preview, head.optional))}")
    if not grid.ends.any(where=rows):
        raise no_numbers(grid.name)
    return Sheet(grid, rows, grid.kinds(rows, head.width), head.names, split.stamps)


def numeric_columns(kinds: Array) -> Mask:
    """Return which columns are mainly numbers or truth values, and not labels or times."""
    numbers, texts = _count(kinds, NUMBER), _count(kinds, TEXT | TIME)
    is_truth = (_count(kinds, TRUTH) > 0) & (texts == 0)
    columns: Mask = ((numbers > 0) & (texts <= 3 * numbers)) | is_truth
    return columns


def drop_totals(grid: Grid, rows: Mask, labels: list[str], notes: Notes) -> None:
    """Deselect the totals below a table, and then any subtotals. `labels` name rows of data."""
    totals, numeric = np.zeros_like(rows), rows & (grid.holds & NUMBER != 0)
    totals[_summary_rows(grid, numeric.copy(), labels)] = True
    numeric &= ~totals
    if totals.any():
        labelled = numeric & (grid.firsts & TEXT != 0)
        totals[labelled] |= np.fromiter(
            (bool(_SUBTOTAL.fullmatch(label)) for label in grid.texts(labelled, 0)), bool
        )
        notes.skipped.append(grid.describe(totals, "a total"))
        rows &= ~totals


def _summary_rows(grid: Grid, numeric: Mask, labels: list[str]) -> list[int]:
    """Return the last of the `numeric` rows, if their labels are such as Total, Mean and Max."""
    found: dict[int, bool] = {}  # From the bottom up; True for a total, and False for a statistic.
    while numeric.any() and len(found) < _MOST_TOTALS:
        row = last_index(numeric)
        column, label = next(pair for pair in enumerate(grid.row(row)) if pair[1])
        is_total = bool(_TOTAL.fullmatch(label))
        if not (is_total or _STATISTIC.fullmatch(label.rstrip(":"))):
            break
        numeric[row] = False
        # It may be a class, as in good, average and poor.
        others = grid.texts(numeric & (grid.lengths > column), column)
        if fold(label) in map(fold, labels) or label in others:
            break
        if not numeric.any():  # The table is nothing but a summary.
            return []
        found[row] = is_total
    if list(found.values()).count(False) == 1 and not found[min(found)]:
        del found[min(found)]
    return list(found)


def _count(kinds: Array, flags: int) -> Ints:
    counts = np.zeros(kinds.shape[1], np.int64)
    for at in range(0, len(kinds), PIECE_CHARS):
        counts += np.count_nonzero(kinds[at : at + PIECE_CHARS] & flags, axis=0)
    return counts


def _drop_empty(grid: Grid, rows: Mask, head: Head, hints: Hints, notes: Notes) -> None:
    """Deselect the rows of empty cells, but for those that are gaps between readings."""
    if grid.ends[head.start :].all():
        return
    empty, last = rows & (grid.ends == 0), last_index(rows & (grid.holds & _VALUES != 0))
    if hints.gaps:
        end = None if head.width == 1 else last
        empty[:end] &= grid.lengths[:end] < head.width
    rows &= ~empty
    if head.width == 1:  # A spreadsheet saves a gap in a single column as a blank line.
        first = int(rows.argmax())
        empty[first:last] |= grid.lengths[first:last] == 0
    if empty.any():
        notes.skipped.append(grid.describe(empty))


def _messages(grid: Grid, rows: Mask, is_whole: Mask, head: Head) -> Mask:
    """Return the rows that are words and not data: footers, boot messages and repeated headers."""
    wordy = rows & (grid.holds & TEXT != 0)
    kinds = grid.kinds(rows & is_whole, head.width)
    numeric = numeric_columns(kinds[(kinds & (NUMBER | TRUTH)).any(axis=1)])
    is_labelled = 2 * np.count_nonzero(kinds[:, 0] & TEXT) > len(kinds)
    messages: Mask = wordy & ~is_whole & (grid.holds & (NUMBER | TIME) == 0)
    if not is_labelled:
        messages |= wordy & ~is_whole & (grid.firsts & TEXT != 0)
    own = kinds[:, numeric]
    words, numbers = (np.count_nonzero(own & flag, axis=1) for flag in (TEXT, NUMBER | MISSING))
    suspects = np.zeros_like(rows)
    suspects[rows & is_whole] = (words > numbers) & ~(kinds & TIME).any(axis=1)
    for row in indices(suspects):
        cells = [cell for cell in grid.row(row) if cell]
        if is_labelled and len(cells) > 1:
            messages[row] = set(cells) <= set(head.names)
        else:
            messages[row] = not _DIRTY_NUMBER.fullmatch(cells[0])
    return messages


def _check_repeated_headers(grid: Grid, rows: Mask, messages: Mask, names: list[str]) -> None:
    """Refuse a header that comes again with its names in another order, or with other names."""
    for row in indices(messages & (grid.ends > 1)) if names else ():
        cells = grid.row(row)[: grid.ends[row]]
        starts_table = (
            grid.separator != " "
            and len(cells) == len(names)
            and not grid.ends[row - 1]
            and rows[row + 1 : row + 2].any()
            and all(map(_NAME.fullmatch, cells))
        )
        is_alike = 2 * len(set(cells) & set(names)) > len(names)
        if cells[-len(names) :] != names and (is_alike or starts_table):
            raise InputError(
                f"{grid.name}, {grid.describe(row)} starts a table with other columns. "
                "Split the file there."
            )


def _check_damage(
    grid: Grid, rows: Mask, damaged: Mask, messages: Mask, width: int, has_clock: bool, hints: Hints
) -> None:
    """Refuse rows of the wrong length, unless they are a log's, and what a power cut leaves."""
    whole, filled = int(np.count_nonzero(rows)), grid.ends > 0
    is_rare = whole > 1 and np.count_nonzero(damaged) <= max(2, whole // 10)
    for row in indices(damaged):
        after = next(indices(filled, row + 1), None) if is_rare and not has_clock else None
        is_short = grid.lengths[row] < width
        if hints.gaps:
            is_torn = after is None or messages[after] or row < rows.argmax()
        else:
            is_torn = after is None and grid.is_unended and whole >= _LONG_LOG
        if not (is_rare and (has_clock or (is_short and is_torn))):
            count = int(grid.lengths[row] if is_short else grid.ends[row])
            other = f"line {grid.line(int(rows.argmax()))}" if whole else "the header"
            may_be_decimal = max(count, width) == 2 and hints.has_options
            raise InputError(
                f"{grid.name}: line {grid.line(row)} has {counted(count, 'value')}, and {other} "
                f"has {width}. Give every row the same number"
                + (", or use --decimal=, if commas mark decimals." if may_be_decimal else ".")
            )


def _drop_torn_value(grid: Grid, rows: Mask, width: int, notes: Notes) -> None:
    """Deselect a log's last row if the file ends inside its last value, or note that it may."""
    if not (grid.is_unended and rows[-1] and grid.lengths[-1] == width):
        return
    recent = [len(rows) - 1 - back for back in islice(indices(rows[::-1]), 50)]
    last, *before = (grid.row(row)[width - 1] for row in recent)
    before = [cell for cell in before if kind_of(cell) & (NUMBER | TIME)]
    if len(before) < _LONG_LOG or kind_of(last) & WORD or last.lower() == "nan":
        return
    decimals = {_decimals(cell) for cell in before}
    if len(decimals) == 1 and _decimals(last) < min(decimals):
        notes.skipped.append(grid.describe(len(rows) - 1, "cut short"))
        rows[-1] = False
    elif len(last) < min(map(len, before)):
        notes.remarks.append(f"the last value, {preview(last)}, may be cut short")


def _decimals(cell: str) -> int:
    """Count the characters after a cell's last point or comma."""
    return len(found[0]) - 1 if (found := re.search(r"[.,][^.,]*$", cell)) else 0
