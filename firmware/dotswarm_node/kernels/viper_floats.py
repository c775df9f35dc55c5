"""The kernels that compress float32, in viper. No number passes 30 bits, and nothing allocates."""

from array import array

import micropython


@micropython.viper
def quantize(
    source: ptr8,
    wholes: ptr32,
    out: ptr8,
    count: int,
    multiplier: int,
    exponent: int,
    apart_at: int,
    most_apart: int,
) -> int:
    """Round floats to a grid, as `portable_floats.quantize` does."""
    apart = 0
    whole = 0
    for i in range(count):
        biased = (source[3] & 0x7F) << 1 | source[2] >> 7
        fraction = source[0] | source[1] << 8 | (source[2] & 0x7F) << 16
        shift = 1 - 149 - exponent
        if biased:
            fraction |= 0x800000
            shift += biased - 1
        twice = 0
        if shift > 4:
            twice = fraction << 4
        elif shift >= 0:
            twice = fraction << shift
        elif shift > -25:
            twice = fraction >> 0 - shift
        size = (twice + multiplier) // (2 * multiplier)
        if (
            biased < 254
            and (shift <= 4 or fraction == 0)
            and (multiplier == 1 or size * multiplier <= 0x1000000)
        ):
            whole = size
            if source[3] >> 7:
                whole = 0 - size
        else:
            if apart < most_apart:
                for j in range(4):
                    out[apart_at + 8 * apart + j] = i >> 8 * j
                    out[apart_at + 8 * apart + 4 + j] = source[j]
            apart += 1
        wholes[i] = whole
        source = ptr8(int(source) + 4)
    return apart


# A load is unsigned, so each number is read as two halves, and takes its sign from the upper one.
# `folded` is scratch: 32 folded differences for each of the three orders.
@micropython.viper
def _pack(halves: ptr16, out: ptr8, folded: ptr32, count: int, at: int) -> int:
    blocks = (count + 31) >> 5
    bit = 0
    # The unary parts come after all the low bits, so the first pass only measures those.
    for writing in range(2):
        low_at = at + blocks
        last = ((halves[1] ^ 0x8000) - 0x8000) << 16 | halves[0]
        second = last
        for block in range(blocks):
            length = count - 32 * block
            if length > 32:
                length = 32
            for i in range(length):
                j = 64 * block + 2 * i
                value = ((halves[j + 1] ^ 0x8000) - 0x8000) << 16 | halves[j]
                folded[i] = value << 1 ^ value >> 30
                j = value - last
                folded[32 + i] = j << 1 ^ j >> 30
                j -= last - second
                folded[64 + i] = j << 1 ^ j >> 30
                second = last
                last = value
            row = 0
            least = 0
            rest = 0
            for order in range(3):
                high = 0
                low = 0
                for i in range(32 * order, 32 * order + length):
                    high += folded[i] >> 5
                    low += folded[i] & 31
                high += low >> 5
                low &= 31
                if order == 0 or high < least or (high == least and low >> 3 < rest >> 3):
                    row = 32 * order
                    least = high
                    rest = low
            used = 0
            largest = 0
            for i in range(row, row + length):
                if folded[i]:
                    used += 1
                    if folded[i] > largest:
                        largest = folded[i]
            if used <= 4 and largest <= 8:
                out[at + block] = 80 * (row >> 5) + 64 + used
                for i in range(length):
                    if folded[row + i]:
                        out[low_at] = i << 3 | folded[row + i] - 1
                        low_at += 1
                continue
            j = 5  # `least` is the sum / 32. The mean divides by 2^j: the length, rounded up.
            while j > 0 and length <= 1 << j - 1:
                j -= 1
            mean = least << 5 - j | rest >> j
            kind = 0
            while mean >> kind > 1:
                kind += 1
            out[at + block] = 80 * (row >> 5) + kind
            plane_bytes = (length + 7) >> 3
            if writing:
                for i in range(kind * plane_bytes):
                    out[low_at + i] = 0
                for i in range(length):
                    value = folded[row + i]
                    j = low_at + (i >> 3)
                    for _ in range(kind):
                        out[j] = out[j] | (value & 1) << (i & 7)
                        value >>= 1
                        j += plane_bytes
                    for j in range((bit + 7) >> 3, ((bit + value) >> 3) + 1):
                        out[j] = 0
                    bit += value
                    out[bit >> 3] = out[bit >> 3] | 1 << (bit & 7)
                    bit += 1
            low_at += kind * plane_bytes
        if writing == 0:
            bit = 8 * low_at
    return (bit + 7) >> 3


_FOLDED = array("i", range(96))


def pack(wholes: "array[int]", out: memoryview, count: int, at: int) -> int:
    """Rice-code whole numbers, as `portable_floats.pack` does."""
    return _pack(wholes, out, _FOLDED, count, at)


@micropython.viper
def spread(
    arena: ptr8, at: int, stride: int, to: int, count: int, channels: int, apart: int, form: int
) -> object:
    """Copy samples from a block into rows of float32, as `portable_floats.spread` does."""
    value = 0
    halves = ptr16(arena)
    for channel in range(channels):
        source = at + (channel << 1 + (form >> 1))
        target = to + channel * apart >> 1
        for _ in range(count):
            if form == 2:
                value = halves[source >> 1]
                high = halves[(source >> 1) + 1]
            else:
                value = arena[source + form] | arena[source + 1 - form] << 8
                high = value & 0x8000
                if high:
                    value = 0x10000 - value
                if value:
                    high += 127 << 7  # The exponent of full scale.
                    while value < 0x1000:
                        value <<= 4
                        high -= 4 << 7
                    while value < 0x8000:
                        value <<= 1
                        high -= 1 << 7
                    high |= value >> 8 & 0x7F
                    value <<= 8
            halves[target] = value
            halves[target + 1] = high
            source += stride
            target += 2
    return None
