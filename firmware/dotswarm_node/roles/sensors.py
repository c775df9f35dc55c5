"""The sensors role: samples a window when the host says, and computes its features.

For inference it goes on to encode them, so that the window ends as keys for pooling.
"""

import struct

from dotswarm_protocol import frames, messages, sensing

from ..kernels.families import family
from ..refusal import RefusalError
from . import sources
from .compressor import MAX_VALUES, Compressor
from .features import Features
from .layers import Layers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..interfaces import Handler
    from ..memory import Shard
    from ..node import Node

_NEAR_US = 2000  # A sample due this soon is waited for in place: the main loop would make it late.
_LONGEST_STEP_US = 500_000  # Fast sampling still lets the main loop run this often.
_TIMED_READS = 8
_SLOW_READ_US = 200_000  # A sensor that takes this long is timed only once.


class Sensors:
    """Serves PROBE and SENSE. The pooling role must be listed before it."""

    name = "sensors"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._pooling = node.role("pooling")
        self._kernels = family(node.kernels, "features")
        self._features = Features(self._kernels, node.memory)
        self._compressor = Compressor(family(node.kernels, "floats"), node.memory.vectors)
        self._source: Any = None
        self._channels = self._state = self._late = self._frame_bytes = 0
        self._shards: list[Shard] = []
        self._error_text = b""
        self.handlers: dict[int, Handler] = {sensing.PROBE: self._probe, sensing.SENSE: self._sense}
        self.reset()
        self._try_source()  # Now, so that its drivers get their memory before the arena does.

    def reset(self) -> None:
        """Abandon the current window."""
        self._data = self._asked = -1
        self._work: Iterator[int | None] | None = None

    def step(self) -> int:
        """Report the window's state if that is due, or else do the next piece of its work."""
        if self._asked >= 0:
            data, self._asked = self._asked, -1
            state = self._state if data == self._data else sensing.MISSED
            return self._node.write(sensing.WINDOW, (data, state, self._late), self._error_text)
        if self._work is None:
            return 0
        current = self._data == self._node.memory.vectors_for
        if not (current and all(shard.ready for shard in self._shards)):
            self.reset()  # Newer work has taken the vectors, or a shard has been freed.
            return 0
        self._node.wake_in = 1
        try:
            for size in self._work:
                return size or 0
            self._state = sensing.READY
        except EOFError:
            self._state = sensing.ENDED
        except Exception as error:  # From the user's code, which must not end the firmware.
            self._state, self._error_text = sensing.FAILED, _describe(error)
        self._work, self._asked = None, self._data
        return 0

    def _try_source(self) -> bytes:
        """Read a sample, and time some more. Return the tail of PROBE's answer."""
        self._channels = least = 0
        try:
            self._source = self._source or sources.open_source(self._node.config["sensors"])
            self._begin(0)
            source, micros = self._source, self._node.platform.micros
            channels = len(sources.first_sample(source))
            # A source with `begin` may play a recording, whose samples are right however late.
            for _ in range(0 if hasattr(source, "begin") else _TIMED_READS):
                start = micros()
                source.read()
                took = micros() - start & frames.ID_MASK  # The clock wraps.
                least = min(least or took, took)
                if least > _SLOW_READ_US:
                    break
        except Exception as error:
            return b"\0" + _describe(error)
        self._channels = channels
        return struct.pack(sensing.PROBED, channels, least)

    def _probe(self, fields: "tuple[int, ...]", tail: memoryview) -> bytes:
        # A PROBE that comes late must not read a sample in the middle of a window.
        return self._try_source() if self._work is None else bytes([self._channels])

    def _sense(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        (
            data,
            number,
            rate,
            window,
            bands,
            start,
            frame_bytes,
            buffer,
            encoder,
            scales,
            sending,
            multiplier,
            exponent,
        ) = fields
        memory = self._node.memory
        if buffer not in memory.shards:
            raise RefusalError(messages.NO_SHARD, 0)
        if not start:
            self._asked = data
        if not start or not frames.is_newer(data, memory.vectors_for):
            return False
        shards = [memory.shards[buffer]]
        inputs = self._channels * (sensing.STATISTICS + bands)
        valid = (
            inputs
            and sensing.MIN_RATE <= rate <= sensing.MAX_RATE
            and 0 < window <= sensing.MAX_WINDOW
            and bands <= sensing.MAX_BANDS
            and not (encoder and sending == sensing.ITS_SAMPLES)  # It would have no features.
            and (not multiplier or -149 <= exponent <= 124)
            and 2 * bands <= sensing.segment_of(window)
            and sensing.buffer_bytes(self._channels, window, bands) <= shards[0].size
        )
        layers = None
        if encoder:
            shards += [memory.ready_shard(encoder), memory.ready_shard(scales)]
            layers = Layers(self._node, shards[1])
            valid = valid and layers.inputs == inputs and shards[2].size >= 4 + 8 * inputs
        if not valid:
            raise RefusalError(messages.MALFORMED, 0)
        shards[0].ready = True
        self._data = memory.vectors_for = data
        self._shards, self._state, self._late, self._error_text = shards, sensing.BUSY, 0, b""
        self._frame_bytes = max(frames.MIN_FRAME_BYTES, min(frame_bytes, len(self._node.outbox)))
        self._work = self._run(number, rate, window, bands, layers, sending, (multiplier, exponent))
        return False

    def _run(
        self,
        number: int,
        rate: int,
        window: int,
        bands: int,
        layers: "Layers | None",
        sending: int,
        grid: "tuple[int, int]",
    ) -> "Iterator[int | None]":
        """Sample a window, then compute, send and encode what was asked for, in steps."""
        each = 4 * (sensing.STATISTICS + bands)
        samples_at = self._channels * each
        self._begin(number * window)
        self._node.platform.collect()  # Now, so that no collection delays a sample.
        yield from self._sample(rate, window, samples_at)
        for channel in range(self._channels):
            at = samples_at + 4 * window * channel
            if sending == sensing.ITS_SAMPLES:
                yield from self._send(at, channel * window, window, grid)
                continue
            yield from self._features.compute(
                self._shards[0], at, window, bands, channel * each, b""
            )
        if sending == sensing.ITS_FEATURES:
            yield from self._send(0, 0, samples_at // 4, grid)
        if layers is not None:
            self._encode(layers)

    def _send(self, at: int, first: int, left: int, grid: "tuple[int, int]") -> "Iterator[int]":
        """Send `left` floats of the buffer, from byte `at`, in SAMPLES that each decode alone."""
        room, count = messages.tail_room(sensing.SAMPLES, self._frame_bytes), MAX_VALUES
        while left:
            count, start = min(count, left), self._shards[0].at + at
            payload = self._compressor.encode(
                self._node.memory.arena[start : start + 4 * count], *grid
            )
            if len(payload) > room:
                count = count * room // len(payload) * 15 // 16
                continue
            yield self._node.write(sensing.SAMPLES, (self._data, first, count), payload)
            at, first, left = at + 4 * count, first + count, left - count

    def _begin(self, index: int) -> None:
        if hasattr(self._source, "begin"):
            self._source.begin(index)

    def _sample(self, rate: int, window: int, samples_at: int) -> "Iterator[None]":
        """Fill the buffer at `rate` mHz, yielding whenever the next sample is not yet near."""
        # Each look-up of a name costs a board hundreds of instructions, so all are done first.
        node, buffer, channels, mask = self._node, self._shards[0], self._channels, frames.ID_MASK
        micros, pause, read = node.platform.micros, node.platform.pause, self._source.read
        arena, store, stride = node.memory.arena, struct.pack_into, 4 * window
        period, remainder = divmod(1_000_000_000, rate)
        half, near, longest, sequences = mask // 2, _NEAR_US, _LONGEST_STEP_US, (tuple, list)
        due = served_at = micros()
        owed = 0  # The fraction of a µs that `due` lags by, in units of 1 / `rate`.
        for offset in range(samples_at, samples_at + stride, 4):
            now = micros()
            while True:
                wait = due - now & mask  # The clock wraps.
                if wait > half:
                    wait = wait - mask - 1
                if wait <= near and now - served_at & mask <= longest:
                    break
                node.wake_in = max(1, wait - near // 2)
                yield
                now = served_at = micros()
            if wait > 0:
                pause(wait)
            elif -wait > period // 2:
                self._late += 1
            values = read()
            if not isinstance(values, sequences):
                values = sources.as_channels(values)
            if len(values) != channels:
                raise ValueError("read() changed its count of numbers")
            at = buffer.at + offset
            for value in values:
                store("<f", arena, at, value)
                at += stride
            owed += remainder
            due, owed = due + period + owed // rate & mask, owed % rate

    def _encode(self, layers: Layers) -> None:
        """Scale the features, and encode them into keys for pooling."""
        memory = self._node.memory
        buffer, _, scales = self._shards
        self._kernels.standardize(
            memory.arena, memory.vectors, buffer.at, scales.at + 4, layers.inputs
        )
        (rank,) = struct.unpack_from(sensing.RANK, memory.arena, scales.at)
        self._pooling.open(self._data, rank, layers.units, 1, self._frame_bytes)
        if self._pooling.data == self._data:  # False if newer keys have come meanwhile.
            layers.run(0)


def _describe(error: Exception) -> bytes:
    return f"{type(error).__name__}: {error}".encode()[:160]
