"""Finds where a table's data start, and the names of its columns."""

import re
from dataclasses import dataclass, field
from itertools import islice, takewhile

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Mask

from .grid import Grid, indices
from .hints import Hints
from .kinds import CURRENCY, MISSING, NUMBER, TEXT, TIME, TRUTH, UNIT, WORD, kind_of
from .notes import Notes
from .splitting import Split

INDEX_NAMES = "", "Unnamed: 0"  # As pandas heads its index, the first time and the second.
_UNIT = re.compile(
    rf"-?|:?-{{3,}}:?|\(.*\)|\[.*\]|{UNIT}|{CURRENCY}|[a-z]{{1,2}}[²³]|[Dd]eg ?[CF]?"
)
_OPTIONAL = re.compile(r"(?i)(comment|note|remark|annotation|event|marker|serial( n\S+)?)s?")
_HEAD_ROWS, _SAMPLE_ROWS = 200, 10_000


@dataclass(frozen=True)
class Head:
    """What the top of a table says about the rest."""

    start: int  # The first row below the titles and the header.
    width: int
    names: list[str]  # Empty if there is no header.
    optional: list[str] = field(default_factory=list)  # Further names, which most rows leave out.


def read_head(split: Split, hints: Hints, notes: Notes) -> Head:
    """Find the first row of data, and note the lines above it as skipped."""
    grid = split.grid
    if split.names:
        return Head(0, len(split.names), split.names)
    numeric = _rows_with_values(grid, hints)
    # The rest of a long table tells nothing more.
    numeric = numeric[: int(numeric.argmax()) + _SAMPLE_ROWS].copy()
    lengths, ends = grid.lengths[: len(numeric)], grid.ends[: len(numeric)]
    # Spreadsheets pad rows with empty cells, so the width is that of the longest data.
    sizes, counts = np.unique(lengths[numeric], return_counts=True)
    length = int(sizes[counts == counts.max()].max())
    width = int(ends[numeric & (lengths == length)].max())
    if width < length:  # A column may be empty at first.
        is_alike = (grid.lengths == length) & (grid.holds & NUMBER != 0)
        width = int(grid.ends.max(where=is_alike, initial=width))
    start, filled = _first_data(grid, numeric, width), ends > 0
    above = np.flatnonzero(filled[:start])[-4:].tolist()
    if _is_header(grid, start, above, width, hints, notes):
        above.append(start)
        start += 1
    if len(above) > 3:
        notes.skipped.append(grid.describe(filled[: above[-1]]))
    notes.skipped += [grid.describe(row) for row in (above[-1:] if len(above) > 3 else above)]
    # A blank line parts a title from the header.
    close = [row for row in above[-4:] if grid.lengths[row : above[-1]].all()]
    rows = [grid.row(row)[: grid.ends[row]] for row in close] or [
        split.comment if width > 1 else []
    ]
    optional = rows[-1][length:] if grid.separator != " " else []
    if optional and all(map(_OPTIONAL.fullmatch, optional)):
        rows[-1] = rows[-1][:length]
    else:
        optional = []
    names = _names(rows, width, length, split, start)
    if above and not names:
        _check_single_column(grid, above[-1], start, width, hints)
    return Head(start, max(width, len(names)), names, optional if names else [])


def no_numbers(file: str) -> InputError:
    """Make the error for a table without data."""
    return InputError(f"{file} holds no numbers. Give it a line of numbers for each row.")


def counts_up(cells: list[str], first: int = 0) -> bool:
    """Say whether cells are the whole numbers from `first`, in order."""
    return all(cell == str(number) for number, cell in enumerate(cells, first))


def _rows_with_values(grid: Grid, hints: Hints) -> Mask:
    """Return the rows that have numbers, or else the next best thing."""
    rows: Mask = (grid.holds & NUMBER).view(bool)  # The flag is 1.
    if not rows.any() and (filled := grid.ends > 0).any():
        rows, top = grid.holds & (TRUTH | MISSING) != 0, int(filled.argmax())
        if hints.length is not None and hints.target is not None:  # A file of labels.
            rows = filled.copy()
            rows[top] = np.count_nonzero(filled) <= hints.length
        else:
            rows[top] &= not grid.holds[top] & (TEXT | WORD)
    if not rows.any():
        raise no_numbers(grid.name)
    return rows


def _first_data(grid: Grid, numeric: Mask, width: int) -> int:
    """Return the first row of data, passing over titles and settings such as `Rate,100`."""
    sample = slice(len(numeric))
    is_whole = (grid.ends[sample] <= width) & (grid.lengths[sample] >= width)
    has_label, filled = grid.firsts[sample] & TEXT != 0, grid.ends[sample] > 0
    is_labelled = 2 * np.count_nonzero(has_label & numeric) > np.count_nonzero(numeric)
    start = int((numeric & (is_whole | ~has_label)).argmax())
    for row in islice(indices(filled), _HEAD_ROWS):
        is_full = grid.ends[row] >= width
        if numeric[row] and is_whole[row] and (not has_label[row] or (is_labelled and is_full)):
            break
        if not numeric[row] and is_full and grid.holds[row] & TEXT and numeric[row:].any():
            start = max(start, row + int(numeric[row:].argmax()))
    # The first readings may be missing, and so have no number.
    model, top = list(map(kind_of, grid.row(start))), int(filled.argmax())
    for row in range(start - 1, top - 1, -1):
        if grid.lengths[row]:
            cells = grid.row(row)
            # A header may have names such as `error` or `no`, and only a title or nothing above it.
            is_topmost = row == top or grid.lengths[row - 1] < width
            odd = TEXT | TIME | (TRUTH if is_topmost else 0)
            if grid.lengths[row] < width or (is_topmost and grid.holds[row] & (TEXT | WORD)):
                break
            pairs = zip(map(kind_of, cells), model, strict=False)
            if any(own & odd & ~usual for own, usual in pairs) or _are_units(cells):
                break
            if not grid.ends[row] and grid.ends[row - 1] < width:
                break
            start = row
    return _first_timed(grid, start, width)


