"""Splits text into rows of cells, and holds them in little more memory than the text takes."""

import csv
import io
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._numeric.arrays import Array, Ints, Mask

from .kinds import BETWEEN_CELLS, kinds_of
from .notes import name_lines, preview
from .text import PIECE_CHARS, pieces

_LINE_GROWTH = 75  # A line's cells are all strings at once, so this many bytes for each of its own.
_BLANK = re.compile(r"^ +$", re.MULTILINE)
_WHITE_SPACE = re.compile(r"[ \t]+")


@dataclass(frozen=True)
class _Block:
    """Some consecutive rows."""

    first: int  # The index of the first row.
    lines: Sequence[int]  # The line on which each row starts.
    cells: str  # Joined by BETWEEN_CELLS.
    kinds: Array  # Of each cell.


class Grid:
    """A text's rows of cells, split by CSV's rules. A blank line is a row without cells.

    A selection of rows is a mask. The separator " " stands for any run of white space.
    """

    def __init__(self, text: str, separator: str, name: str) -> None:
        self.name, self.separator = name, separator
        self.is_unended = not text.endswith("\n")  # Its last line has no line end.
        self._blocks: list[_Block] = []
        self._split: tuple[_Block | None, list[str], Ints] = None, [], np.zeros(0, np.int64)
        # For each row: its cells, those up to the last that is not empty, the flags of all its
        # cells, and those of its first.
        most, count = text.count("\n") + self.is_unended, 0
        self.lengths, self.ends, self.holds, self.firsts = np.zeros((4, most), np.uint8)
        for rows, lines in self._read(text):
            cells = BETWEEN_CELLS.join(map(str.strip, chain.from_iterable(rows)))
            lengths = np.fromiter(map(len, rows), np.int64)
            rows.clear()
            kinds = kinds_of(cells)[: lengths.sum()]
            if len(kinds) and (kinds == kinds[0]).all():  # One will do for all.
                kinds = np.broadcast_to(kinds[0], len(kinds))
            self._blocks.append(_Block(count, lines, cells, kinds))
            self._summarize(self._blocks[-1], lengths)
            count += len(lengths)
        self.lengths, self.ends = self.lengths[:count], self.ends[:count]
        self.holds, self.firsts = self.holds[:count], self.firsts[:count]

    def line(self, row: int) -> int:
        """Return the number of a row's line, from 1."""
        block = self._block_of(row)
        return block.lines[row - block.first]

    def lines(self, rows: Mask) -> Array:
        """Return the numbers of some rows' lines."""
        parts = [np.array(b.lines, np.int32)[rows[self._span(b)]] for b in self._blocks]
        return np.concatenate(parts)

    def row(self, row: int) -> list[str]:
        """Return a row's cells."""
        block = self._block_of(row)
        if self._split[0] is not block:
            self._split = block, block.cells.split(BETWEEN_CELLS), self._starts(block)
        _, cells, starts = self._split
        start = int(starts[row - block.first])
        return cells[start : start + int(self.lengths[row])]

    def describe(self, rows: Mask | int, reason: str = "") -> str:
        """Name one row or several for a message, quote the first, and add any reason."""
        some = list(islice(indices(rows), 4)) if isinstance(rows, np.ndarray) else [rows]
        count = int(np.count_nonzero(rows)) if isinstance(rows, np.ndarray) else 1
        text = ",".join(self.row(some[0])[: min(int(self.ends[some[0]]), 31)])
        about = ", ".join(filter(None, [preview(text) if text else "empty", reason]))
        return f"{name_lines([self.line(row) for row in some], count)} ({about})"

    def kinds(self, rows: Mask, width: int) -> Array:
        """Return the kinds of the first `width` cells of some rows, as a matrix."""
        shape = int(np.count_nonzero(rows)), width
        parts = (block.kinds[places] for block, places in self._places(rows, np.arange(width)))
        extremes = {int(kind) for part in parts for kind in (part.min(), part.max())}
        if len(extremes) == 1:
            return np.broadcast_to(np.uint16(extremes.pop()), shape)
        kinds, at = np.empty(shape, np.uint16), 0
        for block, places in self._places(rows, np.arange(width)):
            kinds[at : at + len(places)] = block.kinds[places]
            at += len(places)
        return kinds

    def cells(self, rows: Mask, columns: Sequence[int] | Ints) -> Iterator[tuple[list[str], Array]]:
        """Yield some rows' cells in parts: a flat list, and a matrix of their kinds."""
        for block, places in self._places(rows, np.asarray(columns, np.int64)):
            cells = block.cells.split(BETWEEN_CELLS)
            yield list(map(cells.__getitem__, places.ravel().tolist())), block.kinds[places]

    def texts(self, rows: Mask, *columns: int) -> Iterator[str]:
        """Yield the cells of some columns, row by row."""
        return chain.from_iterable(cells for cells, _ in self.cells(rows, columns))

    def _summarize(self, block: _Block, lengths: Ints) -> None:
        wide = np.promote_types(self.lengths.dtype, np.min_scalar_type(lengths.max()))
        self.lengths, self.ends = (
            one.astype(wide, copy=False) for one in (self.lengths, self.ends)
        )
        self.lengths[self._span(block)] = lengths
        if len(rows := np.flatnonzero(lengths)):
            kinds, starts = block.kinds, self._starts(block)[rows]
            places = np.arange(1, len(kinds) + 1, dtype=np.int32) * (kinds != 0)
            rows += block.first
            self.ends[rows] = np.maximum(np.maximum.reduceat(places, starts) - starts, 0)
            self.holds[rows] = np.bitwise_or.reduceat(kinds, starts) & 0xFF
            self.firsts[rows] = kinds[starts] & 0xFF

    def _places(self, rows: Mask, columns: Ints) -> Iterator[tuple[_Block, Ints]]:
        for block in self._blocks:
            if (own := rows[self._span(block)]).any():
                yield block, self._starts(block)[own, None] + columns

    def _starts(self, block: _Block) -> Ints:
        lengths = self.lengths[self._span(block)].astype(np.int64)
        return np.cumsum(lengths) - lengths

    def _span(self, block: _Block) -> slice:
        return slice(block.first, block.first + len(block.lines))

    def _block_of(self, row: int) -> _Block:
        return self._blocks[bisect_right(self._blocks, row, key=lambda block: block.first) - 1]

    def _read(self, text: str) -> Iterator[tuple[list[list[str]], Sequence[int]]]:
        """Yield the rows a few at a time, with their lines' numbers."""
        source = chain.from_iterable(io.StringIO(self._tidy(piece)) for piece in pieces(text))
        reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True)
        at_a_time = max(1, PIECE_CHARS * text.count("\n") // max(1, len(text)))
        line, last = 1, 1
        try:
            while rows := list(islice(reader, at_a_time)):
                lines: Sequence[int] = range(line, line + len(rows))
                if lines[-1] != reader.line_num:  # A quoted cell has line ends in it.
                    spans = [1 + "".join(row).count("\n") for row in rows[:-1]]
                    lines = np.cumsum([line, *spans]).tolist()
                line, last = reader.line_num + 1, lines[-1]
                yield rows, lines
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {reader.line_num}: {error}. Check its quotes and separators."
            ) from None
        if last < reader.line_num and text.count('"') % 2:
            raise InputError(f"{self.name}, line {last} opens a quote that never ends. Close it.")

    def _tidy(self, piece: str) -> str:
        check_memory(_LINE_GROWTH * len(piece), f"A line of {self.name}", "save it as a column")
        if self.separator != " ":
            return _BLANK.sub("", piece) if " \n" in piece or piece.endswith(" ") else piece
        return _WHITE_SPACE.sub(" ", piece).replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def indices(rows: Mask, start: int = 0) -> Iterator[int]:
    """Yield the indices of the selected rows from `start`, without an array of them all."""
    for at in range(start, len(rows), PIECE_CHARS):
        yield from (at + np.flatnonzero(rows[at : at + PIECE_CHARS])).tolist()


def last_index(rows: Mask) -> int:
    """Return the index of the last selected row."""
    return len(rows) - 1 - int(rows[::-1].argmax())
