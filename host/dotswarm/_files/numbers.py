"""Parses cells of text as numbers, with either decimal mark and any thousands separators."""

import re
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._numeric.arrays import Array, Ints, Mask

from . import kinds as k
from .grid import Grid, indices
from .hints import Hints
from .notes import Notes, preview

_GROUPING = {".": re.compile(rf"{k.SPACES}|,"), ",": re.compile(rf"{k.SPACES}|\.")}


class Cells:
    """Some rows and columns of a grid, which are to be read as numbers.

    `kinds` has a row for each of those rows, and a column for each of the grid's.
    """

    def __init__(
        self, grid: Grid, rows: Mask, columns: Sequence[int] | Ints, kinds: Array, hints: Hints
    ) -> None:
        self._grid, self._rows, self._hints = grid, rows, hints
        self._columns = np.asarray(columns, np.int64)
        is_all = np.array_equal(self._columns, np.arange(kinds.shape[1]))
        self._kinds = kinds if is_all else kinds[:, self._columns]
        self._flags = int(np.bitwise_or.reduce(self._kinds, axis=None))
        self.units: dict[int, str] = {}  # By column of the grid.
        self._gap_marks: dict[str, None] = {}
        self._gaps = 0
        self.rounded: list[int] = []  # The grid's columns whose integers lost digits.

    def parse(self, notes: Notes) -> Array:
        """Return int64 if all the cells are integers and there can be no gaps, or else float64."""
        self._check_cells()
        mark = self._decimal_mark()
        fraction = k.EXPONENT | (k.POINT if mark == "." else k.COMMA)
        try:
            is_whole = not (self._hints.gaps or self._flags & fraction)
            values = self._convert(mark, np.int64 if is_whole else np.float64)
        except (OverflowError, ValueError):  # An integer is too long for int64.
            values = self._convert(mark, np.float64)
        self._remark(notes)
        return values

    def _check_cells(self) -> None:
        if np.bitwise_and.reduce(self._kinds, axis=None) & k.NUMBER:
            return
        is_bad = self._kinds & (k.NUMBER | k.TRUTH) == 0
        if self._hints.gaps:
            is_bad &= (self._kinds != 0) & (self._kinds & (k.MISSING | k.WORD) == 0)
        if is_bad.any():
            where, cell = self._first(is_bad)
            found = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
            raise InputError(f"{where}: {found}. Put a number there, or remove the line.")

    def _decimal_mark(self) -> str:
        """Settle on one decimal mark for all the cells."""
        needs = {".": k.NEEDS_POINT, ",": k.NEEDS_COMMA}
        firsts = {
            mark: int((self._kinds & flag != 0).argmax())
            for mark, flag in needs.items()
            if self._flags & flag
        }
        mark = self._hints.decimal or min(firsts, key=firsts.__getitem__, default=None)
        if mark is None:
            # Where semicolons separate, a point often groups thousands.
            doubtful = k.COMMA | (k.POINT if self._grid.separator == ";" else 0)
            if self._flags & doubtful:
                where, cell = self._first(self._kinds & doubtful != 0)
                raise self._hints.decimal_doubt(
                    f"{where}: {cell!r} may have decimals or thousands."
                )
            return "."
        if others := firsts.keys() - {mark}:
            where, cell = self._first(self._kinds & needs[others.pop()] != 0)
            raise InputError(
                f"{where}: {cell!r} does not use the file's decimal mark, {mark!r}. "
                "Use one mark throughout."
            )
        return mark

    def _convert(self, mark: str, dtype: type[np.generic]) -> Array:
        values, at = np.empty(self._kinds.size, dtype), 0
        special = k.DRESSED | k.COMMA | (k.POINT if mark == "," else 0)
        for cells, kinds in self._grid.cells(self._rows, self._columns):
            for n, kind in _where(kinds, lambda kinds: kinds & (k.NUMBER | special) != k.NUMBER):
                cells[n] = self._plain(cells[n], kind, mark, at + n)
            values[at : at + len(cells)] = np.array(cells, dtype)
            if dtype is np.float64:
                for n, _ in _where(kinds, lambda kinds: kinds & k.LONG != 0):
                    column = int(self._columns[n % len(self._columns)])
                    if column not in self.rounded and _is_rounded(cells[n]):
                        self.rounded.append(column)
            at += len(cells)
        return values.reshape(self._kinds.shape)

    def _plain(self, cell: str, kind: int, mark: str, index: int) -> str:
        """Spell a cell as Python reads numbers. `index` counts the cells row by row."""
        if kind & k.TRUTH:
            return k.TRUTHS[cell.lower()]
        if not kind & k.NUMBER:
            if cell.lower().lstrip("+-") in ("inf", "infinity"):
                return cell
            self._gaps += 1
            if len(self._gap_marks) < 4:
                self._gap_marks[preview(cell) if cell else "empty"] = None
            return "nan"
        if kind & k.DRESSED and (parts := k.DRESSING.fullmatch(cell)):
            if unit := parts["currency"] or parts["unit"]:
                column = int(self._columns[index % len(self._columns)])
                if self.units.setdefault(column, unit) != unit:
                    raise InputError(
                        f"{self._at(index)[0]}: {cell!r} is not in {self.units[column]}, as the "
                        "numbers above it are. Use one unit in a column."
                    )
            signs = parts["bracket"], parts["inner"], parts["trailing"], parts["sign"]
            is_negative = any(sign not in (None, "+") for sign in signs)
            digits = parts["digits"].removesuffix(",").replace("\u2212", "-")
            cell = ("-" if is_negative else "") + digits
        return _GROUPING[mark].sub("", cell).replace(mark, ".")

    def _remark(self, notes: Notes) -> None:
        if self._gaps:
            marks = listed(self._gap_marks)
            notes.remarks.append(f"found {counted(self._gaps, 'missing value')} ({marks})")
        if self._flags & k.TRUTH:
            notes.remarks.append("true, yes and on count as 1, and their opposites as 0")
        if self.units:
            units = listed(dict.fromkeys(self.units.values()))
            notes.remarks.append(f"numbers are taken as they are written, without {units}")

    def _first(self, mask: Mask) -> tuple[str, str]:
        return self._at(int(mask.argmax()))

    def _at(self, index: int) -> tuple[str, str]:
        """Return the place of a cell, for a message, and its text."""
        number, offset = divmod(index, len(self._columns))
        row, column = next(islice(indices(self._rows), number, None)), int(self._columns[offset])
        where = f"{self._grid.name}, line {self._grid.line(row)}, column {column + 1}"
        return where, self._grid.row(row)[column]


def _where(kinds: Array, test: Callable[[Array], Mask]) -> list[tuple[int, int]]:
    """Return the flat index and the kind of each cell whose kind passes a test."""
    places = np.flatnonzero(test(kinds))
    return list(zip(places.tolist(), kinds.ravel()[places].tolist(), strict=True))


def _is_rounded(integer: str) -> bool:
    return len(integer) > 300 or int(integer) != float(integer)
