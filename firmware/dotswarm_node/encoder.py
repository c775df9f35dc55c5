"""The encoder role: turns stored samples into keys for pooling, in integers, a sample a step."""

import struct

from dotswarm_protocol import encoders, frames, messages

from .refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .interfaces import Handler
    from .memory import Shard
    from .node import Node

_UNIT_BYTES = struct.calcsize(encoders.UNIT)


class Encoder:
    """It needs the pooling role, listed before it."""

    name = "encoder"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._pooling: Any = {role.name: role for role in node.roles}["pooling"]
        self._sums = memoryview(bytearray(4 * encoders.MAX_UNITS))
        self.handlers: dict[int, Handler] = {messages.ENCODE: self._encode}
        self._ticket = self._first = self._count = self._done = 0
        self._layers: list[tuple[int, int, int, int]] = []  # Offset of weights, inputs, units, top.
        self.reset()

    def reset(self) -> None:
        self._data = -1
        self._shards: tuple[Shard, Shard] | None = None  # The encoder and the samples, while busy.

    def step(self) -> int:
        if self._shards is None:
            return 0
        model, samples = self._shards
        current = self._data == self._pooling.data == self._node.memory.vectors_for
        if not (current and model.ready and samples.ready):
            self._shards = None  # The master has moved on.
            return 0
        self._encode_sample(model, samples)
        self._done += 1
        if self._done < self._count:
            self._node.wake_in = 1
            return 0
        self._shards = None
        self._node.begin(messages.REPLY)
        outbox, fields = self._node.outbox, (self._ticket, messages.ENCODE, messages.OK, 0)
        return frames.seal(outbox, messages.pack(outbox, messages.REPLY, fields))

    def _encode(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        ticket, data, rank, frame_bytes, model_number, samples_number, first, count = fields
        memory = self._node.memory
        if data == self._data:
            self._ticket = ticket
            return self._done == self._count
        model, samples = memory.shards.get(model_number), memory.shards.get(samples_number)
        if model is None or samples is None or not (model.ready and samples.ready):
            raise RefusalError(messages.NO_SHARD, 0)
        layers = self._read_layers(model)
        if not count or 2 * layers[0][1] * (first + count) > samples.size:
            raise RefusalError(messages.MALFORMED, 0)
        # A late request must not take the vectors from a newer job.
        if frames.is_newer(data, memory.vectors_for):
            self._pooling.open(data, rank, count * layers[-1][2], 1, frame_bytes)
            self._ticket, self._data, memory.vectors_for = ticket, data, data
            self._shards, self._layers = (model, samples), layers
            self._first, self._count, self._done = first, count, 0
        return False

    def _read_layers(self, model: "Shard") -> "list[tuple[int, int, int, int]]":
        """Kernels check no bounds, so everything that they index by is checked here."""
        memory = self._node.memory
        (count,) = struct.unpack_from(encoders.COUNT, memory.arena, model.at)
        at = struct.calcsize(encoders.COUNT)
        layers: list[tuple[int, int, int, int]] = []
        for _ in range(min(count, encoders.MAX_LAYERS)):
            start = at + struct.calcsize(encoders.LAYER)
            if start > model.size:
                break
            inputs, units, top = struct.unpack_from(encoders.LAYER, memory.arena, model.at + at)
            at = start + units * (inputs + _UNIT_BYTES)
            fits = inputs == layers[-1][2] if layers else 0 < inputs <= len(memory.vectors)
            if at > model.size or not fits or not 0 < units <= encoders.MAX_UNITS:
                break
            layers.append((start, inputs, units, top))
        if not layers or len(layers) != count or layers[-1][3] > 255:
            raise RefusalError(messages.MALFORMED, 0)
        return layers

    def _encode_sample(self, model: "Shard", samples: "Shard") -> None:
        kernels, arena, vectors = (
            self._node.kernels,
            self._node.memory.arena,
            self._node.memory.vectors,
        )
        units = self._layers[0][1]
        at = samples.at + 2 * units * (self._first + self._done)
        kernels.widen(vectors, 0, arena[at : at + 2 * units], units)
        for start, inputs, units, top in self._layers:
            total, at = sum(memoryview(vectors)[:inputs]), model.at + start
            kernels.multiply(arena, vectors, self._sums, at, 0, 0, units, inputs, 1, total)
            at += units * inputs
            for unit in range(units):
                bias, shift = struct.unpack_from(encoders.UNIT, arena, at + _UNIT_BYTES * unit)
                output = (struct.unpack_from("<i", self._sums, 4 * unit)[0] + bias) >> shift
                vectors[unit] = max(0, min(output, top))
        keys = self._pooling.keys
        for unit in range(units):
            keys[self._done * units + unit] = vectors[unit]
