"""What each layer computes, in NumPy. The boards' kernels give the same bits."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from dotswarm._numeric.arrays import Array, Ints

from .fixed_point import rescale_once, rescale_twice, softmax
from .graph import (
    Add,
    AveragePool,
    Convolution,
    Depthwise,
    FullyConnected,
    Graph,
    Int8,
    Layer,
    Lookup,
    MaxPool,
    Mean,
    Pad,
    Reshape,
    Softmax,
)

# A batch runs in parts whose tensors hold about this many values, which bounds the memory.
_PART_VALUES = 2**19


def run_graph(graph: Graph, batch: Int8) -> Int8:
    """Return a network's outputs for a batch of inputs of its own shape."""
    outputs = np.empty((len(batch), *graph.output.shape), np.int8)
    count = max(1, _PART_VALUES // sum(layer.output.size for layer in graph.layers))
    for start in range(0, len(batch), count):
        values = {graph.input: batch[start : start + count]}
        for layer in graph.layers:
            values[layer.output] = run_layer(layer, *(values[one] for one in layer.inputs))
        outputs[start : start + count] = values[graph.output]
    return outputs


def run_layer(layer: Layer, *batches: Int8) -> Int8:
    """Return a layer's outputs, given a batch for each of its inputs."""
    outputs = _ARITHMETIC[type(layer)](layer, *batches)
    return outputs.astype(np.int8, copy=False).reshape(len(batches[0]), *layer.output.shape)


def _convolution(layer: Convolution, x: Int8) -> Array:
    # Sums of 32 bits are exact in float64, whose matrix products are far faster than integers'.
    centred = x.astype(np.float64) - layer.input.zero_point
    weights = layer.weights.transpose(1, 2, 3, 0).astype(np.float64, order="C")
    sums = np.zeros((len(x), *layer.output.shape))
    for tap, read, written in _taps(layer):
        sums[written] += np.tensordot(centred[read], weights[tap], 1)
    return _finish(layer, rescale_twice(sums.astype(np.int64) + layer.bias, layer.rescale))


def _depthwise(layer: Depthwise, x: Int8) -> Array:
    centred = x.repeat(layer.depth_multiplier, -1).astype(np.int32) - layer.input.zero_point
    weights = layer.weights.astype(np.int32)
    sums = np.zeros((len(x), *layer.output.shape), np.int32)
    for tap, read, written in _taps(layer):
        sums[written] += centred[read] * weights[tap]
    return _finish(layer, rescale_twice((sums + layer.bias).astype(np.int64), layer.rescale))


def _fully_connected(layer: FullyConnected, x: Int8) -> Array:
    centred = x.reshape(-1, layer.weights.shape[1]).astype(np.float64) - layer.input.zero_point
    sums = (centred @ layer.weights.astype(np.float64).T).astype(np.int64) + layer.bias
    return _finish(layer, rescale_once(sums, layer.rescale, layer.fraction))


def _add(layer: Add, *batches: Int8) -> Array:
    first, second = (
        rescale_twice(x.astype(np.int64) - tensor.zero_point << layer.LEFT_SHIFT, rescale)
        for x, tensor, rescale in zip(batches, layer.inputs, layer.input_rescales, strict=True)
    )
    return _finish(layer, rescale_twice(first + second, layer.rescale))


def _average_pool(layer: AveragePool, x: Int8) -> Array:
    sums = np.zeros((len(x), *layer.output.shape), np.int64)
    counts = np.zeros((1, *layer.output.shape[:2], 1), np.int64)
    for _, read, written in _taps(layer):
        sums[written] += x[read]
        counts[written] += 1
    means: Ints = np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
    return np.clip(means, *layer.limits)


def _max_pool(layer: MaxPool, x: Int8) -> Array:
    largest = np.full((len(x), *layer.output.shape), -128, np.int8)
    for _, read, written in _taps(layer):
        largest[written] = np.maximum(largest[written], x[read])
    return np.clip(largest, *layer.limits)


def _mean(layer: Mean, x: Int8) -> Array:
    sums = x.reshape(-1, layer.count, layer.inner).sum(1, np.int64)
    means = rescale_twice(sums - layer.count * layer.input.zero_point, layer.rescale)
    return np.clip(means + layer.output.zero_point, -128, 127)


def _pad(layer: Pad, x: Int8) -> Array:
    widths = [(0, 0), *zip(layer.before, layer.after, strict=True)]
    return np.pad(x.reshape(-1, *layer.shape), widths, constant_values=layer.output.zero_point)


def _reshape(layer: Reshape, x: Int8) -> Array:
    return x


def _softmax(layer: Softmax, x: Int8) -> Array:
    return np.minimum(softmax(x, layer.exponentials) - 128, 127)


def _lookup(layer: Lookup, x: Int8) -> Array:
    return layer.table[x.astype(np.intp) + 128]


def _finish(layer: Convolution | Depthwise | FullyConnected | Add, rescaled: Ints) -> Array:
    return np.clip(rescaled + layer.output.zero_point, *layer.limits)


_Index = tuple[slice, slice, slice]


def _taps(
    layer: Convolution | Depthwise | AveragePool | MaxPool,
) -> Iterator[tuple[tuple[int, int], _Index, _Index]]:
    """Yield each position in a window, the inputs that it reads, and the outputs that they go to.

    Outputs for which the position lies outside the image are left out.
    """
    window = layer.window
    axes: list[list[tuple[int, slice, slice]]] = [[], []]
    for axis, taps in enumerate(axes):
        stride, length = window.stride[axis], layer.input.shape[axis]
        for tap in range(window.size[axis]):
            offset = tap * window.dilation[axis] - window.padding[axis]
            first = max(0, -(offset // stride))
            stop = min(layer.output.shape[axis], (length - 1 - offset) // stride + 1)
            if first < stop:
                read = slice(first * stride + offset, (stop - 1) * stride + offset + 1, stride)
                taps.append((tap, read, slice(first, stop)))
    for (i, rows, out_rows), (j, columns, out_columns) in product(*axes):
        yield (i, j), (slice(None), rows, columns), (slice(None), out_rows, out_columns)


_ARITHMETIC: dict[type[Layer], Callable[..., Array]] = {
    Add: _add,
    AveragePool: _average_pool,
    Convolution: _convolution,
    Depthwise: _depthwise,
    FullyConnected: _fully_connected,
    Lookup: _lookup,
    MaxPool: _max_pool,
    Mean: _mean,
    Pad: _pad,
    Reshape: _reshape,
    Softmax: _softmax,
}
