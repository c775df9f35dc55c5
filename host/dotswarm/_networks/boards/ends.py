"""Layers that join a user's graph to a board's other roles: floats in, and keys for pooling out."""

from dataclasses import dataclass, replace

import numpy as np

from dotswarm._networks.fixed_point import quantize
from dotswarm._networks.graph import Graph, Layer, Lookup, Tensor
from dotswarm._numeric.arrays import Array, Ints

_LARGEST_FLOAT = 0x7F7FFFFF  # As a word.


@dataclass(frozen=True, eq=False)
class FromFloats(Layer):
    """Quantizes float32 values. Its input is their bytes.

    Attributes:
        numbers: For each output, the float that it comes from.
        thresholds: For each output from -128 on, the least float that gives it, by `sortable`.
    """

    kind = "quantization"

    numbers: Ints
    thresholds: Ints


def sortable(words: Array) -> Array:
    """Turn the words of float32s into integers in the same order, or those back into words."""
    return np.where(words < 0, words ^ 0x7FFFFFFF, words)


def from_floats(graph: Graph, count: int, numbers: Ints) -> Graph:
    """Return a graph that takes `count` floats, and quantizes some as `Network.quantize` does."""
    low, high = np.full(256, -1 - _LARGEST_FLOAT), np.full(256, _LARGEST_FLOAT + 1)
    while (low < high).any():  # By bisection, a board need not round as this computer does.
        middle = (low + high) // 2
        floats = sortable(np.minimum(middle, _LARGEST_FLOAT).astype(np.int32)).view(np.float32)
        is_enough = (quantize(floats, graph.input) >= np.arange(-128, 128)) | (middle == high)
        low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
    source = Tensor(_unused_index(graph), (4 * count,), 1, 0)
    first = FromFloats(graph.layers[0].number, (source,), graph.input, numbers.ravel(), low)
    return Graph(source, graph.output, (first, *graph.layers))


def with_keys(graph: Graph) -> Graph:
    """Return a graph with a last layer that adds 128, which makes keys of its outputs."""
    keys, table = replace(graph.output, index=_unused_index(graph)), np.arange(256).astype(np.int8)
    last = Lookup(graph.layers[-1].number, (graph.output,), keys, table)
    return Graph(graph.input, keys, (*graph.layers, last))


def _unused_index(graph: Graph) -> int:
    return 1 + max(graph.input.index, *(layer.output.index for layer in graph.layers))
