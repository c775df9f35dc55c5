"""Gives each tensor, and each stage's constants and scratch, a place in a board's workspace.

Blocks that are needed at one time lie apart, with one exception. A stage that reads an input for
the last time, and in order, may write its output over the part that it has passed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dotswarm._networks.graph import Tensor
from dotswarm_protocol import networks

from .lowering import Stage
from .operations import Operation, whole_words

_MOST_STARTS = 4


@dataclass(eq=False)
class _Block:
    """Bytes that are needed from one stage to another, both included."""

    size: int
    first: int
    last: int
    # The inputs that it may overwrite, if it starts at least so many bytes before them.
    leads: dict["_Block", int] = field(default_factory=dict)


@dataclass(frozen=True)
class Placement:
    """Offsets in the workspace.

    Attributes:
        tensors: Where each tensor starts.
        working: Where each stage's constants start. Its scratch follows them.
        needs: The bytes that are in use during each stage.
        size: The bytes of the whole.
    """

    tensors: dict[Tensor, int]
    working: list[int]
    needs: list[int]
    size: int


def place(stages: Sequence[Stage], source: Tensor, result: Tensor) -> Placement:
    """Lay out the workspace of stages that make `result` from `source`."""
    tensors = {source: _Block(whole_words(source.size), 0, 0)}
    for n, stage in enumerate(stages):
        tensors[stage.output] = _Block(whole_words(stage.output.size), n, n)
        for tensor in stage.inputs:
            tensors[tensor].last = n
    tensors[result].last = len(stages)
    for n, stage in enumerate(stages):
        if len(stage.parts) == 1:  # Each further part would read the whole input again.
            spent = [tensors[one] for one in stage.inputs if tensors[one].last == n]
            tensors[stage.output].leads = dict.fromkeys(spent, _lead(stage.parts[0][0]))
    working = [_Block(stage.working_bytes, n, n) for n, stage in enumerate(stages)]
    blocks = list(tensors.values())
    # The best order is hard to find. Starting with a large block and working outwards in time
    # usually comes near it.
    orders = [sorted(blocks, key=lambda block: -block.size)]
    for large in orders[0][:_MOST_STARTS]:
        orders.append(sorted(blocks, key=lambda block: abs(block.first - large.first)))
    places = min((_one_by_one(order + working) for order in orders), key=_end)
    return Placement(
        {tensor: places[block] for tensor, block in tensors.items()},
        [places[block] for block in working],
        [_in_use(places, n) for n in range(len(stages))],
        _end(places),
    )


def _lead(operation: Operation) -> int:
    """Return how far before its input an output must start, to overwrite nothing that is unread."""
    if operation.kind == networks.QUANTIZE:  # It reads in any order.
        return whole_words(operation.pixels)
    if operation.kind >= networks.ADD:
        return 0
    pixels = np.arange(operation.pixels)
    y, x = np.divmod(pixels, operation.out_columns)
    top = np.maximum(y * operation.stride_y - operation.padding_y, 0)
    left = np.maximum(x * operation.stride_x - operation.padding_x, 0)
    first_read = (top * operation.in_columns + left) * operation.in_channels
    unread = np.minimum.accumulate(first_read[::-1])[::-1]
    written = np.minimum(pixels + networks.TILE, operation.pixels) * operation.out_channels
    return whole_words(int((written - unread).max()))


def _one_by_one(blocks: list[_Block]) -> dict[_Block, int]:
    """Put each block where it widens the workspace least, which may be before all the others."""
    places: dict[_Block, int] = {}
    start = end = 0
    for block in blocks:
        barred = [  # Its place must not lie strictly between these.
            (
                at - min(block.leads.get(other, block.size), block.size),
                at + min(other.leads.get(block, other.size), other.size),
            )
            for other, at in places.items()
            if other.first <= block.last and block.first <= other.last
        ]
        edges = {start, *(edge for pair in barred for edge in pair)}
        free = [at for at in edges if not any(low < at < high for low, high in barred)]
        _, places[block] = min((max(end, at + block.size) - min(start, at), at) for at in free)
        start, end = min(start, places[block]), max(end, places[block] + block.size)
    return {block: at - start for block, at in places.items()}


def _end(places: dict[_Block, int]) -> int:
    return max(at + block.size for block, at in places.items())


def _in_use(places: dict[_Block, int], stage: int) -> int:
    spans = [(at, at + one.size) for one, at in places.items() if one.first <= stage <= one.last]
    total = reached = 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
