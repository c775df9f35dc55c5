"""Products of sparse rows. A board numbers the columns that its rows use from 0, in order.

A shard holds the header; where each row starts among the entries and where the last ends, u32; each
entry's column, u16; each entry's value; and then room for the vector. Values and the vector's u16
entries are unsigned: each is stored plus 128, or plus 32,768 if it has 16 bits.
"""

import struct

from .kinds import define

# Carries one part of the vector. The tail has its entries, from the board's column `first` on.
ENTRIES = define(37, job="u32", shard="u32", part="u16", first="u16")
# Asks for the products of sparse rows. The tail has spans, as in RUN.
RUN_SPARSE = define(38, job="u32", shard="u32", parts="u16", frame_rows="u16")

HEADER = "<IIHH"  # rows, entries, columns, bytes of a value
HEADER_BYTES = struct.calcsize(HEADER)
MAX_COLUMNS = 65535
MAX_PARTS = 1024  # Enough for MAX_COLUMNS, in the smallest frames.
# NO_VECTOR's detail has the first missing part, then a bit for each of this many from there on.
REPORTED_PARTS = 16
ENTRY_COST = 5  # The time of one entry, in multiply-accumulates of the dense viper kernel.


def offsets(rows: int, entries: int, columns: int, width: int) -> "tuple[int, int, int, int]":
    """Return the offsets of the columns, of the values, of the vector, and of the end."""
    columns_at = HEADER_BYTES + 4 * (rows + 1)
    values_at = columns_at + 2 * entries
    vector_at = values_at + width * entries + 1 & ~1
    return columns_at, values_at, vector_at, vector_at + 2 * columns + 3 & ~3
