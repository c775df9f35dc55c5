"""Requests that each board must acknowledge, sent in stages and repeated until it does."""

import math
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import ClassVar

from dotswarm._common.wording import duration
from dotswarm_protocol import messages
from dotswarm_protocol.kinds import Kind

from . import refusals
from .master import Master
from .resending import LONGEST_BACKOFF, ResendTimer
from .roster import BoardState
from .silence import SilenceCheck, silence_before_call
from .tasks import Message, Task

# Four frames fill an ESP32's TCP window.
_MOST_IN_FLIGHT = 4
BOARDS_AT_ONCE_IF_SHORT = 64  # For short requests, whose replies fit a gateway's queue.
MOST_RESTARTS = 3  # Of one board in one call, before the call goes on without it.
_MIN_WAIT = 0.005
_RENEWED = 0.5  # Another program is alive if its claim has been extended by this many seconds.

Failures = dict[BoardState, str]  # For each board, the cause, in words that follow its name.


class Request:
    """A message that a board must acknowledge. It keeps the reply's status and tail."""

    def __init__(
        self, kind: Kind, tail: bytes = b"", excused: tuple[int, ...] = (), /, **fields: int
    ) -> None:
        """Make a request of this `kind` from its fixed `fields`. The ticket is added on sending.

        A refusal whose status is in `excused` counts as an answer, and not as a failure.
        """
        self.kind, self.tail, self.excused, self.fields = kind, tail, excused, fields
        self.status: int | None = None
        self.answer = b""
        self.first_sent_at = math.inf
        self.waits_from = 0.0  # When it was last sent, or its repeat was put off.
        self.is_bulky = False  # It is costly to repeat, so a late answer gets more time.
        self.work_seconds = 0.0  # How long the board is expected to work before it answers.
        self.is_long = False  # Its answer comes so late that it says nothing of the link.
        self.timer = ResendTimer()


@dataclass
class _BoardQueue:
    """One board's requests. A stage starts when every request of the one before is answered."""

    stages: Iterator[Iterable[Request]]
    boot: int  # The board's, when the first stage began.
    heard_at: float
    give_up_at: float
    free_at: float = math.inf  # When another program's claim would expire, as first heard.
    waiting: Iterator[Request] = field(default_factory=lambda: iter(()))
    in_flight: list[Request] = field(default_factory=list)
    # Each attempt has its own ticket, so that an answer times the attempt that it answers.
    tickets: dict[int, tuple[Request, float]] = field(default_factory=dict)


