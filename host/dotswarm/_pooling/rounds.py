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
from dotswarm._core.roster import BoardState
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm_protocol import frames, messages, offers

from .schedule import MODES, RoundSpec, plan

# A board is missing after this many tries. At 30% loss, a live one fails them all once in 50,000.
_TRIES = 16
_LEAST_WAIT = 0.05
_POLLED_AT_ONCE = 4  # Where a queue can overflow.

# Given a board, the number of the data and the largest frame that all can hear.
Source: TypeAlias = Callable[[BoardState, int, int], list[Request]]


@dataclass(frozen=True)
class Signal:
    """An event: some board blocked these features, at this bit from the top."""

    bit: int
    features: Mask


class KeyDelivery(Requests):
    """Gets keys onto each board, by whatever requests `source` makes for it."""

    def __init__(self, master: Master, boards: list[BoardState], source: Source) -> None:
        super().__init__(master, boards)
        self.data = 0
        self._source = source
        self._restarted: set[BoardState] = set()
        self._frame_bytes = master.frame_bytes(boards)

    def start(self, now: float) -> None:
        self.data = self.master.serial()
        super().start(now)

    def receive(self, message: Message, now: float) -> None:
        # Pooling keeps nothing on a board, so one that has restarted can just begin again, once.
        board = message.sender
        if board in self._lanes and board not in self._restarted:
            if message.kind == messages.HELLO:
                self._restarted.add(board)
                self._open_lane(board, now)
            elif message.kind == messages.REPLY and message.fields[2] == messages.REBOOTED:
                return  # The master asks for its hello.
        super().receive(message, now)

    def _patience(self, board: BoardState) -> float:
        # A board that is known to be gone gets a glance, in case it is back.
        glance = _LEAST_WAIT + 4 * self.master.round_trip
        return self.master.timeout if board.online else min(glance, self.master.timeout)

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        yield [Request(messages.CLAIM)]
        yield self._source(board, self.data, self._frame_bytes)


class Computation(KeyDelivery):
    """Has the boards compute their keys, all at once, from shards that they hold."""

    def __init__(self, master: Master, boards: list[BoardState], source: Source) -> None:
        super().__init__(master, boards, source)
        self._most_lanes = max(self._most_lanes, SMALL_LANES)
        self._restarted = set(boards)  # Their shards would be gone.

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        yield self._source(board, self.data, self._frame_bytes)


@dataclass(eq=False)
class _Report:
    """What the host has of one board's word."""

    covered: Mask  # The features for which it has given its key, or said that it is beaten.
    won: Mask  # Those that came in its partial offers.
    tries: int = 0
    due: float = 0.0


