"""Runs an encoder's layers, which lie in a shard, in integers on a sample in the vectors."""

import struct
from array import array

from dotswarm_protocol import encoders, messages

from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..memory import Shard
    from ..node import Node

UNIT_BYTES = struct.calcsize(encoders.UNIT)


def load_sample(node: "Node", samples: "Shard", index: int, inputs: int) -> None:
    """Copy one stored sample into the start of the board's vectors."""
    at = samples.at + 2 * inputs * index
    node.kernels.widen(node.memory.vectors, 0, node.memory.arena[at : at + 2 * inputs], inputs)


class Layers:
    """The layers of an encoder in a shard. `dotswarm_protocol.encoders` has the layout."""

    def __init__(self, node: "Node", shard: "Shard", sums: memoryview) -> None:
        """Refuse a malformed shard. Kernels check no bounds, so all that they index is checked."""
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
        self._node, self._sums = node, sums

    def encode(self, keys: "array[int]", position: int) -> None:
        """Run the encoder, and store its outputs as the keys of a round's sample at `position`."""
        self.run(keep=False)
        vectors, first = self._node.memory.vectors, position * self.units
        for unit in range(self.units):
            keys[first + unit] = vectors[unit]

    def run(self, keep: bool) -> int:
        """Run every layer on the loaded sample; return where in the vectors the outputs are.

        With `keep`, each layer's outputs follow its inputs. Otherwise they overwrite them.
        """
        arena, vectors, sums = self._node.memory.arena, self._node.memory.vectors, self._sums
        first, total = 0, array("i", [0])
        for start, inputs, units, top in self.shapes:
            total[0], at = sum(memoryview(vectors)[first : first + inputs]), self.shard.at + start
            self._node.kernels.multiply(
                arena, vectors, sums, total, at, first, 0, units, inputs, 1, 1
            )
            at += units * inputs
            first += inputs * keep
            for unit in range(units):
                bias, shift = struct.unpack_from(encoders.UNIT, arena, at + UNIT_BYTES * unit)
                output = (struct.unpack_from("<i", sums, 4 * unit)[0] + bias) >> shift
                vectors[first + unit] = 0 if output < 0 else top if output > top else output
        return first
