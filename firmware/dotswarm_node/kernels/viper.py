"""The kernels in viper, which mpy-cross turns into the board's machine code.

Viper loads are unsigned, so `multiply` works on biased entries and starts each sum at minus
the bias times the vector's sum. A sum may wrap on its way; its low 32 bits are still right, on
the 64-bit unix port too. Viper cannot parse `-> None`, so `-> object` stands for it.
"""

from array import array
from binascii import crc32

import micropython

from dotswarm_protocol.frames import is_intact as is_intact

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
def pack(p: ptr8, value: int, count: int) -> int:
    """Narrow int32 values in place, as `portable.pack` does.

    `p` comes in as the frame and `value` as the values' offset. Both are then reused as the loops'
    variables, since only the first arguments live in registers.
    """
    at = value
    first = int(p) + at
    end = first + 4 * count
    changes = 0  # Bit k is set if any value's bits k and k - 1 differ.
    p = ptr8(first)
    while int(p) != end:
        value = ((p[3] << 8 | p[2]) << 8 | p[1]) << 8 | p[0]
        changes |= value << 1 ^ value
        p = ptr8(int(p) + 4)
    bits = 32
    while bits > 8 and not changes >> bits - 1 & 1:
        bits -= 1
    ptr8(first - 1)[0] = bits
    source = first
    written = 0  # In bits.
    while source != end:
        p = ptr8(source)
        value = ((p[3] << 8 | p[2]) << 8 | p[1]) << 8 | p[0]
        source += 4
        # All 32 bits are stored, and the next value overwrites those that are too many.
        p = ptr8((written >> 3) + first)
        held = written & 7
        if held:
            p[0] = (1 << held) - 1 & p[0] | value << held
            value >>= 8 - held
            p = ptr8(int(p) + 1)
        p[0] = value
        p[1] = value >> 8
        p[2] = value >> 16
        p[3] = value >> 24
        written += bits
    if written & 7:
        p = ptr8((written >> 3) + first)
        p[0] &= (1 << (written & 7)) - 1
    return at + (written + 7 >> 3)


@micropython.viper
def widen(vectors: ptr32, at: int, data: ptr8, count: int, width: int) -> object:
    """Copy int8 or int16 values into the vectors, as `portable.widen` does."""
    vectors = ptr32(int(vectors) + 4 * at)
    at = int(data)  # This argument has a register, and `data` has none.
    end = at + width * count
    if width == 1:
        while at != end:
            vectors[0] = (ptr8(at)[0] ^ 0x80) - 0x80
            vectors = ptr32(int(vectors) + 4)
            at += 1
    while at != end:
        vectors[0] = ((ptr8(at)[1] ^ 0x80) - 0x80) << 8 | ptr8(at)[0]
        vectors = ptr32(int(vectors) + 4)
        at += 2
    return None


@micropython.viper
def add_up(vectors: ptr32, sums: ptr32, columns: int, batch: int) -> object:
    """Write the sum of each vector, as `portable.add_up` does."""
    for i in range(batch):
        total = 0
        end = int(vectors) + 4 * columns
        while int(vectors) != end:
            total += vectors[0]
            vectors = ptr32(int(vectors) + 4)
        sums[i] = total
    return None


# Each byte's own CRC-32. With this table, the sum starts at 0 and needs no final inversion.
_CRC_TABLE = array("I", [crc32(bytes([byte])) for byte in range(256)])


# binascii.crc32 would allocate twice a frame: a slice going in, and a large integer coming out.
@micropython.viper
def _seal(p: ptr8, table: ptr32, end: int) -> object:
    crc = uint(0)
    end += int(p)
    while int(p) != end:
        crc = uint(table[(int(crc) ^ p[0]) & 0xFF]) ^ crc >> 8
        p = ptr8(int(p) + 1)
    for i in range(4):
        p[i] = int(crc) >> 8 * i
    return None


def seal(frame: memoryview, end: int) -> int:
    """Append a frame's checksum, as `frames.seal` does, but without allocating."""
    _seal(frame, _CRC_TABLE, end)
    return end + 4
