"""Turns a graph's layers into the boards' operations, which as yet have no places in memory."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from dotswarm._networks import graph as layers
from dotswarm._networks.fixed_point import rescale_twice
from dotswarm._networks.graph import Graph, Int8, Layer, Rescale, Tensor, Window
from dotswarm._numeric.arrays import Array
from dotswarm_protocol import networks
from dotswarm_protocol.networks import GROUP

from .ends import FromFloats
from .operations import Operation, whole_words

# The constants that a board holds at once, unless one group of channels has more. With fewer
# channels at a time, it would gather each window more often.
_MOST_CONSTANT_BYTES = 10_752
_LONGEST_SLICE = 640  # Of a dense layer's inputs: 16 channels of so many fit those bytes.

# Operations, each with the bytes that it loads. Its `source` counts from the start of its input,
# and its `load_at` from the start of its constants.
Parts: TypeAlias = list[tuple[Operation, bytes]]


@dataclass(frozen=True, eq=False)
class Stage:
    """The operations that make one tensor from one or two others."""

    layer: Layer
    inputs: tuple[Tensor, ...]
    output: Tensor
    parts: Parts

    @property
    def constant_bytes(self) -> int:
        """The room that its constants need."""
        return whole_words(max(part.load_at + len(data) for part, data in self.parts))

    @property
    def working_bytes(self) -> int:
        """The room that its constants and its scratch need."""
        return self.constant_bytes + max(part.scratch_bytes for part, _ in self.parts)


def lower(graph: Graph) -> tuple[list[Stage], Tensor]:
    """Return a graph's stages, and the tensor that holds its output.

    A reshape has no stage, and nor has a border that the convolution after it can imagine.
    """
    stages: list[Stage] = []
    holders: dict[Tensor, Tensor] = {}  # For a reshaped tensor, the one that has its bytes.
    for layer in _with_borders_merged(graph):
        inputs = tuple(holders.get(tensor, tensor) for tensor in layer.inputs)
        if isinstance(layer, layers.Reshape):
            holders[layer.output] = inputs[0]
            continue
        if (
            isinstance(layer, layers.Depthwise)
            and layer.depth_multiplier > 1 < layer.input.shape[2]
        ):
            stages.append(_repetition(layer, inputs))
            inputs = (stages[-1].output,)
        stages.append(Stage(layer, inputs, layer.output, _PARTS[type(layer)](layer)))
    return stages, holders.get(graph.output, graph.output)


def _with_borders_merged(graph: Graph) -> list[Layer]:
    readers = Counter([graph.output, *(tensor for one in graph.layers for tensor in one.inputs)])
    borders = {
        pad.output: pad
        for pad in graph.layers
        if isinstance(pad, layers.Pad)
        and readers[pad.output] == 1
        and pad.input.shape == pad.shape
        and pad.input.zero_point == pad.output.zero_point
        and not (pad.before[2] or pad.after[2])
    }
    merged: list[Layer] = []
    for layer in graph.layers:
        if isinstance(layer, layers.Convolution | layers.Depthwise) and layer.input in borders:
            pad, (above, left) = borders[layer.input], layer.window.padding
            window = replace(layer.window, padding=(above + pad.before[0], left + pad.before[1]))
            merged.remove(pad)
            merged.append(replace(layer, inputs=pad.inputs, window=window))
        else:
            merged.append(layer)
    return merged


def _repetition(layer: layers.Depthwise, inputs: tuple[Tensor, ...]) -> Stage:
    """Return a stage that repeats each input channel, once for each output that it feeds."""
    shape = *layer.input.shape[:2], layer.output.shape[2]
    repeated = replace(layer.input, index=-1 - layer.output.index, shape=shape)
    operation = _between(networks.MAXIMUM, layer.input.shape, shape)
    return Stage(
        layer, inputs, repeated, [(operation._replace(repeats=layer.depth_multiplier), b"")]
    )


def _between(
    kind: int, source: tuple[int, ...], target: tuple[int, ...], window: Window | None = None
) -> Operation:
    """Return an operation from an image of one shape to an image of another."""
    names = "in_rows", "in_columns", "in_channels", "out_rows", "out_columns", "out_channels"
    fields = dict(zip(names, (*source, *target), strict=True))
    for name in ("size", "stride", "padding", "dilation") if window else ():
        fields[f"{name}_y"], fields[f"{name}_x"] = getattr(window, name)
    return Operation(kind, **fields)


def _with_range(operation: Operation, zero: int, limits: tuple[int, int]) -> Operation:
    return operation._replace(zero=zero, low=limits[0], high=limits[1])


def _scales(bias: Any, rescale: Rescale, fraction: Any = 0) -> Array:
    """Return a row for each channel, as `networks.SCALE` lays it out."""
    columns = np.broadcast_arrays(bias, rescale.multiplier, rescale.shift, fraction)
    return np.stack(columns, axis=1, dtype=np.int64).astype("<i4")


def _interleaved(weights: Int8, run: int) -> bytes:
    """Return channels' weights by groups, in which the channels take turns with `run` of them."""
    padded = np.pad(weights, [(0, -len(weights) % GROUP), (0, -weights.shape[1] % run)])
    return padded.reshape(len(padded) // GROUP, GROUP, -1, run).swapaxes(1, 2).tobytes()


def _by_channels(
    operation: Operation, layer: layers.Weighted, weights: Int8, length: int
) -> Iterator[tuple[Operation, bytes, Int8]]:
    """Yield an operation for each lot of channels, with their scales and their rows of `weights`.

    A board holds `length` bytes of each channel's weights at a time.
    """
    operation = _with_range(operation, layer.output.zero_point, layer.limits)
    bias = layer.bias - layer.input.zero_point * weights.sum(1, np.int64)
    scales = _scales(bias, layer.rescale, getattr(layer, "fraction", 0))
    most = max(1, _MOST_CONSTANT_BYTES // (GROUP * (networks.SCALE_BYTES + length))) * GROUP
    for first in range(0, len(weights), most):
        own = weights[first : first + most]
        yield (
            operation._replace(first_channel=first, channels=len(own), fill=layer.input.zero_point),
            np.pad(scales[first : first + most], [(0, -len(own) % GROUP), (0, 0)]).tobytes(),
            own,
        )


def _weighted(operation: Operation, layer: layers.Weighted, weights: Int8) -> Parts:
    run = 1 if operation.kind == networks.DEPTHWISE else 4
    return [
        (part, scales + _interleaved(own, run))
        for part, scales, own in _by_channels(operation, layer, weights, operation.length)
    ]


def _convolution(layer: layers.Convolution) -> Parts:
    operation = _between(networks.CONVOLVE, layer.input.shape, layer.output.shape, layer.window)
    return _weighted(operation, layer, layer.weights.reshape(len(layer.bias), -1))


def _depthwise(layer: layers.Depthwise) -> Parts:
    rows, columns, depth = layer.input.shape
    channels = len(layer.bias)
    # With one channel in, it is a plain convolution. With more, they have been repeated.
    kind, depth = (networks.CONVOLVE, 1) if depth == 1 else (networks.DEPTHWISE, channels)
    operation = _between(kind, (rows, columns, depth), layer.output.shape, layer.window)
    return _weighted(operation, layer, layer.weights.reshape(-1, channels).T)


def _fully_connected(layer: layers.FullyConnected) -> Parts:
    channels, depth = layer.weights.shape
    rows = layer.input.size // depth
    operation = _between(networks.DENSE, (rows, 1, depth), (rows, 1, channels))
    if rows > 1 or depth <= _LONGEST_SLICE:
        return _weighted(operation, layer, layer.weights)
    parts: Parts = []
    for lot, scales, weights in _by_channels(operation, layer, layer.weights, _LONGEST_SLICE):
        for start in range(0, depth, _LONGEST_SLICE):
            own = weights[:, start : start + _LONGEST_SLICE]
            kind = networks.ACCUMULATE if start + _LONGEST_SLICE < depth else networks.DENSE
            part = lot._replace(kind=kind, source=start, in_channels=own.shape[1])
            if start:  # The scales hold the sums so far, and must stay.
                parts.append((part._replace(load_at=len(scales)), _interleaved(own, 4)))
            else:
                parts.append((part, scales + _interleaved(own, 4)))
    return parts


def _pool(layer: layers.Pool) -> Parts:
    kind = networks.MAXIMUM if isinstance(layer, layers.MaxPool) else networks.AVERAGE
    operation = _between(kind, layer.input.shape, layer.output.shape, layer.window)
    return [(_with_range(operation, 0, layer.limits), b"")]


def _mean(layer: layers.Mean) -> Parts:
    source, target = (layer.outer, layer.count, layer.inner), (layer.outer, 1, layer.inner)
    operation = _between(networks.MEAN, source, target)
    scale = _scales(-layer.count * layer.input.zero_point, layer.rescale)[0].tobytes()
    return [(operation._replace(size_x=layer.count, zero=layer.output.zero_point), scale)]


def _pad(layer: layers.Pad) -> Parts:
    padded = tuple(map(sum, zip(layer.before, layer.shape, layer.after, strict=True)))
    window = Window((1, 1), (1, 1), layer.before[:2])
    operation = _between(networks.MAXIMUM, layer.shape, padded, window)
    return [
        (operation._replace(channels_before=layer.before[2], fill=layer.output.zero_point), b"")
    ]


def _in_rows(kind: int, size: int, length: int = 1) -> Operation:
    shape = size // length, 1, length
    return _between(kind, shape, shape)


def _add(layer: layers.Add) -> Parts:
    terms = [
        rescale_twice(np.arange(-128, 128) - tensor.zero_point << layer.LEFT_SHIFT, rescale)
        for tensor, rescale in zip(layer.inputs, layer.input_rescales, strict=True)
    ]
    constants = _scales(0, layer.rescale)[0].tobytes() + np.array(terms, "<i4").tobytes()
    operation = _in_rows(networks.ADD, layer.output.size)
    return [(_with_range(operation, layer.output.zero_point, layer.limits), constants)]


def _lookup(layer: layers.Lookup) -> Parts:
    return [(_in_rows(networks.LOOKUP, layer.output.size), layer.table.tobytes())]


def _softmax(layer: layers.Softmax) -> Parts:
    operation = _in_rows(networks.SOFTMAX, layer.output.size, layer.output.shape[-1])
    return [(operation._replace(zero=-128), layer.exponentials.astype("<i4").tobytes())]


def _from_floats(layer: FromFloats) -> Parts:
    source, target = (layer.input.size // 4, 1, 4), (layer.output.size, 1, 1)
    table = layer.thresholds.astype("<i4").tobytes() + layer.numbers.astype("<u2").tobytes()
    return [(_between(networks.QUANTIZE, source, target), table.ljust(whole_words(len(table))))]


_PARTS: dict[type[Layer], Callable[[Any], Parts]] = {
    FromFloats: _from_floats,
    layers.Add: _add,
    layers.AveragePool: _pool,
    layers.Convolution: _convolution,
    layers.Depthwise: _depthwise,
    layers.FullyConnected: _fully_connected,
    layers.Lookup: _lookup,
    layers.MaxPool: _pool,
    layers.Mean: _mean,
    layers.Pad: _pad,
    layers.Softmax: _softmax,
}
