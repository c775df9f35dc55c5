"""Keeps a board's newest samples, and takes more from its sensor as the clock makes them due.

Samples are numbered from the start of the window that the host last asked for, so every number
stays a small integer. Each channel's lie in order from the start of its row, as kernels need them.
"""

import struct

from dotswarm_protocol import frames, sensing

from . import sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..memory import Shard
    from ..node import Node

_HALF = 1 << 29  # Of the clock's range.
_LONGEST_US = 200_000_000
_NEAR_US = 600  # A sample due this soon is waited for in place: the main loop would make it late.
_BURST_US = 10_000  # Fast sampling still lets the main loop run this often.
_POLL_US = 10_000  # Between two looks at a block source.
_BLOCKS_A_STEP = 16
# A block source has its own clock, and may hold samples back. So its lag behind the board's clock
# is the least in some polls. A little is drift, and more is loss. A long lag is loss at once.
_POLLS, _DRIFT_US, _HOLE_US = 32, 12_000, 100_000
_CREEP_BITS = 13  # The host's clock may run slower than the board's by one part in 2^13.
_ASTRAY_US = 2_000_000


class Ring:
    """The samples from number `first` up to `count`, in a shard. `sensing` has the layout.

    Those from `bad_from` up to `bad_to` are not to be used, for the reason in `error`.
    """

    def __init__(self, node: "Node", kernels: "Any") -> None:
        self._memory, self._platform, self._kernels = node.memory, node.platform, kernels
        self.source: Any = None
        # Every attribute is made at boot, since a full heap has no room for their table to grow.
        self._buffer: Any = None
        self.channels = self.lost = self.first = self.count = self.bad_from = self.bad_to = 0
        self._at = self._room = self._frame = self._window = self._form = self._index = 0
        self._period = self._fraction = self._rate = self._wake_at = 0
        self._ticked = self._due = self._owed = 0  # Samples due so far, and when the next is.
        self._doubt = 0  # The µs by which the last request found the clock ahead.
        self._slip = 0  # The samples that `drop` has yet to make up for.
        self._least = self._polls = 0  # A block source's least lag, in so many polls.
        self._dry = 0  # The samples that have been lost in a row.
        self.has_ended = self._plays = self._is_stale = self._must_begin = False
        self.error, self._format = b"", ""

    def open(self, buffer: "Shard", at: int, room: int, pace: "tuple[int, ...]") -> None:
        """Start the sensor, with its block and its rows of `room` samples from byte `at` on."""
        self._buffer, self._at, self._room, self.lost = buffer, at, room, 0
        self._period, self._fraction, self._rate, self._frame, self._window = pace
        self._plays = hasattr(self.source, "begin")  # A recording, which is right however late.
        self._form = sources.form_of(self.source)
        self._format = f"<{self.channels}f"
        if self._form >= 0 and not self._plays:
            self.source.start(self._rate)

    def restart(self, index: int, ahead: int, due: int) -> None:
        """Begin afresh, with `ahead` samples past and the next one `due`. Sample 0 has `index`."""
        self._index, self._ticked, self._due, self._owed = index, ahead, due, 0
        self.count = self.bad_to = 0 if self._plays else max(0, ahead)
        self.first = self.bad_from = self._slip = self._polls = self._dry = self._doubt = 0
        self.error, self.has_ended = b"", False
        self._is_stale, self._must_begin, self._wake_at = True, True, self._platform.micros()

    def follow(self, passed: int, ahead: int, due: int) -> bool:
        """Number samples from `passed` on, and follow the host's clock. Say if that was near.

        A frame can be late but never early. So the clock jumps forward, and only creeps back,
        as far as two frames in a row agree.
        """
        self._index += passed
        self.first -= passed
        self.count -= passed
        self._ticked -= passed
        self.bad_from, self.bad_to = max(0, self.bad_from - passed), max(0, self.bad_to - passed)
        self._must_begin, self._wake_at = True, self._platform.micros()
        apart, creep = ahead - self._ticked, passed * self._period >> _CREEP_BITS
        error = due - self._due & frames.ID_MASK
        if error >= _HALF:
            error = error - _HALF - _HALF
        error -= apart * self._period + (apart * self._fraction >> sensing.FRACTION_BITS)
        step = min(error, self._doubt, creep)
        self._due, self._doubt = self._due + step & frames.ID_MASK, error - step
        if error < 0 and not self._plays:
            self._slip -= -error // self._period
        return abs(error) < _ASTRAY_US + creep

    def drop(self, count: int) -> None:
        """Forget the oldest samples: a few more or fewer, to make up for the sensor's drift."""
        held = self.count - self.first
        gone = max(0, min(count + self._slip, held))
        self.first += count
        self.count -= gone - count
        self._slip -= gone - count
        arena, at = self._memory.arena, self._buffer.at + self._at + sensing.BLOCK_BYTES
        size = 4 * (min(held, self._room) - gone)
        for _ in range(self.channels if size > 0 else 0):
            arena[at : at + size][:] = arena[at + 4 * gone : at + 4 * gone + size]
            at += 4 * self._room
        self._wake_at = self._platform.micros()

    def spoil(self, first: int, end: int, error: bytes) -> None:
        """Mark some samples as unfit for any window."""
        if self.bad_to == self.bad_from or first < self.bad_from:
            self.bad_from = first
        self.bad_to, self.error = max(end, self.bad_to), error

    def gather(self) -> int:
        """Take the samples that are due. Return the µs until this should be called again."""
        now = self._platform.micros()
        wait = self._wake_at - now & frames.ID_MASK
        if 0 < wait < _HALF:
            return wait
        wait = self._tick(now)
        if self.has_ended:
            return _LONGEST_US
        try:
            if self._must_begin:
                self._must_begin = False
                if self._plays:
                    self.source.begin(self._index + self.count)
                elif self._form >= 0 and self._dry > self._window:  # It may have lost power.
                    self.source.start(self._rate)
            wait = self._read_samples(now, wait) if self._form < 0 else self._read_blocks(wait)
        except EOFError:
            self.has_ended = True
        except Exception as error:  # From the user's code, which must not end the firmware.
            lag = max(0, self._ticked - self.count + self._slip)
            self.spoil(self.count, self.count + lag, sources.describe(error))
            self.count += lag
            self._dry += lag
            self._must_begin, wait = self._plays, max(wait, _POLL_US)
        self._wake_at = now + wait & frames.ID_MASK
        return max(1, wait - (self._platform.micros() - now & frames.ID_MASK))

    def _tick(self, now: int) -> int:
        """Count the samples that have come due, and return the µs until the next does."""
        while True:
            late = now - self._due & frames.ID_MASK
            if late >= _HALF:
                return self._due - now & frames.ID_MASK
            count = late // (self._period + 1) + 1
            owed = self._owed + count * self._fraction
            late = count * self._period + (owed >> sensing.FRACTION_BITS)
            self._due = self._due + late & frames.ID_MASK
            self._owed = owed & (1 << sensing.FRACTION_BITS) - 1
            self._ticked += count

    def _read_samples(self, start: int, wait: int) -> int:
        """Call `read()` for each sample that is due or near. Return when to go on, from `start`."""
        platform, spent = self._platform, 0
        while self.count - self.first < self._room:
            lag = self._ticked - self.count + self._slip
            if lag > 0:
                values = self.source.read()
                if type(values) is not tuple:
                    values = sources.as_channels(values)
                if len(values) != self.channels:
                    raise ValueError("read() changed its count of numbers")
                struct.pack_into(
                    self._format, self._memory.arena, self._buffer.at + self._at, *values
                )
                if lag > 1 and not self._plays:
                    self._lose(lag - 1)
                if self.count - self.first < self._room:
                    self._store(1, 0)
                    self._dry = 0
            elif wait <= _NEAR_US:
                platform.pause(wait)
            now = platform.micros()
            wait, spent = self._tick(now), now - start & frames.ID_MASK
            if self._ticked - self.count + self._slip <= 0 and wait > _NEAR_US:
                return spent + wait - _NEAR_US // 2
            if spent > _BURST_US:
                return 0
        return _LONGEST_US

    def _read_blocks(self, wait: int) -> int:
        """Empty a block source, as far as there is room. Return the µs until the next look."""
        size, at = self.channels * (4 if self._form == 2 else 2), self._buffer.at + self._at
        is_wanted = self._plays or (self._ticked > 0 and not self._is_stale)
        for _ in range(_BLOCKS_A_STEP):
            count = sensing.BLOCK_BYTES // size
            if is_wanted:
                count = min(count, self.first + self._room - self.count)
            if self._plays:
                count = min(count, self._ticked - self.count)
            if count <= 0:
                # A recording can wait until a whole frame is due, and a full ring until `drop`.
                left = self.first + self._frame - 1 - self._ticked
                if self.count - self.first >= self._frame:
                    return _LONGEST_US
                return wait + min(left, _LONGEST_US // self._period) * self._period
            given = (self.source.readinto(self._memory.arena[at : at + count * size]) or 0) // size
            if is_wanted and given:
                self._store(min(given, count), size)
                self._dry = 0
            if given < count and not self._plays:
                self._is_stale = False
                if is_wanted:
                    self._compare_clocks()
                return _POLL_US
        return 0

    def _compare_clocks(self) -> None:
        """Take an empty block source's lag behind the clock for drift, or for lost samples."""
        lag = self._ticked - self.count + self._slip
        self._least = min(self._least, lag) if self._polls else lag
        self._polls += 1
        if lag > _HOLE_US // self._period + 1:
            self._lose(lag)
        elif self._polls < _POLLS:
            return
        elif self._least > _DRIFT_US // self._period + 1:
            self._lose(self._least)
        else:
            self._slip -= self._least
        self._polls = 0

    def _lose(self, count: int) -> None:
        """Have the block's first sample stand in for lost ones. A long run spoils its windows."""
        self.lost += count
        self._dry += count
        end = self.count + count
        if 4 * self._dry > self._window or end > self.first + self._room:
            self.spoil(max(0, end - self._dry), end, b"its samples were lost")
        self._store(count, 0)

    def _store(self, count: int, stride: int) -> None:
        at, held, room = self._buffer.at + self._at, self.count - self.first, self._room
        self.count += count
        if held + count > room:
            count = room - held
        to, form = at + sensing.BLOCK_BYTES + 4 * held, 2 if self._form < 0 else self._form
        if count > 0:
            arena = self._memory.arena
            self._kernels.spread(arena, at, stride, to, count, self.channels, 4 * room, form)
