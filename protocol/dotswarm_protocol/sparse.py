"""Products of sparse rows. A board numbers the columns that its rows use from 0, in order.

A shard holds the header; where each row starts among the entries and where the last ends, u32; each
entry's column, u16; each entry's value; and then room for the vector. Values and the vector's u16
entries are unsigned, and stand for themselves less half their range.
"""

import struct

from .messages import FIELDS

ENTRIES = 37
RUN_SPARSE = 38

FIELDS[ENTRIES] = "<IIHH"  # job, shard, part, first column; tail: the vector's entries
FIELDS[RUN_SPARSE] = "<IIHH"  # job, shard, parts, rows a frame; tail: spans, as in RUN

HEADER = "<IIHH"  # rows, entries, columns, bytes of a value
HEADER_BYTES = struct.calcsize(HEADER)
MAX_COLUMNS = 65535
MAX_PARTS = 1024  # Enough for them all, in the smallest frames.
REPORTED_PARTS = 16  # NO_VECTOR's detail is the first missing part, then a bit for so many.
ENTRY_COST = 5  # An entry takes about as long as so many multiply-accumulates of a dense row.


def places(rows: int, entries: int, columns: int, width: int) -> "tuple[int, int, int, int]":
    """Return the offsets of the columns, of the values, of the vector, and of the end."""
    columns_at = HEADER_BYTES + 4 * (rows + 1)
    values_at = columns_at + 2 * entries
    vector_at = values_at + width * entries + 1 & ~1
    return columns_at, values_at, vector_at, vector_at + 2 * columns + 3 & ~3
