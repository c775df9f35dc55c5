"""Reads a table's columns as numbers, and sets its labels and targets apart."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dotswarm._common.wording import counted
from dotswarm._numeric.arrays import Array, Ints

from .grid import last_index
from .headers import INDEX_NAMES, counts_up, no_numbers
from .hints import Hints
from .kinds import MISSING, NUMBER, TEXT, TIME, TRUTH, WORD
from .names import find_column, fold
from .notes import Notes, preview
from .sheets import Sheet, numeric_columns


@dataclass(frozen=True)
class Table:
    """The numbers read from a file, with any names and targets."""

    values: Any  # An array, or a sparse matrix.
    names: list[str] | None = None  # The columns' names.
    targets: Any = None  # Numbers or texts.
    target: str = ""  # Where the targets came from, for messages.
    target_name: str | None = None
    # The columns that could name the rows, by their own names. Only read on request.
    labels: dict[str, list[str]] = field(default_factory=dict)
    first_index: int | None = None  # Where the format numbers its columns, the first one's number.
    rounded: list[str] = field(default_factory=list)  # The columns whose integers lost digits.
    units: dict[int, str] = field(default_factory=dict)  # As written beside a column's numbers.


def read_table(sheet: Sheet, hints: Hints, notes: Notes, with_labels: bool = False) -> Table:
    """Parse a sheet's columns of numbers. `with_labels` also returns those that name its rows."""
    target = None
    if hints.target is not None:
        target = _find_target(sheet, hints, notes)
    key = _key_column(sheet, hints)
    columns, others = value_columns(sheet, hints, notes, [target, key])
    if not len(columns) and (target is None or hints.length is None):
        raise no_numbers(notes.file)
    names = [sheet.names[column] for column in columns] if sheet.names else None
    labels = {
        sheet.names[column] if sheet.names else str(column): list(sheet.texts(column))
        for column in ([key] if key is not None else others[:4] if with_labels else [])
    }
    targets: Any = None if target is None else _text_targets(sheet, target)
    has_numeric_target = target is not None and targets is None
    cells = sheet.cells(np.append(columns, [target]) if has_numeric_target else columns, hints)
    values = cells.parse(notes)
    rounded = [sheet.describe(column) for column in cells.rounded]
    notes.remarks += [
        f"the integers in {one} are rounded to a float's 16 digits" for one in rounded
    ]
    _remark_on_sums(values, sheet, notes)
    if has_numeric_target:
        values, targets = values[:, :-1], values[:, -1]
    return Table(
        values,
        names,
        targets,
        "" if target is None else sheet.describe(target),
        sheet.names[target] if sheet.names and target is not None else None,
        labels,
        rounded=rounded,
        units={
            int(np.searchsorted(columns, n)): unit for n, unit in cells.units.items() if n != target
        },
    )


def value_columns(
    sheet: Sheet, hints: Hints, notes: Notes, taken: list[int | None]
) -> tuple[Ints, list[int]]:
    """Return the columns of values, and those of labels, times or an index, which are noted.

    The columns that are `taken` are in neither.
    """
    flags = np.bitwise_or.reduce(sheet.kinds, axis=0)
    is_value = numeric_columns(sheet.kinds)
    if hints.gaps:  # A sensor that never answered keeps its column.
        is_value |= flags & (TEXT | TIME) == 0
        for n in range(int((flags != 0).argmax())):  # Unless it has a name, it is a margin.
            is_value[n] = bool(sheet.names and sheet.names[n])
    else:
        is_value |= flags & (TEXT | TIME | WORD | MISSING) == MISSING
    has_index = sheet.width > 1 and bool(sheet.names) and sheet.names[0] in INDEX_NAMES
    is_value[0] &= not has_index
    is_left = ~is_value
    for column in taken:
        if column is not None:
            is_value[column] = is_left[column] = False
    for column in np.flatnonzero(is_left).tolist():
        if flags[column] & NUMBER and not (has_index and column == 0):
            numbers = np.count_nonzero(sheet.kinds[:, column] & NUMBER)
            reason = f"text, but for {counted(int(numbers), 'number')}"
        else:
            reasons = {TEXT | WORD: "text", TIME: "times", NUMBER: "an index"}
            reason = next((word for flag, word in reasons.items() if flags[column] & flag), "empty")
            if sheet.kinds[0, column] == TEXT:  # It has digits, so the user should see it.
                reason = f"text such as {preview(next(sheet.texts(column)))}"
        notes.skipped.append(sheet.describe(column, reason))
    return np.flatnonzero(is_value), np.flatnonzero(is_left & (flags != 0)).tolist()


def _find_target(sheet: Sheet, hints: Hints, notes: Notes) -> int:
    """Return the column that the hints name, or else the last that is neither empty nor ids."""
    is_named = hints.target_name and fold(hints.target_name) in map(fold, sheet.names)
    if wanted := hints.target_name if is_named else hints.target:
        return find_column(wanted, sheet.names, sheet.width, notes.file)
    filled: list[int] = np.flatnonzero(sheet.kinds.any(axis=0)).tolist()
    others = [n for n in filled if not (sheet.names and fold(sheet.names[n]) in hints.keys)]
    return (others or filled)[-1]


def _key_column(sheet: Sheet, hints: Hints) -> int | None:
    """Return the column that has the expected names of the rows, even if they look like numbers."""
    if hints.labels and sheet.width > 1 and len(sheet.kinds) == len(hints.labels):
        expected = set(map(fold, hints.labels))
        is_numbered = counts_up(hints.labels) or counts_up(hints.labels, 1)
        is_value = numeric_columns(sheet.kinds)
        for column in range(min(sheet.width, 4)):
            # Weights such as 2, 1, 3 are no names, unless a header tells so by naming them.
            if is_numbered and is_value[column] and not sheet.names:
                continue
            if set(map(fold, sheet.texts(column))) == expected:
                return column
    return None


def _text_targets(sheet: Sheet, target: int) -> list[str] | None:
    """Return a column's cells if they are all labels."""
    kinds = sheet.kinds[:, target]
    is_text = kinds & (TEXT | TIME | TRUTH | WORD) != 0
    is_label = is_text | (kinds & NUMBER != 0)
    if not is_label.all() or np.count_nonzero(is_text) <= 3 * np.count_nonzero(~is_text):
        return None
    seen: dict[str, str] = {}  # Equal labels share their memory.
    return [seen.setdefault(label, label) for label in sheet.texts(target)]


def _remark_on_sums(values: Array, sheet: Sheet, notes: Notes) -> None:
    """Note a first or last row that adds up the others, and is still among the data."""
    if not (len(values) > 2 and values.size and (len(values) > 9 or values.shape[1] > 1)):
        return
    for row, own, others, side in (
        (last_index(sheet.rows), values[-1], values[:-1], "above"),
        (int(sheet.rows.argmax()), values[0], values[1:], "below"),
    ):
        with np.errstate(all="ignore"):
            sums = others.sum(axis=0, dtype=np.float64)
            is_sum = np.isclose(own, sums, 1e-6, 0).all()
        if is_sum and np.count_nonzero(values[:9]) > 2 * values.shape[1] and sums.all():
            notes.remarks.append(
                f"{sheet.grid.describe(row)} is the sum of the rows {side}, and counts as data. "
                "If it is a total, remove it"
            )
