"""The sensors role: samples all the time, and computes each frame's features as it becomes whole.

The host asks for one window after another. The board then puts that window's features together and,
for inference, encodes them into keys for pooling. Without frames, a whole window counts as one.
"""

import struct

from dotswarm_protocol import frames, messages, sensing

from ..kernels.families import family
from ..refusal import RefusalError
from . import sources
from .compressor import MAX_VALUES, Compressor
from .features import Features
from .layers import Layers, open_watch
from .ring import Ring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..interfaces import Handler
    from ..memory import Shard
    from ..node import Node

_IDLE = -1  # What the work yields when it has to wait.
_TIMED_READS = 8
_SLOW_READ_US = 200_000  # A sensor that takes this long is timed only once.


class Sensors:
    """Serves PROBE, STREAM and NEXT. The pooling role must be listed before it."""

    name = "sensors"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._pooling = node.role("pooling")
        self._kernels = family(node.kernels, "features")
        self._features = Features(self._kernels, node.memory)
        floats = family(node.kernels, "floats")
        self._compressor = Compressor(floats, node.memory.vectors, self._pooling.keys)
        self._ring = Ring(node, floats)
        # The first slot of the window that was asked for, and the frames computed from there on.
        self._slot = self._made = 0
        self._number = self._state = self._lost = self._frame_bytes = 0
        self._rank = self._copies = 0  # The second counts the times that a report is sent again.
        self._may_be_silent = False
        self.handlers: dict[int, Handler] = {
            sensing.PROBE: self._probe,
            sensing.STREAM: self._open,
            sensing.NEXT: self._next,
        }
        self.reset()
        self._try_source()  # Now, so that its drivers get their memory before the arena does.

    def reset(self) -> None:
        """Stop sampling, and let go of all that would cut a full heap into pieces."""
        self._tail = self._edges = b""
        self._shape: tuple[int, ...] = ()
        self._sending: tuple[int, ...] = ()
        self._layers: Layers | None = None
        self._watch: Any = None
        self._stream = self._data = self._asked = -1
        self._shards: list[Shard] = []
        self._work: Iterator[int | None] | None = None

    def step(self) -> int:
        """Report a window's state if that is due. Or take the due samples, and work a little."""
        node = self._node
        if self._asked >= 0:
            data = self._asked
            if self._copies:
                self._copies -= 1
            else:
                self._asked = -1
            state = self._state if data == self._data else sensing.MISSED
            return node.write(sensing.WINDOW, (data, state, self._lost), self._tail)
        if self._work is None:
            return 0
        for shard in self._shards:
            if not shard.ready:
                self.reset()
                return 0
        wait, size = self._ring.gather(), None
        # If newer work has taken the vectors, the samples wait until the host's next request.
        if self._data == node.memory.vectors_for:
            size = next(self._work)
            if size == _IDLE:
                size = None
            else:
                wait = 1
        if not 0 < node.wake_in < wait:
            node.wake_in = wait
        return size or 0

    def _try_source(self) -> bytes:
        """Read a sample, and time some more. Return the tail of PROBE's answer."""
        ring = self._ring
        ring.channels = least = 0
        try:
            source = ring.source = ring.source or sources.open_source(self._node.config["sensors"])
            micros, plays = self._node.platform.micros, hasattr(source, "begin")
            if plays:
                source.begin(0)
            channels = len(sources.first_sample(source))
            for _ in range(0 if plays or sources.form_of(source) >= 0 else _TIMED_READS):
                start = micros()
                source.read()
                took = micros() - start & frames.ID_MASK  # The clock wraps.
                least = min(least or took, took)
                if least > _SLOW_READ_US:
                    break
        except Exception as error:
            return b"\0" + sources.describe(error)
        ring.channels = channels
        return struct.pack(sensing.PROBED, channels, least)

    def _probe(self, fields: "tuple[int, ...]", tail: memoryview) -> bytes:
        if self._stream >= 0 and self._shards[0].ready:  # Its samples must not be disturbed.
            return struct.pack(sensing.PROBED, self._ring.channels, 0)
        return self._try_source()

    def _open(self, fields: "tuple[int, ...]", tail: memoryview) -> bytes:
        (
            _,
            stream,
            period,
            fraction,
            rate,
            window,
            hop,
            frame_count,
            bands,
            room,
            slots,
            frame_bytes,
            buffer,
            encoder,
            scales,
            watch,
            sending,
            multiplier,
            exponent,
        ) = fields
        memory, channels = self._node.memory, self._ring.channels
        if buffer not in memory.shards:
            raise RefusalError(messages.NO_SHARD, 0)
        shards = [memory.shards[buffer]]
        if stream < self._stream or (stream == self._stream and shards[0] is self._shards[0]):
            return b""  # The request is late, or repeated.
        frame = window // (frame_count or 1)
        inputs = channels * (sensing.STATISTICS + bands) * frame_count
        at = sensing.ring_at(channels, bands, frame_count, slots)
        valid = (
            inputs
            and period
            and 0 < hop <= window <= sensing.MAX_WINDOW
            and 0 < frame <= room
            and (frame_count == 1 or not hop % frame)
            and (
                frame_count == 1 and not (slots or encoder)
                if sending == sensing.ITS_SAMPLES
                else slots >= frame_count
            )
            and (not multiplier or -149 <= exponent <= 124)
            and len(tail) in (0, bands)
            and all(0 < edge <= tail[-1] for edge in tail)
            and max(bands, tail[-1] if tail else 0)
            <= min(sensing.MAX_BANDS, sensing.segment_of(frame) // 2)
            and at + sensing.ring_bytes(channels, room) <= shards[0].size
        )
        layers = watching = None
        if encoder:
            shards += [memory.ready_shard(encoder), memory.ready_shard(scales)]
            if watch:
                shards.append(memory.ready_shard(watch))
            watching = open_watch(self._node, shards[3 if watch else 1])
            if watch or not watching:
                layers = Layers(self._node, shards[1])
                valid = valid and layers.inputs == inputs
            valid = (
                valid
                and shards[2].size >= (4 + 8 * inputs if layers else 4)
                and (not watching or watching.suits(channels, inputs))
            )
        if not valid:
            raise RefusalError(messages.MALFORMED, 0)
        self.reset()
        try:
            self._ring.open(shards[0], at, room, (period, fraction, rate, frame, window))
        except Exception as error:
            return sources.describe(error)
        shards[0].ready, self._watch = True, watching
        if encoder:
            (self._rank,) = struct.unpack_from(sensing.RANK, memory.arena, shards[2].at)
        self._stream, self._shards, self._layers, self._edges = stream, shards, layers, bytes(tail)
        self._shape = window, hop, frame_count, bands, slots, room, at + sensing.BLOCK_BYTES
        self._sending = sending, multiplier, exponent
        self._frame_bytes = max(frames.MIN_FRAME_BYTES, min(frame_bytes, len(self._node.outbox)))
        return b""

    def _next(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        data, stream, number, ahead, wait, flags = fields
        memory, ring = self._node.memory, self._ring
        due = self._node.platform.micros() + wait & frames.ID_MASK
        if stream != self._stream or not self._shards[0].ready:
            raise RefusalError(messages.NO_SHARD, 0)
        if flags & sensing.REPORT:
            self._asked = data
        if not frames.is_newer(data, memory.vectors_for):
            return False
        window, hop, frame_count, _, slots, _, _ = self._shape
        passed = number - self._number & frames.ID_MASK
        gone = passed if frame_count == 1 else passed * hop * frame_count // window
        is_kept = self._work is not None and not flags & sensing.AFRESH
        is_kept = is_kept and (gone <= self._made if slots else passed * hop <= ring.count)
        if is_kept and self._watch and not (self._layers or ring.bad_to):
            # The host does not wait for a silent board, so it may have passed windows by.
            for late in range(self._state != sensing.BUSY, passed):
                first = late * gone // passed
                if first + frame_count <= self._made:
                    self._assemble(self._slot + first)
                    self._watch.judge(self._kernels, self._shards[0].at)
        rank = self._rank
        self._may_be_silent = rank >> 3 < len(tail) and bool(tail[rank >> 3] >> (rank & 7) & 1)
        if is_kept and slots:
            self._slot, self._made = (self._slot + gone) % slots, self._made - gone
        elif is_kept:
            ring.drop(passed * hop)
        if not (is_kept and ring.follow(passed * hop, ahead, due)):
            ring.restart(number * hop, ahead, due)
            self._made = 0
        self._data = memory.vectors_for = data
        self._number, self._state, self._tail = number, sensing.BUSY, b""
        self._work = self._run()
        return False

    def _run(self) -> "Iterator[int | None]":
        """Compute frames while there are slots, and deliver the window once it is whole."""
        window, hop, frame_count, bands, slots, room, samples_at = self._shape
        ring, frame, each = self._ring, window // frame_count, 4 * (sensing.STATISTICS + bands)
        while True:
            is_awaited = self._state == sensing.BUSY
            if is_awaited and (self._made >= frame_count if slots else ring.count >= window):
                yield from self._deliver()
            elif self._made < slots and ring.count - ring.first >= frame:
                at = (frame_count + (self._slot + self._made) % slots) * ring.channels * each
                try:
                    for row in range(samples_at, samples_at + 4 * room * ring.channels, 4 * room):
                        buffer, edges = self._shards[0], self._edges
                        yield from self._features.compute(buffer, row, frame, bands, at, edges)
                        at += each
                except ValueError as error:
                    if ring.bad_to <= ring.first:  # Otherwise the cause is known already.
                        ring.spoil(ring.first, ring.first + frame, sources.describe(error))
                ring.drop(hop if frame_count == 1 else frame)
                self._made += 1
                yield 0
            elif is_awaited and ring.has_ended:
                self._state, self._asked = sensing.ENDED, self._data
                yield 0
            else:
                yield _IDLE

    def _deliver(self) -> "Iterator[int]":
        """Put the window's features together, send and encode what was asked for, and report."""
        window, _, frame_count, bands, slots, room, samples_at = self._shape
        ring, each, state = self._ring, 4 * (sensing.STATISTICS + bands), sensing.READY
        has_news = True
        if ring.bad_from < min(window, ring.bad_to):
            state, self._tail = sensing.FAILED if ring.error else sensing.MISSED, ring.error
        elif not slots:
            for channel in range(ring.channels):
                yield from self._send(samples_at + 4 * room * channel, channel * window, window)
        else:
            self._assemble(self._slot)
            if self._sending[0] == sensing.ITS_FEATURES:
                yield from self._send(0, 0, ring.channels * frame_count * each // 4)
            if self._watch:
                self._watch.judge(self._kernels, self._shards[0].at)
                has_news, key, self._tail = self._watch.report()
            if self._layers is not None:
                self._encode(self._layers)
            elif self._watch and self._open_keys(1, self._watch.width):
                struct.pack_into("<I", self._pooling.keys, 0, key)
        self._lost = min(ring.lost, 0xFFFF)
        ring.lost -= self._lost
        self._state = state
        if has_news or self._lost or not self._may_be_silent:
            # The host would take a lost report for silence, and not ask again.
            self._asked, self._copies = self._data, int(self._may_be_silent)
        yield 0

    def _assemble(self, first: int) -> None:
        """Copy the features of the window that starts in slot `first` to the buffer's start."""
        _, _, frame_count, bands, slots, _, _ = self._shape
        channels, each = self._ring.channels, 4 * (sensing.STATISTICS + bands)
        arena, start = self._node.memory.arena, self._shards[0].at
        for n in range(channels * frame_count):
            slot = frame_count + (first + n % frame_count) % slots
            at, to = start + (slot * channels + n // frame_count) * each, start + n * each
            arena[to : to + each][:] = arena[at : at + each]

    def _send(self, at: int, first: int, left: int) -> "Iterator[int]":
        """Send `left` floats of the buffer, from byte `at`, in SAMPLES that each decode alone."""
        room, count = messages.tail_room(sensing.SAMPLES, self._frame_bytes), MAX_VALUES
        # The compressor borrows the pooling role's keys, which a newer round may have taken.
        while left and not frames.is_newer(self._pooling.data, self._data):
            count, start = min(count, left), self._shards[0].at + at
            payload = self._compressor.encode(
                self._node.memory.arena[start : start + 4 * count], *self._sending[1:]
            )
            if len(payload) > room:
                count = count * room // len(payload) * 15 // 16
                continue
            yield self._node.write(sensing.SAMPLES, (self._data, first, count), payload)
            at, first, left = at + 4 * count, first + count, left - count

    def _encode(self, layers: Layers) -> None:
        """Scale the features, and encode them into keys for pooling."""
        memory = self._node.memory
        buffer, scales = self._shards[0], self._shards[2]
        self._kernels.standardize(
            memory.arena, memory.vectors, buffer.at, scales.at + 4, layers.inputs
        )
        if self._open_keys(layers.units, 1):
            layers.run(0)

    def _open_keys(self, count: int, width: int) -> bool:
        """Start the window's keys for pooling. Return False if newer ones have come meanwhile."""
        self._pooling.open(self._data, self._rank, count, width, self._frame_bytes)
        return bool(self._pooling.data == self._data)
