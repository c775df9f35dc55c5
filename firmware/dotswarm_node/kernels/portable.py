"""The kernels in plain Python: the definition that faster ones must match, and their fallback."""

import struct
from array import array

from dotswarm_protocol.frames import seal as seal

NAME = "portable"


def multiply(
    entries: memoryview,
    vectors: "array[int]",
    out: memoryview,
    sums: "array[int]",
    entries_at: int,
    vector_at: int,
    out_at: int,
    rows: int,
    columns: int,
    width: int,
    batch: int,
) -> None:
    """Write the product of each row and the first vector, then the next, as little-endian int32.

    An entry is `width` bytes. One byte holds its value plus 128, which suits viper's unsigned
    loads; two are signed, which Xtensa's MAC16 needs. The vectors' entries fit 16 bits.
    `vector_at` counts entries, and the other offsets bytes. `sums` has the sum of each vector,
    with which a kernel can take the bias off once a row.
    """
    for first in range(vector_at, vector_at + batch * columns, columns):
        at = entries_at
        for _ in range(rows):
            total = 0
            for column in range(first, first + columns):
                if width == 1:
                    entry = entries[at] - 0x80
                else:
                    entry = ((entries[at] | entries[at + 1] << 8) ^ 0x8000) - 0x8000
                total += entry * vectors[column]
                at += width
            struct.pack_into("<i", out, out_at, total)
            out_at += 4


def widen(vectors: "array[int]", first: int, data: memoryview, count: int) -> None:
    """Copy `count` little-endian int16 values into `vectors`, from entry `first`."""
    for i in range(count):
        vectors[first + i] = ((data[2 * i] | data[2 * i + 1] << 8) ^ 0x8000) - 0x8000
