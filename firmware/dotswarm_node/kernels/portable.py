"""The kernels that every board has, in plain Python. Faster versions must give the same bits."""

import struct
from array import array

from dotswarm_protocol.frames import is_intact as is_intact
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
    """Multiply rows by `batch` vectors, and write little-endian int32, a vector after another.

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


def pack(frame: memoryview, at: int, count: int) -> int:
    """Narrow `count` int32 values in place to the bits that the largest needs, 8 at least.

    The values start at `at`, lowest bit first, and their width goes in the byte before. Return
    where they now end. The rest of the bytes that the int32 values took may be overwritten.
    """
    values, bits = struct.unpack_from(f"<{count}i", frame, at), 8
    while not -(1 << bits - 1) <= min(values) <= max(values) < 1 << bits - 1:
        bits += 1
    frame[at - 1], waiting, held = bits, 0, 0
    for value in values:
        waiting, held = waiting | (value & (1 << bits) - 1) << held, held + bits
        while held >= 8:
            frame[at], at, waiting, held = waiting & 0xFF, at + 1, waiting >> 8, held - 8
    if held:
        frame[at] = waiting
    return at + (held > 0)


def widen(vectors: "array[int]", first: int, data: memoryview, count: int, width: int) -> None:
    """Copy `count` signed little-endian values of `width` bytes into `vectors`, from `first` on."""
    for i in range(count):
        top = (data[width * i + width - 1] ^ 0x80) - 0x80
        vectors[first + i] = top if width == 1 else top << 8 | data[2 * i]


def add_up(
    vectors: "array[int] | memoryview", sums: "array[int]", columns: int, batch: int
) -> None:
    """Write the sum of each of the first `batch` vectors, which `multiply` needs."""
    for i in range(batch):
        sums[i] = sum(memoryview(vectors)[i * columns : (i + 1) * columns])
