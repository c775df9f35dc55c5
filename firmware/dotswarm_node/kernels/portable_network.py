"""The operations of an int8 network in plain Python. `dotswarm_protocol.networks` describes them.

Every version must give these outputs, but may leave other bytes in the scratch.
"""

from struct import pack_into, unpack_from

from dotswarm_protocol import networks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable, Iterator
    from typing import Any

slowdown = 512  # About how many times as long as machine code this version takes.


def _dot(space: memoryview, values_at: int, weights_at: int, count: int) -> int:
    """Return the sum of the products of `count` values and one channel's weights."""
    total = 0
    for n in range(count):
        weight = space[weights_at + (n & ~3) * networks.GROUP + (n & 3)]
        total += ((space[values_at + n] ^ 128) - 128) * ((weight ^ 128) - 128)
    return total


def run(
    arena: memoryview,
    operation: "array[int]",
    at: int,
    first: int,
    count: int,
    dot: "Callable[..., int]" = _dot,
) -> None:
    """Compute `count` pixels of an operation's output, in the workspace that starts at `at`."""
    space, kind = memoryview(arena)[at:], operation[0]
    target, out_channels, first_channel = operation[6], operation[14], operation[15]
    zero, low, high = map(_signed, operation[28:])
    for pixel in range(first, first + count):
        to = target + pixel * out_channels
        if kind <= networks.DEPTHWISE:
            values, to = _weighted(space, operation, pixel, dot), to + first_channel
        elif kind <= networks.MEAN:
            values = _pooled(space, operation, pixel)
        elif kind == networks.QUANTIZE:
            values = _quantized(space, operation, pixel * out_channels)
        else:
            values = _elementwise(space, operation, pixel * out_channels)
        for value in values:
            space[to] = min(max(value + zero, low), high) & 255
            to += 1


def _signed(word: int) -> int:
    return (word + 128 & 255) - 128


def _wrapped(value: int) -> int:
    """Return a sum as 32 bits hold it. A bias with a zero point folded in may have wrapped."""
    return value if value >> 29 in (0, -1) else (value + (1 << 31) & (1 << 32) - 1) - (1 << 31)


def _product(x: int, y: int) -> int:
    return (x * y >> 30) + 1 >> 1


def _halved(x: int, bits: int) -> int:
    """Return x / 2^bits, with halves rounded away from zero."""
    return (x - (x < 0) >> bits - 1) + 1 >> 1


def _rescaled(space: memoryview, scale_at: int, total: int, is_dense: bool = False) -> int:
    bias, multiplier, shift, fraction = unpack_from(networks.SCALE, space, scale_at)
    total, shift = _wrapped(total + bias), max(-31, min(shift, 30))
    if is_dense:
        size: int = (abs(total) * multiplier + (abs(total) * fraction >> 32) >> 30 - shift) + 1 >> 1
        return -size if total < 0 else size
    if shift < 0:
        return _halved(_product(total, multiplier), -shift)
    return _product(total << shift, multiplier)


def _taps(operation: "array[int]", pixel: int) -> "Iterator[int]":
    """Yield where each tap of a pixel's window lies in the workspace, or -1 if it is padding."""
    rows, columns, depth, _, out_columns = operation[9:14]
    size_y, size_x, stride_y, stride_x, above, before, dilation_y, dilation_x = operation[19:27]
    top, left = pixel // out_columns * stride_y - above, pixel % out_columns * stride_x - before
    for i in range(size_y):
        for j in range(size_x):
            row, column = top + i * dilation_y, left + j * dilation_x
            is_inside = 0 <= row < rows and 0 <= column < columns
            yield operation[4] + (row * columns + column) * depth if is_inside else -1


