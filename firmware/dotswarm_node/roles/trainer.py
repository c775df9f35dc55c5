"""The trainer role: trains this board's encoder by gradient descent, as in FedOCS.

Each batch takes three exchanges. TRAIN has the board encode the batch's samples into keys. A round
of pooling finds each feature's maximum. GRADIENT brings those maxima with their gradients, and the
board keeps the gradients of the features that it won. The next TRAIN first applies them.

In training a weight has 16 bits. The high byte is the encoder's own weight, and the low byte lies
at the same offset in a second shard, `low_bytes`.
"""

from array import array

from dotswarm_protocol import encoders, frames, messages, offers, rice
from dotswarm_protocol.floats import DamageError

from ..kernels.families import family
from ..refusal import RefusalError
from .layers import KEEP, UNIT_BYTES, Layers, load_sample

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..interfaces import Handler, TrainingKernels
    from ..memory import Memory, Shard
    from ..node import Node


class _Batch:
    """The batch that one TRAIN describes: its shards, which samples it takes, and their noise.

    Its sample n is the stored one at `(first + n × stride) % held`.
    """

    def __init__(
        self,
        memory: "Memory",
        layers: Layers,
        samples: int,
        low_bytes: int,
        draw: "tuple[int, ...]",
    ) -> None:
        self.layers, self.samples = layers, memory.ready_shard(samples)
        if low_bytes not in memory.shards:
            raise RefusalError(messages.NO_SHARD, 0)
        self.low = memory.shards[low_bytes]
        self.held, self.first, self.stride, self.count, self.seed, self.noise = draw
        if (
            not 0 < 2 * layers.inputs * self.held <= self.samples.size
            or self.low.size < layers.shard.size
            or layers.inputs + sum(shape[2] for shape in layers.shapes) > len(memory.vectors)
        ):
            raise RefusalError(messages.MALFORMED, 0)

    def is_held(self) -> bool:
        """Say whether the board still holds all three of the batch's shards."""
        return self.layers.shard.ready and self.samples.ready and self.low.ready


