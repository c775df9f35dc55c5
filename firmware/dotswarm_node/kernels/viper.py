"""The kernels in viper, which mpy-cross turns into the board's machine code.

Viper loads are unsigned, so `multiply` works on biased entries and starts each sum at minus
the bias times the vector's sum. A sum may wrap on its way; its low 32 bits are still right, on
the 64-bit unix port too. Viper cannot parse `-> None`, so `-> object` stands for it.
"""

from array import array

import micropython

NAME = "viper"


# Only the first two arguments live in registers, so they are the pointers, and advance.
# One expression with constant indexes takes a third of the instructions of a plain loop.
@micropython.viper
def multiply(
    a: ptr8,
    w: ptr32,
    out: ptr8,
    sums: ptr32,
    entries_at: int,
    vector_at: int,
    out_at: int,
    rows: int,
    columns: int,
    width: int,
    batch: int,
) -> object:
    """Multiply rows by vectors, as `portable.multiply` does."""
    first = int(a) + entries_at
    out = ptr8(int(out) + out_at)
    vector = int(w) + 4 * (vector_at - columns)
    left = start = 0
    for _ in range(batch * rows):
        if not left:
            a = ptr8(first)
            left = rows
            vector += 4 * columns
            start = 0 - (sums[0] << (8 * width - 1))
            sums = ptr32(int(sums) + 4)
        w = ptr32(vector)
        total = start
        end = vector + 4 * (columns & -16)
        # fmt: off
        if width == 1:
            while int(w) != end:
                total += (
                    a[0] * w[0] + a[1] * w[1] + a[2] * w[2] + a[3] * w[3]
                    + a[4] * w[4] + a[5] * w[5] + a[6] * w[6] + a[7] * w[7]
                    + a[8] * w[8] + a[9] * w[9] + a[10] * w[10] + a[11] * w[11]
                    + a[12] * w[12] + a[13] * w[13] + a[14] * w[14] + a[15] * w[15]
                )
                a = ptr8(int(a) + 16)
                w = ptr32(int(w) + 64)
        else:
            while int(w) != end:
                total += (
                    (ptr16(a)[0] ^ 0x8000) * w[0] + (ptr16(a)[1] ^ 0x8000) * w[1]
                    + (ptr16(a)[2] ^ 0x8000) * w[2] + (ptr16(a)[3] ^ 0x8000) * w[3]
                    + (ptr16(a)[4] ^ 0x8000) * w[4] + (ptr16(a)[5] ^ 0x8000) * w[5]
                    + (ptr16(a)[6] ^ 0x8000) * w[6] + (ptr16(a)[7] ^ 0x8000) * w[7]
                    + (ptr16(a)[8] ^ 0x8000) * w[8] + (ptr16(a)[9] ^ 0x8000) * w[9]
                    + (ptr16(a)[10] ^ 0x8000) * w[10] + (ptr16(a)[11] ^ 0x8000) * w[11]
                    + (ptr16(a)[12] ^ 0x8000) * w[12] + (ptr16(a)[13] ^ 0x8000) * w[13]
                    + (ptr16(a)[14] ^ 0x8000) * w[14] + (ptr16(a)[15] ^ 0x8000) * w[15]
                )
                a = ptr8(int(a) + 32)
                w = ptr32(int(w) + 64)
        if columns & 15:
            end = vector + 4 * (columns & -4)
            if width == 1:
                while int(w) != end:
                    total += a[0] * w[0] + a[1] * w[1] + a[2] * w[2] + a[3] * w[3]
                    a = ptr8(int(a) + 4)
                    w = ptr32(int(w) + 16)
            else:
                while int(w) != end:
                    total += (
                        (ptr16(a)[0] ^ 0x8000) * w[0] + (ptr16(a)[1] ^ 0x8000) * w[1]
                        + (ptr16(a)[2] ^ 0x8000) * w[2] + (ptr16(a)[3] ^ 0x8000) * w[3]
                    )
                    a = ptr8(int(a) + 8)
                    w = ptr32(int(w) + 16)
            end = vector + 4 * columns
            if width == 1:
                while int(w) != end:
                    total += a[0] * w[0]
                    a = ptr8(int(a) + 1)
                    w = ptr32(int(w) + 4)
            else:
                while int(w) != end:
                    total += (ptr16(a)[0] ^ 0x8000) * w[0]
                    a = ptr8(int(a) + 2)
                    w = ptr32(int(w) + 4)
        # fmt: on
        # Byte by byte: a frame's values are not aligned, and Xtensa faults on that.
        out[0] = total
        out[1] = total >> 8
        out[2] = total >> 16
        out[3] = total >> 24
        out = ptr8(int(out) + 4)
        left -= 1
    return None


@micropython.viper
def pack(frame: ptr8, at: int, count: int) -> int:
    """Narrow int32 values in place, as `portable.pack` does."""
    first = int(frame) + at
    changes = 0  # Bit k is set if any value's bits k and k - 1 differ.
    bits = 32
    waiting = held = 0
    for turn in range(2):
        p = ptr8(first)
        for _ in range(count):
            value = p[0] | p[1] << 8 | p[2] << 16 | p[3] << 24
            p = ptr8(int(p) + 4)
            changes |= value ^ value << 1
            if turn:
                frame[at] = waiting | value << held
                value >>= 8 - held
                held += bits - 8
                at += 1
                while held >= 8:
                    frame[at] = value
                    value >>= 8
                    held -= 8
                    at += 1
                waiting = value & (1 << held) - 1
        while bits > 8 and not changes >> bits - 1 & 1:
            bits -= 1
    ptr8(first - 1)[0] = bits
    if held:
        frame[at] = waiting
        at += 1
    return at


@micropython.viper
def widen(vectors: ptr32, first: int, data: ptr8, count: int) -> object:
    """Copy int16 values into the vectors, as `portable.widen` does."""
    for i in range(count):
        vectors[first + i] = ((data[2 * i] | data[2 * i + 1] << 8) ^ 0x8000) - 0x8000
    return None


def _crc_table() -> "array[int]":
    table = array("I", range(256))
    for byte in range(256):
        crc = byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xEDB88320 if crc & 1 else 0)
        table[byte] = crc
    return table


_CRC_TABLE = _crc_table()


# binascii.crc32 would allocate twice a frame: a slice going in, and a large integer coming out.
@micropython.viper
def _seal(frame: ptr8, table: ptr32, end: int) -> object:
    crc = -1
    for i in range(end):
        crc = table[(crc ^ frame[i]) & 0xFF] ^ ((crc >> 8) & 0xFFFFFF)
    for i in range(4):
        frame[end + i] = (crc >> 8 * i) ^ 0xFF
    return None


def seal(frame: memoryview, end: int) -> int:
    """Append a frame's checksum, as `frames.seal` does, but without allocating."""
    _seal(frame, _CRC_TABLE, end)
    return end + 4
