"""Putting one shard on each of some boards."""

from binascii import crc32
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from dotswarm_protocol import messages

from ..layout import Shard
from ..wording import duration
from . import refusals
from .core import Master, Message, Task
from .roster import Member

# Four frames fill an ESP32's TCP window. On a shared medium, more boards would only queue.
_WINDOW = 4
_LANES = 8
_MIN_WAIT = 0.005
_MAX_BACKOFF = 0.25


@dataclass(frozen=True)
class Uploaded:
    """An event: this many more bytes are on a board."""

    count: int


@dataclass(eq=False)
class _Request:
    kind: int
    fields: tuple[int, ...] = ()  # Those after the ticket.
    tail: bytes = b""
    sent_at: float = 0.0
    tries: int = 0


@dataclass
class _Lane:
    """One board's upload. A stage starts when every request of the one before is answered."""

    stages: Iterator[list[_Request]]
    heard_at: float
    waiting: deque[_Request] = field(default_factory=deque)
    flying: list[_Request] = field(default_factory=list)
    # Each attempt has its own ticket, so that an answer times the attempt that it answers.
    tickets: dict[int, tuple[_Request, float]] = field(default_factory=dict)


class Upload(Task):
    """Ends at the first board that fails, with `failure` set: the rest must be coded anew."""

    def __init__(self, master: Master, shard: int, shards: dict[Member, Shard]) -> None:
        super().__init__(master)
        self.shard = shard
        self.failure: tuple[Member, str] | None = None
        self._shards = shards
        self._queue = deque(shards)
        self._lanes: dict[Member, _Lane] = {}
        link = master.link
        self._most_lanes = 1 if link.in_flight else _LANES if link.shared else len(shards)
        self._fastest = float("inf")
        self._mean = 2 * master.round_trip
        self._deviation = master.round_trip

    def start(self, now: float) -> None:
        self._open_lanes(now)

    def receive(self, message: Message, now: float) -> None:
        member = message.sender
        lane = self._lanes.get(member)
        if lane is None or message.kind != messages.REPLY or message.fields[0] not in lane.tickets:
            return
        ticket, _, status, _ = message.fields
        request, sent_at = lane.tickets.pop(ticket)
        lane.heard_at = now
        self._time(now - sent_at)
        if request not in lane.flying:
            return
        if status != messages.OK:
            self.failure, self.done = (member, refusals.reason(status)), True
            return
        lane.flying.remove(request)
        if request.kind == messages.WRITE:
            self.events.append(Uploaded(len(request.tail)))
        if not self._advance(member, lane, now):
            del self._lanes[member]
            self._open_lanes(now)

    def tick(self, now: float) -> None:
        self.wake_at = float("inf")
        for member, lane in self._lanes.items():
            if now >= lane.heard_at + self.master.timeout:
                member.mark(online=False)
                self.failure = member, f"did not answer for {duration(self.master.timeout)}"
                self.done = True
                return
            self.wake_at = min(self.wake_at, lane.heard_at + self.master.timeout)
            for request in lane.flying:
                if now >= self._due(request):
                    self._send(member, lane, request, now)
                self.wake_at = min(self.wake_at, self._due(request))

    def end(self) -> None:
        self.master.settled_shard = self.shard
        if self.done and not self.failure:
            self.master.round_trip = max(self.master.link.round_trip, self._fastest)
        else:
            self.master.release(self.shard)

    def _open_lanes(self, now: float) -> None:
        while self._queue and len(self._lanes) < self._most_lanes:
            member = self._queue.popleft()
            lane = self._lanes[member] = _Lane(self._stages(member), now)
            self._advance(member, lane, now)
        self.done = not self._lanes

    def _stages(self, member: Member) -> Iterator[list[_Request]]:
        shard, number = self._shards[member], self.shard
        yield [_Request(messages.CLAIM)]
        keep = messages.pack_words(list(member.held))
        yield [_Request(messages.RELEASE, (self.master.settled_shard,), keep)]
        member.held[number] = len(shard.data)
        shape = shard.columns, shard.narrow_rows, shard.wide_rows
        yield [_Request(messages.ALLOCATE, (number, *shape))]
        room = messages.tail_room(messages.WRITE, self.master.frame_bytes([member]))
        yield [
            _Request(messages.WRITE, (number, offset), shard.data[offset : offset + room])
            for offset in range(0, len(shard.data), room)
        ]
        yield [_Request(messages.COMMIT, (number, crc32(shard.data)))]

    def _advance(self, member: Member, lane: _Lane, now: float) -> bool:
        """Fill the lane's window; say whether it has anything left to do."""
        if not lane.flying and not lane.waiting:
            lane.waiting.extend(next(lane.stages, []))
        while lane.waiting and len(lane.flying) < _WINDOW:
            lane.flying.append(lane.waiting.popleft())
            self._send(member, lane, lane.flying[-1], now)
        return bool(lane.flying)

    def _send(self, member: Member, lane: _Lane, request: _Request, now: float) -> None:
        ticket = self.master.serial()
        lane.tickets[ticket] = request, now
        request.sent_at = now
        request.tries += 1
        self.master.send(member, request.kind, (ticket, *request.fields), request.tail)
        self.wake_at = min(self.wake_at, self._due(request))

    def _due(self, request: _Request) -> float:
        # A full window queues behind the other lanes' before any answer can show it.
        queued = _WINDOW * self.master.link.sharers(len(self._lanes))
        air = self.master.link.air_time(2 * queued, queued * len(request.tail))
        wait = max(self._mean + 4 * self._deviation, self.master.round_trip + air) + _MIN_WAIT
        backoff = wait * 2.0 ** min(request.tries - 1, 16)
        return request.sent_at + max(wait, min(backoff, _MAX_BACKOFF))

    def _time(self, sample: float) -> None:
        """Track the round trip and its spread, as TCP does."""
        self._fastest = min(self._fastest, sample)
        self._deviation += (abs(sample - self._mean) - self._deviation) / 4
        self._mean += (sample - self._mean) / 8
