"""Finds out that a broker's link is far slower than its profile, and keeps repeats off it.

A link delivers in order, so an answer to one frame shows that all earlier ones have crossed it.
That gives the bytes that may still be queued, and bounds on the link's speed.
"""

import math
from collections import OrderedDict, deque
from typing import NamedTuple

from dotswarm_protocol import messages, offers, storing

from .profiles import LinkProfile, Peers
from .resending import LONGEST_BACKOFF
from .tasks import Message

_LEAST_QUEUE_BYTES = 4096  # Fewer neither flood a link nor time it.
_LEAST_SLOWNESS, _MOST_SLOWNESS = 4, 512  # The usual waits allow for less than the first.
_SLOW_SECONDS = 60  # A link counts as slow for so long after it has last shown that.
_REMEMBERED = 1 << 14  # Frames in flight, and requests.
_REPEAT_SECONDS = 60  # A request that has crossed is remembered this long, to know its repeats.
# The seconds that a board may work on these requests. A later answer is the link's doing.
_MOST_WORK = dict.fromkeys((messages.WRITE, messages.READ, messages.RELEASE, offers.VALUES), 0.0)
_MOST_WORK[storing.APPEND] = 1.0  # It may have to search its flash, and erase a block.


class _Mark(NamedTuple):
    """A point in the stream of the host's frames. Bytes include each frame's fixed cost."""

    at: float
    sent: float  # The bytes so far.


class _Asked(NamedTuple):
    """The state of the link when a board was first sent a request or a job."""

    mark: _Mark
    queued_from: _Mark  # Where the frames began that were not yet known to have crossed.
    received: float  # The bytes from the boards so far.


class Congestion:
    """Tracks what is in flight on a link, and keeps `link` in line with the speed that it shows.

    Only a broker's link is tracked, since a serial line's rate is known.
    """

    def __init__(self, profile: LinkProfile) -> None:
        self.profile = self.link = profile
        self._is_tracked = profile.peers is Peers.RELAYED and profile.byte_time > 0
        self._frame_cost = profile.frame_time / profile.byte_time if self._is_tracked else 0
        self._slowness, self._slow_until = 1.0, -math.inf
        self._sent = self._received = self._crossed = 0.0
        self._draining_until = -math.inf  # Until then, the last late answer shows a moving queue.
        self._in_flight: deque[_Mark] = deque(maxlen=_REMEMBERED)
        self._asked: OrderedDict[tuple[int, int], _Asked] = OrderedDict()  # By address and id.

    def note_sent(self, addresses: list[int], number: int | None, size: int, now: float) -> None:
        """Record a frame to each of `addresses`. Answers to it, if any, carry the id `number`."""
        if not self._is_tracked:
            return
        for address in addresses:
            self._sent += size + self._frame_cost
            self._in_flight.append(mark := _Mark(now, self._sent))
            if number is None:
                continue
            # A job's repeats have its id too, so its results vouch only for its first frames.
            if (first := self._asked.get((address, number))) is None or first.mark.at == now:
                queued_from = _Mark(self._in_flight[0].at, self._crossed)
                self._asked[address, number] = _Asked(mark, queued_from, self._received)
        self._forget_requests(now)

    def note_received(self, message: Message, size: int, round_trip: float, now: float) -> None:
        """Learn from a board's frame. `round_trip` is that of the link when it is idle."""
        self._received += size + self._frame_cost
        if message.kind == messages.HELLO or not message.fields:
            return
        asked = self._asked.get((message.sender.address, message.fields[0]))
        if asked is None or asked.mark.sent <= self._crossed:
            return
        self._crossed = asked.mark.sent
        while self._in_flight and self._in_flight[0].sent <= self._crossed:
            self._in_flight.popleft()
        carried = asked.mark.sent - asked.queued_from.sent + self._received - asked.received
        air, delay = carried * self.profile.byte_time, now - asked.mark.at - round_trip
        slowness = min(self._slowness, (now - asked.queued_from.at) / air)
        answered = message.fields.answers if message.kind == messages.REPLY else None
        if answered in _MOST_WORK and delay > LONGEST_BACKOFF and carried >= _LEAST_QUEUE_BYTES:
            self._draining_until = now + LONGEST_BACKOFF
            if delay > _MOST_WORK[answered]:
                slowness, self._slow_until = max(slowness, delay / air), now + _SLOW_SECONDS
        self._set_slowness(slowness if now < self._slow_until else 1)

    def is_backed_up(self, round_trip: float, now: float) -> bool:
        """Say whether many bytes are in flight, and either cross late or are long overdue."""
        air = (self._sent - self._crossed) * self.link.byte_time
        long_ago = now - LONGEST_BACKOFF - round_trip - air
        for mark in self._in_flight:
            if mark.sent - self._crossed >= _LEAST_QUEUE_BYTES:
                return now < self._draining_until or mark.at < long_ago
        return False

    def _forget_requests(self, now: float) -> None:
        while self._asked:
            oldest = next(iter(self._asked.values())).mark
            is_over = oldest.sent <= self._crossed and now - oldest.at > _REPEAT_SECONDS
            if not is_over and len(self._asked) <= _REMEMBERED:
                return
            self._asked.popitem(last=False)

    def _set_slowness(self, slowness: float) -> None:
        slowness = min(slowness, _MOST_SLOWNESS) if slowness >= _LEAST_SLOWNESS else 1
        if slowness != self._slowness:
            self._slowness, self.link = slowness, self.profile.slowed(slowness)