class Requests(Task):
    """The base of tasks that take each board through stages of requests.

    A board ends up in `failures` if it refuses, is silent for the timeout, or is silent and then
    misses a roll call.
    """

    # The stages need nothing on the board, so one that restarts can go through them again.
    outlasts_restarts: ClassVar[bool] = False

    def __init__(self, master: Master, boards: Iterable[BoardState]) -> None:
        super().__init__(master)
        self.failures: Failures = {}
        self.fastest_round_trip = math.inf
        self._unstarted = deque(boards)
        self._queues: dict[BoardState, _BoardQueue] = {}
        self._silence = SilenceCheck(master)
        self._restarts = Counter[BoardState]()
        self._has_lost_frames = False  # An attempt has gone unanswered where a later one was not.
        link = master.link
        self._boards_at_once = link.boards_at_once if link.shared else len(self._unstarted)
        self._mean = 2 * master.round_trip
        self._deviation = master.round_trip

    @abstractmethod
    def _stages(self, board: BoardState) -> Iterator[Iterable[Request]]:
        """Yield a board's requests, a stage at a time. A stage may depend on earlier replies."""

    def _patience(self, board: BoardState) -> float:
        """Return how long a board may stay silent."""
        return self.master.timeout

    def _seconds_at_stake(self) -> float:
        """Return how much of the work so far must be done again if a board fails."""
        return 0

    def _acknowledged(self, request: Request, reply: Message) -> None:
        """Called when a board's reply confirms that it has carried out a request."""

    def _fail(self, board: BoardState, cause: str, now: float) -> None:
        self.failures[board] = cause
        self._finish_board(board, now)

    def start(self, now: float) -> None:
        self._start_boards(now)

    def receive(self, message: Message, now: float) -> None:
        board, reply = message.sender, message.fields
        queue = self._queues.get(board)
        if queue is None:
            return
        if self.outlasts_restarts and self._restarts[board] < MOST_RESTARTS:
            if board.boot != queue.boot:
                self._restarts[board] += 1
                self._start_board(board, now)
                return
            if message.kind == messages.REPLY and reply.status == messages.REBOOTED:
                return  # The master is asking for its HELLO.
        if message.kind != messages.REPLY or reply.ticket not in queue.tickets:
            return
        request, sent_at = queue.tickets.pop(reply.ticket)
        queue.heard_at, queue.give_up_at = now, now + self._patience(board)
        is_repeat = request not in queue.in_flight
        # A board that was held up answers every attempt at once, which says nothing of the link.
        if not request.is_long and (not is_repeat or now - sent_at < LONGEST_BACKOFF):
            self._note_round_trip(now - sent_at)
        if is_repeat or reply.status == messages.WORKING:
            return
        self._has_lost_frames |= sent_at > request.first_sent_at
        if reply.status == messages.STALE:
            if board.nonce != bytes(message.tail):
                board.nonce = bytes(message.tail)
                self._send(board, queue, request, now)
            return
        if reply.status == messages.BUSY:
            # A claim that runs down belongs to a dead program, and is waited for.
            seconds_left = reply.detail / 1000
            queue.free_at = min(queue.free_at, now + seconds_left)
            if sent_at + seconds_left < queue.free_at + _RENEWED:
                return
        status = board.explain(reply.status)
        if status not in (messages.OK, *request.excused):
            self._fail(board, refusals.reason(status), now)
            return
        if request.kind == messages.CLAIM:
            board.claimed_boot = board.boot
        request.status, request.answer = status, bytes(message.tail)
        queue.in_flight.remove(request)
        self._acknowledged(request, message)
        if not self._advance(board, queue, now):
            self._finish_board(board, now)

    def tick(self, now: float) -> None:
        self.wake_at = math.inf
        for board, queue in list(self._queues.items()):
            if self.done:
                return
            if now >= queue.give_up_at or self._is_gone(board, queue, now):
                waited = min(now, queue.give_up_at) - queue.heard_at
                board.mark(online=False)
                self._fail(board, f"did not answer for {duration(waited)}", now)
                continue
            self.wake_at = min(self.wake_at, queue.give_up_at)
            for request in queue.in_flight:
                if now >= self._due(request):
                    request.waits_from = now
                    if self.master.may_repeat(now):
                        request.timer.note_silence()
                        self._send(board, queue, request, now)
                self.wake_at = min(self.wake_at, self._due(request))

    def _is_gone(self, board: BoardState, queue: _BoardQueue, now: float) -> bool:
        """Say whether a board is overdue, and has missed a roll call too."""
        if all(now < self._due(request) for request in queue.in_flight):
            return False
        return self._silence.are_gone([board], queue.heard_at, now, self._seconds_at_stake())

    def _finish_board(self, board: BoardState, now: float) -> None:
        del self._queues[board]
        self._start_boards(now)

    def _start_boards(self, now: float) -> None:
        while self._unstarted and len(self._queues) < self._boards_at_once:
            self._start_board(self._unstarted.popleft(), now)
        self.done = not self._queues

    def _start_board(self, board: BoardState, now: float) -> None:
        queue = _BoardQueue(self._stages(board), board.boot, now, now + self._patience(board))
        self._queues[board] = queue
        if not self._advance(board, queue, now):
            del self._queues[board]  # With nothing in flight, no answer or timeout would end it.

    def _advance(self, board: BoardState, queue: _BoardQueue, now: float) -> bool:
        """Send as many of a board's requests as may be in flight. Say whether any is left."""
        while True:
            for request in islice(queue.waiting, _MOST_IN_FLIGHT - len(queue.in_flight)):
                queue.in_flight.append(request)
                self._send(board, queue, request, now)
            if queue.in_flight or (stage := next(queue.stages, None)) is None:
                return bool(queue.in_flight)
            queue.waiting = iter(stage)

    def _send(self, board: BoardState, queue: _BoardQueue, request: Request, now: float) -> None:
        ticket = self.master.serial()
        queue.tickets[ticket] = request, now
        request.first_sent_at, request.waits_from = min(request.first_sent_at, now), now
        tail = board.nonce if request.kind == messages.CLAIM else request.tail
        self.master.send(board, request.kind, tail, ticket=ticket, **request.fields)
        self.wake_at = min(self.wake_at, self._due(request))

    def _due(self, request: Request) -> float:
        """Return when to send a request again, by the latest estimate of the round trip."""
        # It may queue behind every other board's requests before any answer can show that.
        queued = _MOST_IN_FLIGHT * self.master.link.sharers(len(self._queues))
        air = self.master.link.air_time(2 * queued, queued * len(request.tail))
        measured = min(self._mean + 4 * self._deviation, silence_before_call(self.master, 0))
        wait = max(measured, self.master.round_trip + air) + _MIN_WAIT
        if request.is_bulky and not (self._has_lost_frames or request.timer.silences):
            wait = max(wait, LONGEST_BACKOFF)  # Over TCP, a frame is far more often late than lost.
        return request.waits_from + request.timer.stretch(wait + request.work_seconds)

    def _note_round_trip(self, seconds: float) -> None:
        """Track the round trip and its spread, as TCP does."""
        self.fastest_round_trip = min(self.fastest_round_trip, seconds)
        self.master.best_round_trip = min(self.master.best_round_trip, seconds)
        self._deviation += (abs(seconds - self._mean) - self._deviation) / 4
        self._mean += (seconds - self._mean) / 8


class Ask(Requests):
    """A task that sends each board a few short requests, one after another."""

    def __init__(self, master: Master, requests: dict[BoardState, list[Request]]) -> None:
        super().__init__(master, requests)
        self._boards_at_once = max(self._boards_at_once, BOARDS_AT_ONCE_IF_SHORT)
        self._requests = requests

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        return ([request] for request in self._requests[board])


class Instruct(Ask):
    """An `Ask` that first claims each board, and begins again on one that restarts."""

    outlasts_restarts = True

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        yield [Request(messages.CLAIM)]
        yield from super()._stages(board)
