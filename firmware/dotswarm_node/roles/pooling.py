"""The pooling role: this board's part in finding each feature's maximum over the fleet.

A feature stays `unbeaten` until the board hears a better key, or an equal one from a lower rank.
So the true winner never gives one up, whatever is lost, and a report of the unbeaten features is
all that the host needs from this board. The modes differ only in how short they make that report.

A round is a series of passes, and in each the board's turn comes by its rank:

| Mode | Passes |
|---|---|
| gather | The report |
| overhear | The report, once the best unbeaten key is near enough to the highest heard |
| bitwise | A blocking signal for each bit, then the features that it won, then the report |

`bitwise` is Algorithm 1 of FedOCS (Achituve and others), for all features at once. A board that
alone signals a feature has won it, and once every feature is won, the other bits are skipped.

A set of features is a bitmap. It is held as bytes where a kernel reads it, and as an integer where
it is combined with other sets.

Copies are written as `view[a:b][:] = data`. Without the `[:]`, MicroPython would also move every
byte after the slice.
"""

import struct
from array import array

from dotswarm_protocol import frames, messages, offers

from ..kernels.families import family
from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..interfaces import Handler, PoolingKernels
    from ..node import Node

_OFFER_FIELDS = messages.FIELDS[offers.OFFER]
_OFFER_TAIL_AT = frames.HEADER_BYTES + struct.calcsize(_OFFER_FIELDS)


