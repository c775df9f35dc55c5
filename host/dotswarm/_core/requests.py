"""Requests that each board must acknowledge, sent in stages and repeated until it does."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from dotswarm._common.wording import duration
from dotswarm_protocol import messages

from . import refusals
from .master import Master, Message, Task
from .roster import BoardState

# Four frames fill an ESP32's TCP window. On a shared medium, more boards would only queue.
_WINDOW = 4
_LANES = 8
_MIN_WAIT = 0.005
_MAX_BACKOFF = 0.25
_RENEWED = 0.5  # A claim that has gained so many seconds is alive.
SMALL_LANES = 64  # For short requests, whose replies fit a gateway's queue.


@dataclass(eq=False)
class Request:
    kind: int
    fields: tuple[int, ...] = ()  # Those after the ticket.
    tail: bytes = b""
    excused: tuple[int, ...] = ()  # Refusals that do not fail the board.
    status: int | None = None  # Of the reply,
    answer: bytes = b""  # and its tail.
    sent_at: float = 0.0
    tries: int = 0


@dataclass
class _Lane:
    """One board's requests. A stage starts when every request of the one before is answered."""

    stages: Iterator[Iterable[Request]]
    give_up_at: float
    free_at: float = math.inf  # When another run's claim would expire, as first heard.
    waiting: Iterator[Request] = field(default_factory=lambda: iter(()))
    flying: list[Request] = field(default_factory=list)
    # Each attempt has its own ticket, so that an answer times the attempt that it answers.
    tickets: dict[int, tuple[Request, float]] = field(default_factory=dict)


class Requests(Task):
    def __init__(self, master: Master, boards: Iterable[BoardState]) -> None:
        super().__init__(master)
        self.failures: dict[BoardState, str] = {}
        self.fastest = float("inf")  # Of the round trips.
        self._queue = deque(boards)
        self._lanes: dict[BoardState, _Lane] = {}
        link = master.link
        self._most_lanes = 1 if link.in_flight else _LANES if link.shared else len(self._queue)
        self._mean = 2 * master.round_trip
        self._deviation = master.round_trip

    @abstractmethod
    def _stages(self, board: BoardState) -> Iterator[Iterable[Request]]: ...

    def _patience(self, board: BoardState) -> float:
        return self.master.timeout

    def _acknowledged(self, request: Request, reply: Message) -> None:
        """Hear that a request is done."""

    def _fail(self, board: BoardState, cause: str, now: float) -> None:
        self.failures[board] = cause
        self._close_lane(board, now)

    def start(self, now: float) -> None:
        self._open_lanes(now)

    def receive(self, message: Message, now: float) -> None:
        board = message.sender
        lane = self._lanes.get(board)
        if lane is None or message.kind != messages.REPLY or message.fields[0] not in lane.tickets:
            return
        ticket, _, status, detail = message.fields
        request, sent_at = lane.tickets.pop(ticket)
        lane.give_up_at = now + self._patience(board)
        self._time(now - sent_at)
        if request not in lane.flying:
            return
        if status == messages.STALE and board.nonce != bytes(message.tail):
            board.nonce = bytes(message.tail)
            self._send(board, lane, request, now)
        if status == messages.BUSY:
            # A claim that runs down is a dead program's, and is waited for.
            lane.free_at = min(lane.free_at, now + detail / 1000)
        if status == messages.STALE or (
            status == messages.BUSY and sent_at + detail / 1000 < lane.free_at + _RENEWED
        ):
            return
        status = board.explain(status)
        if status not in (messages.OK, *request.excused):
            self._fail(board, refusals.reason(status), now)
            return
        if request.kind == messages.CLAIM:
            board.claimed_boot = board.boot
        request.status, request.answer = status, bytes(message.tail)
        lane.flying.remove(request)
        self._acknowledged(request, message)
        if not self._advance(board, lane, now):
            self._close_lane(board, now)

    def tick(self, now: float) -> None:
        self.wake_at = float("inf")
        for board, lane in list(self._lanes.items()):
            if self.done:
                return
            if now >= lane.give_up_at:
                cause = f"did not answer for {duration(self._patience(board))}"
                board.mark(online=False)
                self._fail(board, cause, now)
                continue
            self.wake_at = min(self.wake_at, lane.give_up_at)
            for request in lane.flying:
                if now >= self._due(request):
                    self._send(board, lane, request, now)
                self.wake_at = min(self.wake_at, self._due(request))

    def _close_lane(self, board: BoardState, now: float) -> None:
        del self._lanes[board]
        self._open_lanes(now)

    def _open_lanes(self, now: float) -> None:
        while self._queue and len(self._lanes) < self._most_lanes:
            self._open_lane(self._queue.popleft(), now)
        self.done = not self._lanes

    def _open_lane(self, board: BoardState, now: float) -> None:
        lane = self._lanes[board] = _Lane(self._stages(board), now + self._patience(board))
        self._advance(board, lane, now)

    def _advance(self, board: BoardState, lane: _Lane, now: float) -> bool:
        """Fill the lane's window; say whether it has anything left to do."""
        while True:
            for request in islice(lane.waiting, _WINDOW - len(lane.flying)):
                lane.flying.append(request)
                self._send(board, lane, request, now)
            if lane.flying or (stage := next(lane.stages, None)) is None:
                return bool(lane.flying)
            lane.waiting = iter(stage)

    def _send(self, board: BoardState, lane: _Lane, request: Request, now: float) -> None:
        ticket = self.master.serial()
        lane.tickets[ticket] = request, now
        request.sent_at = now
        request.tries += 1
        tail = board.nonce if request.kind == messages.CLAIM else request.tail
        self.master.send(board, request.kind, (ticket, *request.fields), tail)
        self.wake_at = min(self.wake_at, self._due(request))

    def _due(self, request: Request) -> float:
        # A full window queues behind the other lanes' before any answer can show it.
        queued = _WINDOW * self.master.link.sharers(len(self._lanes))
        air = self.master.link.air_time(2 * queued, queued * len(request.tail))
        wait = max(self._mean + 4 * self._deviation, self.master.round_trip + air) + _MIN_WAIT
        backoff = wait * 2.0 ** min(request.tries - 1, 16)
        return request.sent_at + max(wait, min(backoff, _MAX_BACKOFF))

    def _time(self, sample: float) -> None:
        """Track the round trip and its spread, as TCP does."""
        self.fastest = min(self.fastest, sample)
        self.master.best_round_trip = min(self.master.best_round_trip, sample)
        self._deviation += (abs(sample - self._mean) - self._deviation) / 4
        self._mean += (sample - self._mean) / 8


class Ask(Requests):
    """A few small requests for each board, one after another. Each is left with its reply."""

    def __init__(self, master: Master, requests: dict[BoardState, list[Request]]) -> None:
        super().__init__(master, requests)
        self._most_lanes = max(self._most_lanes, SMALL_LANES)
        self._requests = requests

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        return ([request] for request in self._requests[board])
