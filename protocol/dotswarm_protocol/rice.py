"""The default codec: values on a grid, whose differences are Rice-coded in blocks.

Each value is a whole number times the grid's step, `multiplier × 2^exponent`. Values that miss the
grid are listed apart, with all their bits. A multiplier of 0 means no grid: each whole number is
then a float's own bits, mapped so that the numbers sort as the floats do.
"""

import struct

from .floats import DamageError, to_bits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

HEADER = "<Bh"  # multiplier, exponent; then the count of values listed apart, as a varint
PERIODIC = 0x10  # A flag in the multiplier: each number is relative to the one a period before.
HEADER_BYTES = struct.calcsize(HEADER)
BLOCK = 32

# A block's byte is ORDER_STEP times the order of its differences, plus its Rice parameter, or plus
# SPARSE and the count of its differences that are not zero.
ORDER_STEP = 80
SPARSE = 64
MOST_SPARSE = 4
# The largest folded difference in a sparse block. Each takes a byte: its index, then itself less 1.
LARGEST_SPARSE = 8

_WRAP = (1 << 64) - 1


def read_varint(data: "bytes | memoryview", at: int) -> "tuple[int, int]":
    """Return the number that starts here, seven bits to a byte, and where it ends."""
    number = 0
    for shift in range(0, 70, 7):
        if at >= len(data):
            break
        number, at = number | (data[at] & 127) << shift, at + 1
        if data[at - 1] < 128:
            return number, at
    raise DamageError("bad number")


def read_period(data: "bytes | memoryview", at: int, count: int) -> "tuple[int, int, int]":
    """Return the period, the first number, and where the blocks start."""
    period, at = read_varint(data, at)
    first, at = read_varint(data, at)
    if not 0 < period < count or first >> 64:
        raise DamageError("bad period")
    return period, unfold(first), at


def _wrapped(number: int) -> int:
    if -(1 << 29) < number < 1 << 29:
        return number
    return (number + (1 << 63) & _WRAP) - (1 << 63)


def unfold(folded: int) -> int:
    """Map 0, 1, 2, 3 and so on to 0, -1, 1, -2."""
    return -(folded >> 1) - 1 if folded & 1 else folded >> 1


def integers(data: "bytes | memoryview", count: int) -> "Iterator[int]":
    """Yield `count` Rice-coded integers, or raise DamageError.

    The data has the first number, a byte for each block, the low bits by plane, and the unary
    parts.
    """
    first, modes_at = read_varint(data, 0)
    blocks = (count + BLOCK - 1) // BLOCK
    at = end = modes_at + blocks
    if at > len(data):
        raise DamageError("cut short")
    for block in range(blocks):
        kind, plane = (
            data[modes_at + block] % ORDER_STEP,
            (min(BLOCK, count - BLOCK * block) + 7) // 8,
        )
        end += kind - SPARSE if kind >= SPARSE else kind * plane
    bit, last, slope = 8 * end, unfold(first), 0
    try:
        for block in range(blocks):
            order, kind = divmod(data[modes_at + block], ORDER_STEP)
            folded = [0] * min(BLOCK, count - BLOCK * block)
            if kind >= SPARSE:
                for byte in data[at : at + kind - SPARSE]:
                    folded[byte >> 3] = (byte & 7) + 1
                at += kind - SPARSE
            else:
                plane = (len(folded) + 7) // 8
                for i in range(len(folded)):
                    start = bit
                    while not data[bit >> 3] >> (bit & 7) & 1:
                        bit += 1
                    folded[i], bit = bit - start << kind, bit + 1
                    for j in range(kind):
                        folded[i] |= (data[at + j * plane + (i >> 3)] >> (i & 7) & 1) << j
                at += kind * plane
            for number in folded:
                value = _wrapped(unfold(number) + (0, last, last + slope)[order])
                last, slope = value, value - last
                yield value
    except IndexError:
        raise DamageError("cut short") from None


def decode(data: "bytes | memoryview", count: int, width: int) -> "list[int]":
    """Return the bits of each of `count` floats, or raise DamageError."""
    apart, at = read_varint(data, HEADER_BYTES)
    multiplier, exponent = struct.unpack_from(HEADER, data, 0)
    top, start, period, first = 1 << 8 * width - 1, at + apart * (4 + width), 0, 0
    if multiplier & PERIODIC:
        multiplier ^= PERIODIC
        period, first, start = read_period(data, start, count)
    wholes = list(integers(data[start:], count))
    for i in range(count if period else 0):
        wholes[i] = _wrapped(wholes[i] + (wholes[i - period] if i >= period else first))
    values = [
        to_bits(whole * multiplier, exponent, width)
        if multiplier
        else (whole if whole >= 0 else top - 1 - whole) & 2 * top - 1
        for whole in wholes
    ]
    for _ in range(apart):
        (index,) = struct.unpack_from("<I", data, at)
        if index >= count:
            raise DamageError("index out of range")
        values[index], at = int.from_bytes(data[at + 4 : at + 4 + width], "little"), at + 4 + width
    return values