class Round(Task):
    """Listens through the schedule, then asks each board whose report is not whole."""

    def __init__(
        self, master: Master, data: int, boards: list[BoardState], mode: str, spec: RoundSpec
    ) -> None:
        super().__init__(master)
        self.best: Ints = np.full(spec.features, -1)
        self.winners: Ints = np.full(spec.features, -1)
        self.failures: dict[BoardState, str] = {}
        self.offered = {board: np.zeros(spec.features, np.uint32) for board in boards}
        self.keys_heard = 0
        self.started_at = self.ended_at = 0.0
        self._data = data
        self._mode = mode
        self._spec = spec
        nothing = np.zeros(spec.features, bool)
        self._boards = set(boards)
        self._open = {board: _Report(nothing.copy(), nothing.copy()) for board in boards}
        self._queue: deque[BoardState] | None = (
            None  # Those still to poll, once the schedule is over.
        )
        self._polled: list[BoardState] = []

    @property
    def certain(self) -> bool:
        """Every board in the round has reported."""
        return not self._open and not self.failures

    def start(self, now: float) -> None:
        master, spec = self.master, self._spec
        self._id, self.started_at = master.serial(), now
        schedule = plan(self._mode, spec, master.link, master.round_trip)
        absent = np.ones(spec.boards, bool)
        absent[[board.number for board in self._boards]] = False
        times = schedule.signal_step, schedule.step, schedule.guard
        passes = schedule.signal_passes + schedule.offer_passes
        fields = self._id, self._data, MODES[self._mode], spec.confirm, passes, spec.boards
        tail = np.packbits(absent, bitorder="little").tobytes().rstrip(b"\0")
        master.send(None, offers.POOL, (*fields, *(round(t * 1e6) for t in times)), tail)
        # After the last turn, as long again as the longest report takes.
        self._idle_time = (
            2 * master.round_trip + master.link.air_time(1, spec.report_bytes()) + 1e-4
        )
        sending = master.link.copies(spec.boards) * master.link.air_time(1, 64)
        self.wake_at = now + sending + schedule.length(spec.boards) + self._idle_time

    def receive(self, message: Message, now: float) -> None:
        board, kind = message.sender, message.kind
        if board not in self._boards or message.fields[:1] != (self._id,):
            return
        if kind == messages.REPLY and board in self._open:
            self._give_up(board, refusals.reason(board.explain(message.fields[2])))
        elif kind == offers.OFFER:
            try:
                self._merge(board, message)
            except frames.FrameError:
                self.master.traffic.bad_frames += 1
                return
        elif kind == offers.BLOCK:
            bits = np.unpackbits(np.frombuffer(message.tail, np.uint8), bitorder="little")
            self.events.append(Signal(message.fields[1], bits[: self._spec.features] > 0))
        if self._queue is not None:
            self._poll(now)
        elif kind in (offers.OFFER, offers.BLOCK):
            self.wake_at = max(self.wake_at, now + self._idle_time)
            if message.to_everyone and self.master.link.peers is Peers.RELAYED:
                self.master.send(None, kind, message.fields, bytes(message.tail))
        if not self._open:
            self.done, self.ended_at = True, now

    def tick(self, now: float) -> None:
        # Even without a roll call, a feature that nobody was heard on must be asked for.
        if self._queue is None and (self._spec.confirm or (self.best < 0).any()):
            self._queue = deque(self._open)
        if self._queue is not None:
            self._poll(now)
        if self._queue is None or not self._open:
            self.done, self.ended_at = True, now

    def _merge(self, board: BoardState, message: Message) -> None:
        _, rank, first, end, withheld, form = message.fields
        if rank != board.number or not first < end <= self._spec.features:
            raise frames.FrameError("offer out of range")
        pairs = list(offers.read(message.tail, self._spec.width, first, end, form))
        features, keys = np.array(pairs, np.int64).reshape(-1, 2).T
        self.keys_heard += len(pairs)
        self.offered[board][features] = keys
        best, winners = self.best[features], self.winners[features]
        better = (keys > best) | ((keys == best) & (rank < winners))
        self.best[features[better]], self.winners[features[better]] = keys[better], rank
        if (report := self._open.get(board)) is None:
            return
        if withheld == offers.PARTIAL:
            report.won[features] = True
        elif withheld in (0, report.won.sum()) and not report.covered[first:end].all():
            report.covered[first:end], report.tries = True, 0
            if report.covered.all():
                del self._open[board]

    def _poll(self, now: float) -> None:
        assert self._queue is not None
        link = self.master.link
        most = _POLLED_AT_ONCE if link.in_flight else self._spec.boards
        for board in [board for board in self._polled if board in self._open]:
            if self._open[board].tries >= _TRIES and now >= self._open[board].due:
                board.mark(online=False)
                self._give_up(board, "did not answer the roll call")
        self._polled = [board for board in self._polled if board in self._open]
        while self._queue and len(self._polled) < most:
            if (board := self._queue.popleft()) in self._open:
                self._polled.append(board)
        reports = link.sharers(len(self._polled)) * link.air_time(2, self._spec.report_bytes())
        least = max(_LEAST_WAIT, self.master.timeout / 200)  # For users with very slow boards.
        self.wake_at = math.inf
        for board in self._polled:
            report = self._open[board]
            if now >= report.due:
                report.tries += 1
                report.due = now + max(least, 2 * self.master.round_trip + reports)
                fields = self._id, self._data, int(report.covered.argmin())
                self.master.send(board, offers.POLL, fields)
            self.wake_at = min(self.wake_at, report.due)

    def _give_up(self, board: BoardState, cause: str) -> None:
        self.failures[board] = cause
        del self._open[board]