class Pooling:
    """Holds a board's keys, and takes its turns in the rounds that find their maxima."""

    name = "pooling"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self.kernels: PoolingKernels = family(node.kernels, "pooling")
        self.keys = memoryview(bytearray(4 * offers.MAX_FEATURES))  # As they are on the wire.
        self._found = array("I", range(3))  # The results of the last kernel.
        self._all = b""  # The set of all features.
        self._unbeaten = bytearray()
        # In bitwise mode, the features that no signal has blocked. A lost signal can make it wrong.
        self._contending = 0
        # For even bits and for odd ones: the features signalled at all, and signalled twice.
        self._once, self._twice = [0, 0], [0, 0]
        self._open = 0  # The features that no board has won yet.
        self._bits = 0  # The passes of signals, which an early exit makes fewer.
        self._ones = self._ones_bit = 0  # The last result of `_with_bit`, and its argument.
        self.handlers: dict[int, Handler] = {
            offers.VALUES: self._values,
            offers.POOL: self._pool,
            offers.POLL: self._poll,
            offers.OFFER: self._overhear,
            offers.BLOCK: self._blocked,
        }
        self._rank = self._width = self._highest_heard = self._started_at = 0
        self._mode = self._confirm = self._boards = self._signal_us = self._step_us = 0
        self._guard_us = self._withheld = self._destination = 0
        self._room = 0  # The bytes that an OFFER's tail may take.
        self._chosen: bytes | bytearray = b""
        self.reset()

    def reset(self) -> None:
        """Forget the keys and the round."""
        self.data = self._round = -1
        self._features = 0
        self._go_idle()

    def step(self) -> int:
        """Take the board's turn if it is due, or write the next OFFER of its report."""
        while self._next == self._features and self._pass < self._passes:
            wait = self._turn_at() - (
                self._node.platform.micros() - self._started_at & frames.ID_MASK
            )
            if wait > 0:
                self._node.wake_in = wait
                return 0
            self._pass += 1
            size = self._take_turn(self._pass - 1)
            if size:
                return size
        return self._offer() if self._next < self._features else 0

    def open(self, data: int, rank: int, features: int, width: int, frame_bytes: int) -> None:
        """Start a new set of keys, all zero, if its number `data` is newer than the current one."""
        if features > offers.MAX_FEATURES:
            raise RefusalError(messages.MALFORMED, 0)
        if frames.is_newer(data, self.data):
            self.data, self._rank, self._features, self._width = data, rank, features, width
            frame_bytes = max(frame_bytes, frames.MIN_FRAME_BYTES)  # Every link carries that.
            frame_bytes = min(frame_bytes, len(self._node.outbox))
            self._room = frame_bytes - _OFFER_TAIL_AT - frames.CHECKSUM_BYTES
            self._boards = 0  # No round is open.
            self._all = ((1 << features) - 1).to_bytes(features + 7 >> 3, "little")
            self._unbeaten = bytearray(self._all)
            # Zeroed by doubling, since a full heap may have no hole for a block of zeros.
            keys, size, done = self.keys, features * width, 1
            keys[0] = 0
            while done < size:
                count = min(done, size - done)
                keys[done : done + count][:] = keys[:count]
                done += count
            self._go_idle()

    def _go_idle(self) -> None:
        self._next = self._features  # The first feature of the next OFFER.
        self._pass = self._passes = 0

    def _values(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, data, rank, features, frame_bytes, first, width = fields
        if width not in offers.KEY_WIDTHS or first + len(tail) // width > features:
            raise RefusalError(messages.MALFORMED, 0)
        self.open(data, rank, features, width, frame_bytes)
        if (data, features, width) == (self.data, self._features, self._width):
            size = len(tail) // width * width
            self.keys[first * width : first * width + size][:] = tail[:size]
        return True

    def _enter(self, round: int, data: int) -> bool:
        """Open a round if it is new; say whether it was."""
        if data != self.data:
            raise RefusalError(messages.NO_VALUES, 0)
        if not frames.is_newer(round, self._round):
            return False
        self._round, self._boards, self._mode, self._highest_heard = round, 1, offers.GATHER, 0
        self._unbeaten[:] = self._all
        self._contending = self._open = self._ones_bit = -1  # -1 has every bit set.
        self._bits = 8 * self._width
        self._once[0] = self._once[1] = self._twice[0] = self._twice[1] = 0
        self._go_idle()
        return True

    def _pool(self, fields: "tuple[int, ...]", absent: memoryview) -> bool:
        round, data, mode, confirm, passes, boards, signal_us, step_us, guard_us = fields
        rank = self._rank
        left_out = rank >> 3 < len(absent) and absent[rank >> 3] >> (rank & 7) & 1
        if self._enter(round, data) and not left_out:
            self._mode, self._confirm, self._passes, self._boards = mode, confirm, passes, boards
            self._signal_us, self._step_us, self._guard_us = signal_us, step_us, guard_us
            self._started_at = self._node.platform.micros()
        return False

    def _poll(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        round, data, first = fields
        self._enter(round, data)
        if round == self._round and self._boards:
            self._go_idle()
            self._begin(self._unbeaten, 0, frames.HOST)
            self._next = min(first, self._features)
        return False

    def _overhear(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        round, rank, first, end, _, form = fields
        # A broker sends a board its own offers too, which can beat nothing.
        if round == self._round and self._boards and rank != self._rank and end <= self._features:
            keys, found, width, wins_ties = self.keys, self._found, self._width, rank < self._rank
            self.kernels.overhear(
                keys, tail, self._unbeaten, found, len(tail), first, end, form, width, wins_ties
            )
            if not found[0]:
                raise RefusalError(messages.MALFORMED, 0)
            if found[1] > self._highest_heard:
                self._highest_heard = found[1]
        return False

    def _blocked(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        round, bit = fields
        bits, size = self._bits, len(self._all)
        if round == self._round and self._boards and self._pass <= bits and bit < bits:
            signals = int.from_bytes(tail[:size], "little")
            self._contending &= self._with_bit(bit) | ~(signals & self._open)
            if 0 <= self._pass - bit <= 1:
                # A signal that comes with its collisions may be this board's own.
                has_map = len(tail) > size
                again = int.from_bytes(tail[size:], "little") if has_map else self._once[bit & 1]
                self._twice[bit & 1] |= signals & again
                self._once[bit & 1] |= signals
        return False

    def _turn_at(self) -> int:
        """Return when this board's turn in the coming pass is, in µs from the round's start."""
        signals, turn_us = 0, self._step_us  # Signal passes so far, and a turn's length now.
        if self._mode == offers.BITWISE:
            signals = min(self._pass, self._bits)
            if signals < self._bits:
                turn_us = self._signal_us
        start = self._rank * turn_us
        if self._pass:
            start += signals * (self._boards * self._signal_us + self._guard_us)
            start += (self._pass - signals) * (self._boards * self._step_us + self._guard_us)
        return start

    def _take_turn(self, index: int) -> int:
        """Act in pass `index`: write a blocking signal and return its end, or begin OFFERs."""
        if self._mode == offers.BITWISE:
            return self._contend(index)
        has_offer = any(self._unbeaten)
        if has_offer and index < self._passes - 1:
            self._scan(self._unbeaten, 0)
            behind = self._highest_heard - self._found[1]
            if behind > 0:
                if not index:
                    return 0
                # The passes reach from the highest key heard down to this board's lowest, by the
                # cube: of uniform values the maxima lie near the top, and of normal ones far below.
                self._scan(self._all, 0)
                if behind * self._passes**3 > (self._highest_heard - self._found[2]) * index**3:
                    return 0
        self._go_idle()
        if has_offer or self._confirm:
            overheard = self._mode == offers.OVERHEAR and has_offer
            self._begin(self._unbeaten, 0, frames.EVERYONE if overheard else frames.HOST)
        return 0

    def _contend(self, index: int) -> int:
        if index < self._bits:
            return self._signal(index)
        unbeaten = int.from_bytes(self._unbeaten, "little")
        if index == self._bits:
            # Equal keys have contended to the end together. The lowest rank has spoken first.
            self._contending &= unbeaten
            if self._contending:
                self._begin(self._as_bytes(self._contending), offers.PARTIAL, frames.EVERYONE)
        else:
            self._scan(self._as_bytes(self._contending), 0)  # Counts the won features.
            # From here on, `_contending` is what the report must add to those.
            self._contending = unbeaten & ~self._contending
            self._begin(self._as_bytes(self._contending), self._found[0], frames.HOST)
        return 0

    def _signal(self, index: int) -> int:
        """Write the blocking signal for one bit, unless it would tell the others nothing."""
        once, twice, now, last = self._once, self._twice, index & 1, ~index & 1
        self._open &= twice[last] | ~once[last]
        once[last] = twice[last] = 0
        if not self._open & (1 << self._features) - 1:
            self._passes -= self._bits - index - 1
            self._bits = index + 1
            return 0
        signals = self._with_bit(index) & self._open
        heard = twice[now]
        # To show that no board is alone costs a second signal. That is wasted in the first bits
        # of a large fleet, where few are alone, and in the last, after which nothing is skipped.
        if self._boards >> index > 4 or index == self._bits - 1:
            heard, twice[now] = once[now], -1
        if not signals & ~heard:
            return 0
        twice[now] |= signals & once[now]
        once[now] |= signals
        self._node.begin(offers.BLOCK, frames.EVERYONE)
        outbox, fields = self._node.outbox, (self._round, index)
        return messages.pack(outbox, offers.BLOCK, fields, self._as_bytes(signals))

    def _with_bit(self, bit: int) -> int:
        """Return the contending features whose key has a 1 at `bit`, counted from the top."""
        if bit != self._ones_bit:  # Every signal of a pass asks for the same bit.
            ones = self._scan(self._as_bytes(self._contending), 8 * self._width - 1 - bit)
            self._ones, self._ones_bit = int.from_bytes(ones, "little"), bit
        return self._ones & self._contending

    def _scan(self, chosen: "bytes | bytearray", shift: int) -> bytearray:
        """Find the chosen keys' count, highest and lowest; return those with bit `shift` set."""
        ones = bytearray(len(chosen))
        self.kernels.scan(self.keys, chosen, ones, self._found, self._features, self._width, shift)
        return ones

    def _as_bytes(self, features: int) -> bytes:
        return (features & (1 << self._features) - 1).to_bytes(len(self._all), "little")

    def _begin(self, chosen: "bytes | bytearray", withheld: int, destination: int) -> None:
        """Start a series of OFFERs of the chosen keys, which `step` writes one at a time."""
        self._chosen, self._withheld, self._destination = chosen, withheld, destination
        self._next = 0

    def _offer(self) -> int:
        """Write the series' next OFFER, and return where its body ends."""
        outbox, first, width, at = self._node.outbox, self._next, self._width, _OFFER_TAIL_AT
        if self._chosen == self._all:  # Always so in gather mode. The keys need only be copied.
            end = min(first + self._room // width, self._features)
            form, size = offers.ALL, (end - first) * width
            outbox[at : at + size][:] = self.keys[first * width : end * width]
        else:
            keys, found = self.keys, self._found
            self.kernels.offer(
                keys, self._chosen, outbox, found, at, self._room, first, self._features, width
            )
            end, form, size = found
        self._next = end
        self._node.begin(offers.OFFER, self._destination)
        round, rank, withheld = self._round, self._rank, self._withheld
        struct.pack_into(
            _OFFER_FIELDS, outbox, frames.HEADER_BYTES, round, rank, first, end, withheld, form
        )
        return at + size
