"""The host's part in pooling: handing values out, and one round of contention."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from dotswarm._core import refusals
from dotswarm._core.master import Master, Message, Task
from dotswarm._core.profiles import Peers
from dotswarm._core.requests import SMALL_LANES, Request, Requests
from dotswarm._core.roster import Member
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm_protocol import frames, messages, offers

from .schedule import MODES, Contest, plan

# A board is missing after this many tries. At 30% loss, a live one fails them all once in 50,000.
_TRIES = 16
_LEAST_WAIT = 0.05
_POLLED_AT_ONCE = 4  # Where a queue can overflow.

# Given a board, the number of the data and the largest frame that all can hear.
Source: TypeAlias = Callable[[Member, int, int], list[Request]]


@dataclass(frozen=True)
class Signal:
    """An event: some board blocked these features, at this bit from the top."""

    bit: int
    features: Mask


class HandOut(Requests):
    """Gets keys onto each board, by whatever requests `source` makes for it."""

    def __init__(self, master: Master, members: list[Member], source: Source) -> None:
        super().__init__(master, members)
        self.data = 0
        self._source = source
        self._restarted: set[Member] = set()
        self._frame_bytes = master.frame_bytes(members)

    def start(self, now: float) -> None:
        self.data = self.master.serial()
        super().start(now)

    def receive(self, message: Message, now: float) -> None:
        # Pooling keeps nothing on a board, so one that has restarted can just begin again, once.
        member = message.sender
        if member in self._lanes and member not in self._restarted:
            if message.kind == messages.HELLO:
                self._restarted.add(member)
                self._open_lane(member, now)
            elif message.kind == messages.REPLY and message.fields[2] == messages.REBOOTED:
                return  # The master asks for its hello.
        super().receive(message, now)

    def _patience(self, member: Member) -> float:
        # A board that is known to be gone gets a glance, in case it is back.
        glance = _LEAST_WAIT + 4 * self.master.round_trip
        return self.master.timeout if member.board.online else min(glance, self.master.timeout)

    def _stages(self, member: Member) -> Iterator[list[Request]]:
        yield [Request(messages.CLAIM)]
        yield self._source(member, self.data, self._frame_bytes)


class Computation(HandOut):
    """Has the boards compute their keys, all at once, from shards that they hold."""

    def __init__(self, master: Master, members: list[Member], source: Source) -> None:
        super().__init__(master, members, source)
        self._most_lanes = max(self._most_lanes, SMALL_LANES)
        self._restarted = set(members)  # Their shards would be gone.

    def _stages(self, member: Member) -> Iterator[list[Request]]:
        yield self._source(member, self.data, self._frame_bytes)


@dataclass(eq=False)
class _Witness:
    """What the host has of one board's word."""

    covered: Mask  # The features for which it has given its key, or said that it is beaten.
    won: Mask  # Those that came in its partial offers.
    tries: int = 0
    due: float = 0.0