class Trainer:
    """Serves TRAIN and GRADIENT. The pooling role must be listed before it."""

    name = "trainer"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._pooling = node.role("pooling")
        self._kernels: TrainingKernels = family(node.kernels, "training")
        self._gradient = array("b", bytes(offers.MAX_FEATURES))  # Zero for features not won.
        # The gradients of one layer's units: before their outputs are clipped, and after.
        self._deltas = array("i", range(encoders.MAX_UNITS))
        self._back = array("i", range(encoders.MAX_UNITS))
        self.handlers: dict[int, Handler] = {
            encoders.TRAIN: self._train,
            encoders.GRADIENT: self._take_gradient,
        }
        self._ticket = self._shift = 0
        self.reset()

    def reset(self) -> None:
        """Abandon the current batch."""
        self._data = -1
        self._batch: _Batch | None = None
        self._work: Iterator[None] | None = None

    def step(self) -> int:
        """Learn from one sample, or encode one. After the last, write the REPLY."""
        if self._work is None or self._batch is None:
            return 0
        current = self._data == self._pooling.data == self._node.memory.vectors_for
        if not (current and self._batch.is_held()):
            self.reset()  # Newer work has taken the vectors, or a shard has been freed.
            return 0
        for _ in self._work:
            self._node.wake_in = 1
            return 0
        self._work = None
        return self._node.write(messages.REPLY, (self._ticket, encoders.TRAIN, messages.OK, 0))

    def _train(self, fields: "tuple[int, ...]", left_out: memoryview) -> bool:
        (
            ticket,
            data,
            rank,
            frame_bytes,
            encoder,
            samples,
            low_bytes,
            held,
            first,
            stride,
            count,
            seed,
            noise,
        ) = fields
        memory = self._node.memory
        if data == self._data:
            self._ticket = ticket
            return self._work is None
        layers = Layers(self._node, memory.ready_shard(encoder))
        batch = _Batch(
            memory, layers, samples, low_bytes, (held, first, stride, count, seed, noise)
        )
        if 8 * len(left_out) < count:
            raise RefusalError(messages.MALFORMED, 0)
        if frames.is_newer(data, memory.vectors_for):
            self._pooling.open(data, rank, count * layers.units, 1, frame_bytes)
            last = self._batch if self._batch and self._batch.is_held() else None
            if not batch.low.ready:
                self._clear(batch.low)
            self._ticket, self._data, memory.vectors_for = ticket, data, data
            self._batch, self._work = batch, self._run(last, batch, bytes(left_out))
        return False

    def _take_gradient(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        """Keep the gradient of each feature whose pooled key is this board's own, and not 0."""
        data, first, count, shift = fields
        if first + count > offers.MAX_FEATURES or 127 << shift > encoders.MAX_DELTA:
            raise RefusalError(messages.MALFORMED, 0)
        if data == self._data == self._pooling.data and self._work is None:
            self._shift, keys = shift, self._pooling.keys
            try:
                for index, gradient in enumerate(rice.integers(tail[count:], count)):
                    if keys[first + index] == tail[index] != 0:
                        self._gradient[first + index] = max(-127, min(gradient, 127))
            except DamageError:
                raise RefusalError(messages.MALFORMED, 0) from None
        return False

    def _clear(self, low: "Shard") -> None:
        """Set every low byte to 128, so that a weight's high byte is its nearest 8-bit value."""
        for at in range(low.at, low.at + low.size, 256):
            piece = self._node.memory.arena[at : min(at + 256, low.at + low.size)]
            piece[:] = b"\x80" * len(piece)
        low.ready = True

    def _run(self, last: "_Batch | None", batch: _Batch, left_out: bytes) -> "Iterator[None]":
        """Apply the last batch's gradients, then encode the new batch. Yield after each sample."""
        if last is not None and last.low is batch.low:
            units = last.layers.units
            for position in range(last.count):
                gradient = self._gradient[position * units : (position + 1) * units]
                if any(gradient):
                    self._load(last, position)
                    self._learn(last, gradient)
                    yield
        self._gradient[:] = array("b", bytes(offers.MAX_FEATURES))
        for position in range(batch.count):
            if not left_out[position >> 3] >> (position & 7) & 1:
                self._load(batch, position)
                batch.layers.run(position)
                yield

    def _load(self, batch: _Batch, position: int) -> None:
        """Copy a sample of the batch into the vectors, and add its seeded noise."""
        index, inputs = (batch.first + position * batch.stride) % batch.held, batch.layers.inputs
        load_sample(self._node, batch.samples, index, inputs)
        seed = batch.seed + position * inputs & 0xFFFF
        self._kernels.perturb(self._node.memory.vectors, inputs, seed, batch.noise)

    def _learn(self, batch: _Batch, gradient: "array[int]") -> None:
        """Run the loaded sample forwards, then backpropagate `gradient` and update each layer."""
        arena, vectors = self._node.memory.arena, self._node.memory.vectors
        layers, deltas, back = batch.layers, self._deltas, self._back
        outputs_at = layers.run(KEEP)
        for unit in range(layers.units):
            back[unit] = gradient[unit] << self._shift
        exponent, coarser = 0, encoders.FINE_BITS - encoders.KEY_BITS
        for start, inputs, units, top in reversed(layers.shapes):
            weights_at = layers.shard.at + start
            units_at = weights_at + units * inputs
            # In training all of a layer's units have one shift, so the first gives its scale.
            above, exponent = exponent, max(0, min(arena[units_at + UNIT_BYTES - 1] - coarser, 14))
            shift, coarser = encoders.DELTA_BITS - exponent, 0
            self._kernels.descend_biases(
                arena, vectors, deltas, back, units_at, outputs_at, units, top, above, shift
            )
            outputs_at -= inputs
            low_at = batch.low.at + start
            self._kernels.descend(
                arena, vectors, deltas, back, weights_at, low_at, outputs_at, inputs, units, shift
            )
