"""A NumPy twin of the firmware's `portable_network`, which gives the same bits sooner."""

from array import array

import numpy as np

from dotswarm._networks.boards.ends import sortable
from dotswarm._networks.boards.operations import Operation, whole_words
from dotswarm._networks.fixed_point import rescale_once, rescale_twice, softmax
from dotswarm._networks.graph import Int8, Rescale
from dotswarm._numeric.arrays import Array, Ints, Mask
from dotswarm_protocol import networks
from dotswarm_protocol.networks import GROUP

slowdown = 1  # This version stands for machine code.


def run(arena: memoryview, operation: "array[int]", at: int, first: int, count: int) -> None:
    """Compute `count` pixels of an operation's output, in the workspace that starts at `at`."""
    space = np.frombuffer(arena, np.int8, offset=at)
    op = Operation(*np.frombuffer(operation, np.intc).tolist())
    start, end = first * op.out_channels, (first + count) * op.out_channels
    out = space[op.target + start : op.target + end].reshape(count, -1)
    if op.kind <= networks.DEPTHWISE:
        scales = _words(space, op.constants, 4 * whole_words(op.channels)).reshape(-1, 4)
        sums = _sums(space, op, _windows(space, op, first, count)[0], scales.nbytes)
        sums = (sums + scales[:, 0]).astype(np.int32)
        if op.kind == networks.ACCUMULATE:
            scales[:, 0] = sums[-1]
            return
        out = out[:, op.first_channel : op.first_channel + op.channels]
        values = _rescaled(sums, scales, op.kind)[:, : op.channels]
    elif op.kind <= networks.MEAN:
        values = _pooled(space, op, *_windows(space, op, first, count))
    else:
        values = _elementwise(space, op, start, end).reshape(count, -1)
    out[:] = np.minimum(np.maximum(values + op.zero, op.low), op.high)


def _words(space: Int8, at: int, count: int) -> Array:
    return space[at : at + 4 * count].view("<i4")


def _rescaled(sums: Array, scales: Array, kind: int) -> Ints:
    rescale = Rescale(scales[..., 1], scales[..., 2])
    if kind == networks.DENSE:
        return rescale_once(sums.astype(np.int64), rescale, scales[..., 3].astype(np.uint32))
    return rescale_twice(sums.astype(np.int64), rescale)


def _windows(space: Int8, op: Operation, first: int, count: int) -> tuple[Int8, Mask]:
    """Return the windows' values as pixels × taps × channels, and which taps lie in the image."""
    y, x = np.divmod(np.arange(first, first + count)[:, None], op.out_columns)
    i, j = np.divmod(np.arange(op.taps), op.size_x)
    rows = y * op.stride_y + (i * op.dilation_y - op.padding_y)
    columns = x * op.stride_x + (j * op.dilation_x - op.padding_x)
    inside = (rows >= 0) & (rows < op.in_rows) & (columns >= 0) & (columns < op.in_columns)
    image = space[op.source : op.source + op.in_rows * op.in_columns * op.in_channels]
    values = image.reshape(-1, op.in_channels).take(rows * op.in_columns + columns, 0, mode="clip")
    values[~inside] = op.fill
    return values, inside


def _sums(space: Int8, op: Operation, windows: Int8, scale_bytes: int) -> Ints:
    """Return each pixel's sum for each channel, padded to whole groups."""
    channels, at = whole_words(op.channels), op.constants + scale_bytes
    weights = space[at : at + channels * op.length]
    if op.kind == networks.DEPTHWISE:
        own = windows[:, :, op.first_channel : op.first_channel + op.channels]
        weights = weights.reshape(-1, op.taps, GROUP).swapaxes(0, 1).reshape(op.taps, -1)
        sums = np.zeros((len(windows), channels), np.int64)
        sums[:, : op.channels] = (own.astype(np.int16) * weights[:, : op.channels]).sum(1)
        return sums
    patches = windows.reshape(len(windows), -1).astype(np.float64)
    rows = weights.reshape(channels // GROUP, -1, GROUP, 4).swapaxes(1, 2).reshape(channels, -1)
    products: Array = patches @ rows[:, : patches.shape[1]].T.astype(np.float64)
    return products.astype(np.int64)


def _pooled(space: Int8, op: Operation, windows: Int8, inside: Mask) -> Ints:
    counts, where = inside.sum(1)[:, None], inside[:, :, None]
    sums = windows.sum(1, np.int64, where=where)
    if op.kind == networks.MEAN:
        scale = _words(space, op.constants, 4)
        values = _rescaled(sums + scale[0], scale, op.kind)
    elif op.kind == networks.AVERAGE:
        values = np.sign(sums) * ((np.abs(sums) + counts // 2) // np.maximum(counts, 1))
    else:
        values = windows.max(1, initial=-128, where=where).astype(np.int64)
    channels = (np.arange(op.out_channels) - op.channels_before) // op.repeats
    is_given = (counts > 0) & (channels >= 0) & (channels < op.in_channels)
    return np.where(is_given, values.take(channels, 1, mode="clip"), op.fill)


def _elementwise(space: Int8, op: Operation, start: int, end: int) -> Ints:
    if op.kind == networks.QUANTIZE:
        numbers = space[op.constants + 1024 :][2 * start : 2 * end].view("<u2")
        keys = sortable(_words(space, op.source, op.in_rows)[numbers])
        return np.searchsorted(_words(space, op.constants, 256)[1:], keys, "right") - 128
    values = space[op.source + start : op.source + end].astype(np.int64)
    if op.kind == networks.LOOKUP:
        return space[op.constants + 128 + values].astype(np.int64)
    if op.kind == networks.SOFTMAX:
        return softmax(values.reshape(-1, op.out_channels), _words(space, op.constants, 256))
    terms = _words(space, op.constants + networks.SCALE_BYTES, 512)
    second = space[op.second + start : op.second + end].astype(np.int64)
    sums = terms[128 + values] + terms[384 + second]
    return _rescaled(sums, _words(space, op.constants, 4), op.kind)