class Round(Task):
    """Listens through the schedule, then asks each board whose report is not whole."""

    def __init__(
        self, master: Master, data: int, members: list[Member], mode: str, contest: Contest
    ) -> None:
        super().__init__(master)
        self.best: Ints = np.full(contest.features, -1)
        self.winners: Ints = np.full(contest.features, -1)
        self.failures: dict[Member, str] = {}
        self.offered = {member: np.zeros(contest.features, np.uint32) for member in members}
        self.keys_heard = 0
        self.started_at = self.ended_at = 0.0
        self._data = data
        self._mode = mode
        self._contest = contest
        nothing = np.zeros(contest.features, bool)
        self._members = set(members)
        self._open = {member: _Witness(nothing.copy(), nothing.copy()) for member in members}
        self._queue: deque[Member] | None = None  # Those still to poll, once the schedule is over.
        self._polled: list[Member] = []

    @property
    def certain(self) -> bool:
        """Every board in the round has reported."""
        return not self._open and not self.failures

    def start(self, now: float) -> None:
        master, contest = self.master, self._contest
        self._id, self.started_at = master.serial(), now
        schedule = plan(self._mode, contest, master.link, master.round_trip)
        absent = np.ones(contest.boards, bool)
        absent[[member.board.number for member in self._members]] = False
        times = schedule.signal_step, schedule.step, schedule.guard
        passes = schedule.signal_passes + schedule.offer_passes
        fields = self._id, self._data, MODES[self._mode], contest.confirm, passes, contest.boards
        tail = np.packbits(absent, bitorder="little").tobytes().rstrip(b"\0")
        master.send(None, offers.POOL, (*fields, *(round(t * 1e6) for t in times)), tail)
        # After the last turn, as long again as the longest report takes.
        self._lull = 2 * master.round_trip + master.link.air_time(1, contest.report_bytes()) + 1e-4
        sending = master.link.copies(contest.boards) * master.link.air_time(1, 64)
        self.wake_at = now + sending + schedule.length(contest.boards) + self._lull

    def receive(self, message: Message, now: float) -> None:
        member, kind = message.sender, message.kind
        if member not in self._members or message.fields[:1] != (self._id,):
            return
        if kind == messages.REPLY and member in self._open:
            self._give_up(member, refusals.reason(member.explain(message.fields[2])))
        elif kind == offers.OFFER:
            try:
                self._merge(member, message)
            except frames.FrameError:
                self.master.traffic.bad_frames += 1
                return
        elif kind == offers.BLOCK:
            bits = np.unpackbits(np.frombuffer(message.tail, np.uint8), bitorder="little")
            self.events.append(Signal(message.fields[1], bits[: self._contest.features] > 0))
        if self._queue is not None:
            self._poll(now)
        elif kind in (offers.OFFER, offers.BLOCK):
            self.wake_at = max(self.wake_at, now + self._lull)
            if message.to_everyone and self.master.link.peers is Peers.RELAYED:
                self.master.send(None, kind, message.fields, bytes(message.tail))
        if not self._open:
            self.done, self.ended_at = True, now

    def tick(self, now: float) -> None:
        # Even without a roll call, a feature that nobody was heard on must be asked for.
        if self._queue is None and (self._contest.confirm or (self.best < 0).any()):
            self._queue = deque(self._open)
        if self._queue is not None:
            self._poll(now)
        if self._queue is None or not self._open:
            self.done, self.ended_at = True, now

    def _merge(self, member: Member, message: Message) -> None:
        _, rank, first, end, withheld, form = message.fields
        if rank != member.board.number or not first < end <= self._contest.features:
            raise frames.FrameError("offer out of range")
        pairs = list(offers.read(message.tail, self._contest.width, first, end, form))
        features, keys = np.array(pairs, np.int64).reshape(-1, 2).T
        self.keys_heard += len(pairs)
        self.offered[member][features] = keys
        best, winners = self.best[features], self.winners[features]
        better = (keys > best) | ((keys == best) & (rank < winners))
        self.best[features[better]], self.winners[features[better]] = keys[better], rank
        if (witness := self._open.get(member)) is None:
            return
        if withheld == offers.PARTIAL:
            witness.won[features] = True
        elif withheld in (0, witness.won.sum()) and not witness.covered[first:end].all():
            witness.covered[first:end], witness.tries = True, 0
            if witness.covered.all():
                del self._open[member]

    def _poll(self, now: float) -> None:
        assert self._queue is not None
        link = self.master.link
        most = _POLLED_AT_ONCE if link.in_flight else self._contest.boards
        for member in [member for member in self._polled if member in self._open]:
            if self._open[member].tries >= _TRIES and now >= self._open[member].due:
                member.mark(online=False)
                self._give_up(member, "did not answer the roll call")
        self._polled = [member for member in self._polled if member in self._open]
        while self._queue and len(self._polled) < most:
            if (member := self._queue.popleft()) in self._open:
                self._polled.append(member)
        reports = link.sharers(len(self._polled)) * link.air_time(2, self._contest.report_bytes())
        least = max(_LEAST_WAIT, self.master.timeout / 200)  # For users with very slow boards.
        self.wake_at = math.inf
        for member in self._polled:
            witness = self._open[member]
            if now >= witness.due:
                witness.tries += 1
                witness.due = now + max(least, 2 * self.master.round_trip + reports)
                fields = self._id, self._data, int(witness.covered.argmin())
                self.master.send(member, offers.POLL, fields)
            self.wake_at = min(self.wake_at, witness.due)

    def _give_up(self, member: Member, cause: str) -> None:
        self.failures[member] = cause
        del self._open[member]