def _weighted(
    space: memoryview, operation: "array[int]", pixel: int, dot: "Any"
) -> "Iterator[int]":
    kind, constants, scratch, depth = operation[0], operation[7], operation[8], operation[11]
    first_channel, channels, fill = operation[15], operation[16], operation[27] & 255
    end = scratch
    for tap in _taps(operation, pixel):
        if kind == networks.DEPTHWISE:
            pack_into("<i", space, end, tap)
            end += 4
            continue
        if tap < 0:
            for at in range(end, end + depth):
                space[at] = fill
        else:
            space[end : end + depth][:] = space[tap : tap + depth]
        end += depth
    length = end - scratch + 3 & ~3
    weights = constants + networks.SCALE_BYTES * (channels + 3 & ~3)
    for channel in range(channels):
        scale_at = constants + networks.SCALE_BYTES * channel
        if kind == networks.DEPTHWISE:
            total, own = 0, weights + (channel >> 2) * length + (channel & 3)
            for at in range(0, length, 4):
                (tap,) = unpack_from("<i", space, scratch + at)
                value = fill if tap < 0 else space[tap + first_channel + channel]
                total += ((value ^ 128) - 128) * ((space[own + at] ^ 128) - 128)
        else:
            own = weights + (channel & ~3) * length + 4 * (channel & 3)
            total = dot(space, scratch, own, length)
        if kind == networks.ACCUMULATE:
            total += unpack_from("<i", space, scale_at)[0]
            pack_into("<i", space, scale_at, _wrapped(total))
        else:
            yield _rescaled(space, scale_at, total, kind == networks.DENSE)


def _pooled(space: memoryview, operation: "array[int]", pixel: int) -> "Iterator[int]":
    kind, depth, repeats, before = operation[0], operation[11], operation[17], operation[18]
    for out in range(operation[14]):
        channel, total, most, count = (out - before) // repeats, 0, -128, 0
        for tap in _taps(operation, pixel) if 0 <= channel < depth else ():
            if tap >= 0:
                value = _signed(space[tap + channel])
                total, most, count = total + value, max(most, value), count + 1
        if not count:
            yield _signed(operation[27])
        elif kind == networks.MEAN:
            yield _rescaled(space, operation[7], total)
        elif kind == networks.AVERAGE:
            size = (abs(total) + count // 2) // count
            yield -size if total < 0 else size
        else:
            yield most


def _elementwise(space: memoryview, operation: "array[int]", start: int) -> "Iterator[int]":
    kind, table = operation[0], operation[7]
    values = space[operation[4] + start : operation[4] + start + operation[14]]
    if kind == networks.SOFTMAX:
        yield from _softmax(space[table:], values)
        return
    terms, second = table + networks.SCALE_BYTES, operation[5] + start
    for n, value in enumerate(values):
        if kind == networks.LOOKUP:
            yield _signed(space[table + (value ^ 128)])
        else:
            total = unpack_from("<i", space, terms + 4 * (value ^ 128))[0]
            total += unpack_from("<i", space, terms + 1024 + 4 * (space[second + n] ^ 128))[0]
            yield _rescaled(space, table, total)


def _quantized(space: memoryview, operation: "array[int]", start: int) -> "Iterator[int]":
    table = operation[7]
    for n in range(start, start + operation[14]):
        (number,) = unpack_from("<H", space, table + 1024 + 2 * n)
        (word,) = unpack_from("<i", space, operation[4] + 4 * number * (number < operation[9]))
        key, value = word if word >= 0 else word ^ (1 << 31) - 1, 0
        for bit in 128, 64, 32, 16, 8, 4, 2, 1:
            if key >= unpack_from("<i", space, table + 4 * (value + bit))[0]:
                value += bit
        yield value - 128


def _softmax(table: memoryview, values: memoryview) -> "Iterator[int]":
    most, total, bits = max(map(_signed, values)), 0, 35
    for value in values:
        total += _halved(unpack_from("<i", table, 4 * (most - _signed(value)))[0], 12)
    total = max(total, 1)
    while not total >> 31:
        total, bits = 2 * total, bits - 1
    # Newton's method, from 48/17 - 32/17 × half, with 29 bits after the point.
    half = total >> 1
    inverse = 1515870810 + _product(half, -1010580540)
    for _ in range(3):
        inverse += 4 * _product(inverse, (1 << 29) - _product(half, inverse))
    inverse = min(2 * inverse, (1 << 31) - 1)
    for value in values:
        (exponential,) = unpack_from("<i", table, 4 * (most - _signed(value) & 255))
        yield _halved(_product(inverse, exponential), bits)
