"""Runs an encoder on one sample, in integers. The encoder, trainer and sensors roles use it."""

import struct
from array import array

from dotswarm_protocol import encoders, messages, offers

from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interfaces import PoolingKernels
    from ..memory import Shard
    from ..node import Node

UNIT_BYTES = struct.calcsize(encoders.UNIT)
KEEP = -1  # As the position in `Layers.run`, it keeps every layer's outputs, for training.


def load_sample(node: "Node", samples: "Shard", index: int, inputs: int) -> None:
    """Copy one stored sample into the start of the board's vectors."""
    at = samples.at + 2 * inputs * index
    node.kernels.widen(node.memory.vectors, 0, node.memory.arena[at : at + 2 * inputs], inputs, 2)


def open_watch(node: "Node", shard: "Shard") -> "Any":
    """Return the watch in a shard, or None if it holds an encoder or the board has no alarms."""
    for role in node.roles:
        if role.name == "alarms" and shard.size and not node.memory.arena[shard.at]:
            return node.role("alarms").open(shard)
    return None


class Layers:
    """The layers of an encoder in a shard. `dotswarm_protocol.encoders` has the layout."""

    width = 1  # The bytes of a key.

    def __init__(self, node: "Node", shard: "Shard") -> None:
        """Read the layers' shapes. Refuse a malformed shard, since kernels check no bounds."""
        memory = node.memory
        (count,) = struct.unpack_from(encoders.COUNT, memory.arena, shard.at)
        at = struct.calcsize(encoders.COUNT)
        shapes: list[tuple[int, int, int, int]] = []  # Offset of the weights, inputs, units, top.
        for _ in range(min(count, encoders.MAX_LAYERS)):
            start = at + struct.calcsize(encoders.LAYER)
            if start > shard.size:
                break
            inputs, units, top = struct.unpack_from(encoders.LAYER, memory.arena, shard.at + at)
            at = start + units * (inputs + UNIT_BYTES)
            fits = inputs == shapes[-1][2] if shapes else 0 < inputs <= len(memory.vectors)
            if at > shard.size or not fits or not 0 < units <= encoders.MAX_UNITS:
                break
            shapes.append((start, inputs, units, top))
        if not shapes or len(shapes) != count or shapes[-1][3] > 255:
            raise RefusalError(messages.MALFORMED, 0)
        self.shard, self.shapes = shard, shapes
        self.inputs, self.units = shapes[0][1], shapes[-1][2]
        self._node, self._total = node, array("i", [0])
        self._pooling = node.role("pooling")
        # An encoder's keys take a byte each, which leaves room for a layer's sums after them.
        self._sums = self._pooling.keys[offers.MAX_FEATURES :]

    def run(self, position: int) -> int:
        """Run every layer on the loaded sample; return where in the vectors the outputs are.

        The outputs become the keys of the round's sample at `position`. With KEEP in its place,
        no key changes, and each layer's outputs follow its inputs instead of overwriting them.
        The pooling role must have been opened for this encoder's keys.
        """
        node, keys = self._node, self._pooling.keys
        kernels: PoolingKernels = self._pooling.kernels
        arena, vectors = node.memory.arena, node.memory.vectors
        sums, total, first = self._sums, self._total, 0
        for shape in self.shapes:
            start, inputs, units, top = shape
            at = self.shard.at + start
            node.kernels.add_up(memoryview(vectors)[first:] if first else vectors, total, inputs, 1)
            node.kernels.multiply(arena, vectors, sums, total, at, first, 0, units, inputs, 1, 1)
            if position == KEEP:
                first += inputs
            at += units * inputs
            keys_at = position * units if shape is self.shapes[-1] else -1
            kernels.activate(arena, sums, vectors, keys, at, first, keys_at, units, top)
        return first
