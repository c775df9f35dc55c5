"""Finds the numbers in a table: below its title and header, and right of its row labels."""

import re
from dataclasses import dataclass, field
from typing import Any

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed

from . import numbers
from .text import Row

_UNIT = re.compile(r"-?|\(.*\)|\[.*\]")


@dataclass(frozen=True)
class Hints:
    """What the user or the caller knows about a file, to settle ambiguities in reading it."""

    header: bool | None = None
    decimal: str | None = None
    length: int | None = None  # The length of the vectors that the file should hold.
    gaps: bool = False  # Empty cells, NaN and infinities are values too.
    target: str | None = None  # The name or number of a column to set apart, or "" for the last.

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes a point or a comma; got {self.decimal!r}.")


@dataclass(frozen=True)
class Table:
    """The numbers read from a file, with any column names and targets."""

    values: Any  # An array, or a sparse matrix.
    skipped: list[str] = field(default_factory=list)  # Describes each part that was left out.
    names: list[str] | None = None  # The columns' names.
    targets: Any = None  # Numbers or texts.
    target: str = ""  # Where the targets came from, for messages.
    has_absent_zeros: bool = False  # As in LIBSVM files, a column that is not named is all zeros.


def read_table(rows: list[Row], separator: str, name: str, hints: Hints) -> Table:
    """Parse rows of cells, skipping titles, headers and columns of labels or indices."""
    start = next((n for n, row in enumerate(rows) if _holds_data(row)), len(rows))
    if start < len(rows) and _is_header(rows, start, name, hints):
        start += 1
    above, body = rows[:start], rows[start:]
    width = max(map(_end, body), default=0)  # Spreadsheets pad rows with empty cells.
    for row in body:
        if len(row.cells) < width:
            other = next(other for other in body if len(other.cells) >= width)
            raise InputError(
                f"{name}: line {row.line} has {counted(len(row.cells), 'value')}, and line "
                f"{other.line} has {width}. Give every row the same number"
                + (", or use --decimal=, if commas mark decimals." if width == 2 else ".")
            )

    skipped = [f"line {row.line} ({_preview(row)})" for row in above]
    headers = [row for row in above if not all(map(_UNIT.fullmatch, row.cells))]
    names = headers[-1].cells[:width] if headers else []
    names = names if len(names) == width and all(names[1:]) else []
    target = (
        None if hints.target is None or not body else find_column(hints.target, names, width, name)
    )
    columns = []
    for column in range(width):
        if column == target:
            continue
        if not any(numbers.is_data(row.cells[column]) for row in body):
            skipped.append(f"column {column + 1} (no numbers)")
        elif column == 0 and _starts_with_index(names, width):
            skipped.append("column 1 (an index)")
        else:
            columns.append(column)
    if not columns:
        raise InputError(f"{name} holds no numbers. Give it a line of numbers for each row.")
    parse = numbers.parse_with_gaps if hints.gaps else numbers.parse
    own = [names[column] for column in columns] if names else None
    if target is None:
        return Table(parse(body, columns, name, separator, hints.decimal), skipped, own)
    labels = [row.cells[target] for row in body]
    source = f"column {target + 1}" + (f" ({names[target][:30]!r})" if names else "")
    if all(labels) and not any(map(numbers.is_data, labels)):
        return Table(
            parse(body, columns, name, separator, hints.decimal), skipped, own, labels, source
        )
    values = parse(body, [*columns, target], name, separator, hints.decimal)
    return Table(values[:, :-1], skipped, own, values[:, -1], source)


def find_column(wanted: str, names: list[str], width: int, name: str) -> int:
    """Return the index of the column with this name or this number from 1; for "", the last."""
    if not wanted:
        return width - 1
    if names.count(wanted) == 1:
        return names.index(wanted)
    if wanted.isascii() and wanted.isdigit() and len(wanted) < 10 and 0 < int(wanted) <= width:
        return int(wanted) - 1
    known = f", or one of {listed(map(repr, names))}" if names else ""
    raise InputError(
        f"{name} has no one column {wanted!r}. Give a number from 1 to {width}{known}."
    )


def _holds_data(row: Row) -> bool:
    cells = [cell for cell in row.cells if cell]
    return any(map(numbers.is_number, cells)) or all(map(numbers.is_data, cells))


def _is_header(rows: list[Row], start: int, name: str, hints: Hints) -> bool:
    """Say whether the first row that holds a number names the columns."""
    row, below = rows[start], rows[start + 1 :]
    cells = row.cells[: _end(row)]
    named = start > 0 and _end(rows[start - 1]) >= len(cells)  # A title has fewer cells.
    if hints.header is not None:
        return hints.header and not named
    if not below:
        return False
    # pandas leaves the corner above its index empty.
    index = [other.cells[0] for other in below]
    if not cells[0] and all(index + cells[1:]) and (_counts_up(cells[1:]) or _counts_up(index)):
        return True
    if named:
        return False
    if hints.length is not None:
        return len(cells) > 1 and _counts_up(cells) and len(below) + 1 != hints.length
    labelled = len(cells) > 1 and not any(numbers.is_data(other.cells[0]) for other in rows[start:])
    # A label column may follow pandas' 0, 1, 2, ... with a number of its own.
    numbered = len(cells) > 1 and _counts_up(cells[:-1] if len(cells) > 3 else cells)
    if numbered or (labelled and cells[0]):
        raise InputError(
            f"{name}, line {row.line} ({_preview(row)}) may be column names or data. "
            "Say which with --header or --no-header."
        )
    return False


def _starts_with_index(names: list[str], width: int) -> bool:
    return len(names) == width > 1 and names[0] in ("", "Unnamed: 0") and all(names[1:])


def _counts_up(cells: list[str]) -> bool:
    return cells == [str(number) for number in range(len(cells))]


def _end(row: Row) -> int:
    """Return a row's length without its trailing empty cells."""
    end = len(row.cells)
    while not row.cells[end - 1]:
        end -= 1
    return end


def _preview(row: Row) -> str:
    text = ",".join(row.cells[: _end(row)])
    return repr(text if len(text) <= 30 else text[:27] + "...")
