"""The kernels that compress float32, in plain Python. `dotswarm_protocol.rice` has the format."""

import struct
from array import array

from dotswarm_protocol.floats import bit_length
from dotswarm_protocol.rice import BLOCK, LARGEST_SPARSE, MOST_SPARSE, ORDER_STEP, SPARSE


def quantize(
    source: memoryview,
    wholes: "array[int]",
    out: memoryview,
    count: int,
    multiplier: int,
    exponent: int,
    apart_at: int,
    most_apart: int,
) -> int:
    """Round floats to multiples of `multiplier × 2^exponent`, as `wholes` within ±2^27.

    Return how many values do not fit that grid. The first `most_apart` of those are listed in
    `out`, from `apart_at`.
    """
    apart = whole = 0
    for i in range(count):
        low, high = struct.unpack_from("<HH", source, 4 * i)
        biased = high >> 7 & 0xFF
        fraction = low | (high & 0x7F | (0x80 if biased else 0)) << 16
        shift = (biased or 1) - 149 - exponent  # To twice the value, in units of 2^exponent.
        twice = fraction << min(shift, 4) if shift >= 0 else fraction >> -shift
        size = (twice + multiplier) // (2 * multiplier)
        if (
            biased < 254
            and (shift <= 4 or not fraction)
            and (multiplier == 1 or size * multiplier <= 1 << 24)
        ):
            whole = -size if high >> 15 else size
        else:
            if apart < most_apart:
                struct.pack_into("<IHH", out, apart_at + 8 * apart, i, low, high)
            apart += 1
        wholes[i] = whole
    return apart


def pack(wholes: "array[int]", out: memoryview, count: int, at: int) -> int:
    """Rice-code the differences of `wholes` into `out`, from `at`; return where they end.

    The caller writes the first number itself.
    """
    modes, lows, unary = bytearray(), bytearray(), []
    for first in range(0, count, BLOCK):
        length = min(BLOCK, count - first)
        choices = [[_fold(wholes, first + i, order) for i in range(length)] for order in range(3)]
        sums = [sum(folded) // 8 for folded in choices]
        order = sums.index(min(sums))
        folded = choices[order]
        if length - folded.count(0) <= MOST_SPARSE and max(folded) <= LARGEST_SPARSE:
            modes.append(ORDER_STEP * order + SPARSE + length - folded.count(0))
            lows.extend(bytes(i << 3 | folded[i] - 1 for i in range(length) if folded[i]))
            continue
        kind = max(0, bit_length(sum(folded) >> bit_length(length - 1)) - 1)
        modes.append(ORDER_STEP * order + kind)
        for plane in range(kind):
            for start in range(0, length, 8):
                eight = folded[start : start + 8]
                lows.append(sum((eight[i] >> plane & 1) << i for i in range(len(eight))))
        for number in folded:
            unary += [0] * (number >> kind) + [1]
    data = modes + lows
    for start in range(0, len(unary), 8):
        data.append(sum(bit << i for i, bit in enumerate(unary[start : start + 8])))
    out[at : at + len(data)] = data
    return at + len(data)


def _fold(wholes: "array[int]", i: int, order: int) -> int:
    last, second = wholes[max(i - 1, 0)], wholes[max(i - 2, 0)]
    difference = wholes[i] - (0, last, 2 * last - second)[order]
    return 2 * difference if difference >= 0 else -2 * difference - 1


def spread(arena: memoryview, *numbers: int) -> None:
    """Copy `count` samples from a block into a row of float32 for each channel.

    The samples are `stride` bytes apart, or with 0 all the same one. The rows are `apart` bytes
    apart. Values of `form` 0 are int16, 1 big-endian int16, and 2 float32. Integers are divided
    by 2^15, so that their full scale is 1, as a WAV file's is.
    """
    at, stride, to, count, channels, apart, form = numbers
    layout = ("<%dh", ">%dh", "<%df")[form] % (channels * (count if stride else 1))
    values = list(struct.unpack_from(layout, arena, at))
    if form < 2:
        values = [value / 32768 for value in values]
    for channel in range(channels):
        row = values[channel::channels] * (1 if stride else count)
        struct.pack_into(f"<{count}f", arena, to + channel * apart, *row)
