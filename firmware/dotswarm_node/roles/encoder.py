"""The encoder role: runs a small integer network on stored samples, to make keys for pooling."""

from dotswarm_protocol import encoders, frames, messages

from ..refusal import RefusalError
from .layers import Layers, load_sample, open_watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interfaces import Handler
    from ..memory import Shard
    from ..node import Node


class Encoder:
    """Serves ENCODE, with an encoder or a watch. The pooling role must be listed before it."""

    name = "encoder"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._pooling: Any = node.role("pooling")
        self.handlers: dict[int, Handler] = {encoders.ENCODE: self._encode}
        self._ticket = self._first = self._count = self._done = 0
        self.reset()

    def reset(self) -> None:
        """Abandon the samples that are being encoded."""
        self._data = -1
        self._work: tuple[Layers, Shard] | None = None  # The encoder and the samples, while busy.

    def step(self) -> int:
        """Encode one sample. After the last, write the REPLY."""
        if self._work is None:
            return 0
        layers, samples = self._work
        current = self._data == self._pooling.data == self._node.memory.vectors_for
        if not (current and layers.shard.ready and samples.ready):
            self._work = None  # Newer work has taken the vectors, or a shard has been freed.
            return 0
        load_sample(self._node, samples, self._first + self._done, layers.inputs)
        layers.run(self._done)
        self._done += 1
        if self._done < self._count:
            self._node.wake_in = 1
            return 0
        self._work = None
        return self._node.write(messages.REPLY, (self._ticket, encoders.ENCODE, messages.OK, 0))

    def _encode(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        ticket, data, rank, frame_bytes, encoder, samples, first, count = fields
        memory = self._node.memory
        if data == self._data:
            self._ticket = ticket
            return self._done == self._count
        stored = memory.ready_shard(samples)
        shard = memory.ready_shard(encoder)
        layers: Layers = open_watch(self._node, shard) or Layers(self._node, shard)
        if not count or 2 * layers.inputs * (first + count) > stored.size:
            raise RefusalError(messages.MALFORMED, 0)
        # A late request must not take the vectors from a newer job.
        if frames.is_newer(data, memory.vectors_for):
            self._pooling.open(data, rank, count * layers.units, layers.width, frame_bytes)
            self._ticket, self._data, memory.vectors_for = ticket, data, data
            self._work = layers, stored
            self._first, self._count, self._done = first, count, 0
        return False