def _first_timed(grid: Grid, start: int, width: int) -> int:
    """Return the first row below a log's header, if rows with a time but no number follow that."""
    column = next((n for n, cell in enumerate(grid.row(start)[:width]) if kind_of(cell) & TIME), -1)
    first = start
    for row in range(start - 1, -1, -1) if column >= 0 else ():
        if not grid.lengths[row]:
            continue
        if grid.lengths[row] < width:
            break
        if not (kind := kind_of(grid.row(row)[column])) & TIME:
            # Without a header above, a logger may have put a time before the names.
            return first if kind & TEXT and grid.ends[row] >= width else start
        first = row
    return start


def _is_header(
    grid: Grid, start: int, above: list[int], width: int, hints: Hints, notes: Notes
) -> bool:
    """Say whether the first row that holds a number names the columns."""
    cells = grid.row(start)[: grid.ends[start]]
    is_named = any(grid.ends[row] >= width for row in above[-3:])  # A title has fewer cells.
    is_named |= (
        start > 0 and int(grid.ends[start - 1]) == width - 1 > 1 and _has_row_names(grid, start)
    )
    if hints.header is not None:
        return hints.header and not is_named
    filled = grid.ends > 0
    index = [grid.row(row)[0] for row in islice(indices(filled, start + 1), _HEAD_ROWS)]
    if not index or not cells:
        return False
    # pandas leaves the corner above its index empty.
    is_labelled = all(kind_of(label) & (TEXT | TIME) for label in index)
    if not cells[0] and all(index + cells[1:]) and (counts_up(cells[1:]) or counts_up(index)):
        return True
    if is_named:
        return False
    if not cells[0] and is_labelled and all(cells[1:]):
        return True
    if hints.length is not None:
        is_extra = np.count_nonzero(filled[start:]) != hints.length
        return is_extra and len(cells) > 1 and (counts_up(cells) or bool(kind_of(cells[0]) & TEXT))
    # A label column may follow pandas' 0, 1, 2, ... with a number of its own.
    is_numbered = len(cells) > 1 and counts_up(cells[:-1] if len(cells) > 3 else cells)
    has_corner = len(cells) > 1 and kind_of(cells[0]) & TEXT and cells[0] not in index
    if not (is_numbered or has_corner):
        return False
    if hints.has_options:
        raise InputError(
            f"{grid.name}, {grid.describe(start)} may be column names or data. "
            "Say which with --header or --no-header."
        )
    if is_numbered or is_labelled:
        notes.remarks.append(f"{grid.describe(start)} is taken for data, not for names")
    return not (is_numbered or is_labelled)


def _names(rows: list[list[str]], width: int, length: int, split: Split, start: int) -> list[str]:
    """Return the columns' names from the last rows above the data, or [] if none has them."""
    # An index has no name, and nor have the empty columns to the left of a spreadsheet's table.
    first = split.grid.row(start) if start < len(split.grid.lengths) else []
    blanks = 1 + len(list(takewhile(lambda cell: not cell, first)))
    for number, cells in reversed(list(enumerate(rows))):
        is_below_names = any(len(row) >= width and all(row[1:]) for row in rows[:number])
        units = [cell for cell in cells if _UNIT.fullmatch(cell)]
        # A single letter, such as m, may well be a name.
        if is_below_names and (2 * len(units) > len(cells) or any(unit[1:] for unit in units)):
            continue
        if split.stamps and len(cells) > length:  # The stamp had a name, or two.
            cells = cells[-length:]
        elif len(cells) == width - 1 > 1 and _has_row_names(split.grid, start):
            cells = ["", *cells]  # As R writes it.
        if width <= len(cells) <= length and sum(map(bool, cells)) >= max(1, len(cells) - blanks):
            return cells
    return []


def _has_row_names(grid: Grid, start: int) -> bool:
    firsts = [grid.row(row)[0] for row in islice(indices(grid.ends > 0, start), 9)]
    return counts_up(firsts, 1) or all(kind_of(cell) & TEXT for cell in firsts)


def _are_units(cells: list[str]) -> bool:
    return any(cells) and all(map(_UNIT.fullmatch, cells))


def _check_single_column(grid: Grid, title: int, start: int, width: int, hints: Hints) -> None:
    """Refuse lines such as `20,5` right below one name, unless an option says what they are."""
    is_open = hints.decimal is None and hints.header is None and grid.separator == ","
    if is_open and width == 2 and grid.lengths[title] == 1 and title + 1 == start:
        rows = [grid.row(row) for row in islice(indices(grid.ends > 0, start), _HEAD_ROWS)]
        if all(re.fullmatch(r"-?\d+(,\d+( ?\D+)?)?", ",".join(row)) for row in rows):
            raise hints.decimal_doubt(
                f"{grid.name}: in {grid.describe(start)}, the comma may separate two values or "
                "mark decimals."
            )
