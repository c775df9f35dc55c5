"""The pooling role: this board's part in finding each feature's maximum over the fleet.

A feature stays `unbeaten` until the board hears a better key, or an equal one from a lower rank.
So the true winner never gives one up, whatever is lost, and a report of the unbeaten features is
all that the host needs from this board. The modes only decide how little that can be.

A round is a series of passes, and in each the board's turn comes by its rank:

| Mode | Passes |
|---|---|
| gather | The report |
| overhear | The report, in the first pass whose threshold its best unbeaten key reaches |
| bitwise | A blocking signal for each bit, then the features that it won, then the report |

`bitwise` is Algorithm 1 of FedOCS (Achituve and others), for all features at once.
"""

import struct
from array import array

from dotswarm_protocol import frames, messages, offers

from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..interfaces import Handler
    from ..node import Node

_OFFER_TAIL_AT = frames.HEADER_BYTES + struct.calcsize(messages.FIELDS[offers.OFFER])


class Pooling:
    """Holds a board's keys, and takes its turns in the rounds that find their maxima."""

    name = "pooling"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self.keys = array("I", range(offers.MAX_FEATURES))
        self._unbeaten = bytearray(offers.MAX_FEATURES)
        # Not blocked in any bit so far. After a lost signal this can be wrong either way.
        self._contending = bytearray(offers.MAX_FEATURES)
        self._signalled = bytearray(offers.MAX_FEATURES // 8)  # By others, in this pass.
        self.handlers: dict[int, Handler] = {
            offers.VALUES: self._values,
            offers.POOL: self._pool,
            offers.POLL: self._poll,
            offers.OFFER: self._overhear,
            offers.BLOCK: self._blocked,
        }
        self._rank = self._width = self._highest_heard = self._started_at = 0
        self._mode = self._confirm = self._boards = self._signal_us = self._step_us = 0
        self._guard_us = self._withheld = self._destination = self._frame_bytes = 0
        self._chosen = self._unbeaten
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
        """Make ready for new keys, unless `data` is the current ones or older."""
        if features > offers.MAX_FEATURES:
            raise RefusalError(messages.MALFORMED, 0)
        if frames.is_newer(data, self.data):
            self.data, self._rank, self._features, self._width = data, rank, features, width
            self._frame_bytes = max(frame_bytes, frames.MIN_FRAME_BYTES)  # That all can hear.
            self._boards = 0  # No round is open.
            for feature in range(features):
                self.keys[feature] = 0  # An old key may be too wide.
            self._go_idle()

    def _go_idle(self) -> None:
        self._next = self._features  # The first feature of the next OFFER.
        self._pass = self._passes = 0

    def _values(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, data, rank, features, frame_bytes, first, width = fields
        if width not in offers.KEY_FORMATS or first + len(tail) // width > features:
            raise RefusalError(messages.MALFORMED, 0)
        self.open(data, rank, features, width, frame_bytes)
        if (data, features, width) == (self.data, self._features, self._width):
            for index in range(len(tail) // width):
                key = struct.unpack_from(offers.KEY_FORMATS[width], tail, width * index)[0]
                self.keys[first + index] = key
        return True

    def _enter(self, round: int, data: int) -> bool:
        """Open a round if it is new; say whether it was."""
        if data != self.data:
            raise RefusalError(messages.NO_VALUES, 0)
        if not frames.is_newer(round, self._round):
            return False
        self._round, self._boards, self._mode, self._highest_heard = round, 1, offers.GATHER, 0
        self._unbeaten[:] = self._contending[:] = b"\1" * offers.MAX_FEATURES
        self._signalled[:] = bytes(len(self._signalled))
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
        if round == self._round and self._boards and end <= self._features:
            keys, unbeaten, highest = self.keys, self._unbeaten, self._highest_heard
            wins_ties = rank < self._rank
            for feature, key in offers.read(tail, self._width, first, end, form):
                if key > keys[feature] or (wins_ties and key == keys[feature]):
                    unbeaten[feature] = 0
                if key > highest:
                    highest = key
            self._highest_heard = highest
        return False

    def _blocked(self, fields: "tuple[int, ...]", signals: memoryview) -> bool:
        round, bit = fields
        bits = 8 * self._width
        if round == self._round and self._pass <= bits and bit < bits:
            keys, features, shift = self.keys, self._features, bits - 1 - bit
            for at in range(min(features + 7 >> 3, len(signals))):
                byte, feature = signals[at], 8 * at
                while byte and feature < features:  # After the first passes, most bytes are 0.
                    if byte & 1:
                        if not keys[feature] >> shift & 1:
                            self._contending[feature] = 0
                        elif bit == self._pass:
                            self._signalled[at] |= 1 << (feature & 7)
                    byte >>= 1
                    feature += 1
        return False

    def _turn_at(self) -> int:
        """Return when this board's turn in the coming pass is, in µs from the round's start."""
        signals = min(self._pass, 8 * self._width) if self._mode == offers.BITWISE else 0
        start = signals * (self._boards * self._signal_us + self._guard_us)
        start += (self._pass - signals) * (self._boards * self._step_us + self._guard_us)
        signalling = self._mode == offers.BITWISE and self._pass < 8 * self._width
        return start + self._rank * (self._signal_us if signalling else self._step_us)

    def _take_turn(self, index: int) -> int:
        """Act in pass `index`: write a blocking signal and return its length, or begin OFFERs."""
        if self._mode == offers.BITWISE:
            return self._contend(index)
        best = self._best(self._unbeaten)
        if best >= 0 and index < self._passes - 1:
            # Each pass reaches four times as far below the highest key heard.
            span = max(memoryview(self.keys)[: self._features])
            span -= min(memoryview(self.keys)[: self._features])
            if self._highest_heard - best > (span >> 9 - 2 * min(index, 4) if index else 0):
                return 0
        self._go_idle()
        if best >= 0 or self._confirm:
            overheard = self._mode == offers.OVERHEAR and best >= 0
            self._begin(self._unbeaten, 0, frames.EVERYONE if overheard else frames.HOST)
        return 0

    def _contend(self, index: int) -> int:
        bits, contending, unbeaten = 8 * self._width, self._contending, self._unbeaten
        if index < bits:
            return self._signal(index)
        if index == bits:
            # Equal keys have contended to the end together. The lowest rank has spoken first.
            for feature in range(self._features):
                contending[feature] &= unbeaten[feature]
            if self._best(contending) >= 0:
                self._begin(contending, offers.PARTIAL, frames.EVERYONE)
        else:
            # From here on, `contending` is what the report must add to the won features.
            won = sum(memoryview(contending)[: self._features])
            for feature in range(self._features):
                contending[feature] = unbeaten[feature] & (contending[feature] ^ 1)
            self._begin(contending, won, frames.HOST)
        return 0

    def _signal(self, index: int) -> int:
        """Write the blocking signal for one bit, unless others have already sent all of it."""
        shift, news = 8 * self._width - 1 - index, 0
        signals = bytearray((self._features + 7) // 8)
        for feature in range(self._features):
            if self._contending[feature] and self.keys[feature] >> shift & 1:
                signals[feature >> 3] |= 1 << (feature & 7)
                news |= ~self._signalled[feature >> 3] >> (feature & 7) & 1
        self._signalled[:] = bytes(len(self._signalled))
        if not news:
            return 0
        self._node.begin(offers.BLOCK, frames.EVERYONE)
        outbox = self._node.outbox
        return frames.seal(
            outbox, messages.pack(outbox, offers.BLOCK, (self._round, index), signals)
        )

    def _best(self, chosen: bytearray) -> int:
        """Return the highest of the chosen keys, or -1."""
        best = -1
        for feature in range(self._features):
            if chosen[feature] and self.keys[feature] > best:
                best = self.keys[feature]
        return best

    def _begin(self, chosen: bytearray, withheld: int, destination: int) -> None:
        """Start a series of OFFERs of the chosen keys, which `step` writes one at a time."""
        self._chosen, self._withheld, self._destination = chosen, withheld, destination
        self._next = 0

    def _offer(self) -> int:
        """Write the series' next OFFER, and return its length."""
        outbox, first = self._node.outbox, self._next
        room = outbox[_OFFER_TAIL_AT : min(len(outbox), self._frame_bytes) - frames.CHECKSUM_BYTES]
        self._next, form, size = offers.write(
            room, self.keys, self._width, self._chosen, first, self._features
        )
        self._node.begin(offers.OFFER, self._destination)
        fields = self._round, self._rank, first, self._next, self._withheld, form
        struct.pack_into(messages.FIELDS[offers.OFFER], outbox, frames.HEADER_BYTES, *fields)
        return frames.seal(outbox, _OFFER_TAIL_AT + size)
