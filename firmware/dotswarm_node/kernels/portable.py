"""The kernels in plain Python: the definition that faster ones must match, and their fallback."""

import struct
from array import array

from dotswarm_protocol.frames import seal as seal

NAME = "portable"


def multiply(
    entries: memoryview,
    vectors: "array[int]",
    out: memoryview,
    entries_at: int,
    vector_at: int,
    out_at: int,
    rows: int,
    columns: int,
    width: int,
    vector_sum: int,
) -> None:
    """Write the product of each row and one vector to `out`, as little-endian int32.

    An entry is `width` bytes, unsigned, and stands for its value less half its range.
    `vector_at` counts entries, and the other offsets bytes. `vector_sum` is the sum of the
    vector, with which a kernel can take the bias off once a row.
    """
    for row in range(rows):
        total = 0
        for column in range(vector_at, vector_at + columns):
            if width == 1:
                entry = entries[entries_at] - 0x80
            else:
                entry = (entries[entries_at] | entries[entries_at + 1] << 8) - 0x8000
            total += entry * vectors[column]
            entries_at += width
        struct.pack_into("<i", out, out_at + 4 * row, total)


def widen(vectors: "array[int]", first: int, data: memoryview, count: int) -> None:
    """Copy `count` little-endian int16 values into `vectors`, from entry `first`."""
    for i in range(count):
        vectors[first + i] = ((data[2 * i] | data[2 * i + 1] << 8) ^ 0x8000) - 0x8000
