"""The tasks of sampling: asking what sensors the boards have, and fetching one window."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from math import floor, inf
from typing import NamedTuple

from dotswarm._common.wording import printable
from dotswarm._core import refusals
from dotswarm._core.master import Master
from dotswarm._core.requests import Failures, Request, Requests
from dotswarm._core.resending import LEAST_POLL_WAIT, POLL_ATTEMPTS
from dotswarm._core.roster import BoardState
from dotswarm._core.tasks import Message, Task
from dotswarm_protocol import frames, messages, sensing

from .sampling import Sampling

_LEAST_POLLS = 6
_SILENT_SHARE, _LONGEST_SILENCE = 0.6, 1.0  # Of a hop; and in seconds.


class Piece(NamedTuple):
    """One message's part of a window: `length` compressed floats, starting at index `first`."""

    first: int
    length: int
    payload: memoryview


class Probe(Requests):
    """A task that claims boards, has each try its sensor, and notes the count of its channels."""

    outlasts_restarts = True

    def __init__(self, master: Master, boards: list[BoardState]) -> None:
        super().__init__(master, boards)
        self.channels: dict[BoardState, int] = {}
        # For a sample. Only boards that can stream say it, and so not those with firmware 0.1.0.
        self.read_seconds: dict[BoardState, float] = {}
        self.unreadable: Failures = {}  # Those failures that are the sensor's.

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        yield [Request(messages.CLAIM)]
        yield [Request(sensing.PROBE)]

    def _acknowledged(self, request: Request, reply: Message) -> None:
        if request.kind == sensing.PROBE and reply.tail and reply.tail[0]:
            self.channels[reply.sender] = reply.tail[0]
            if len(reply.tail) >= struct.calcsize(sensing.PROBED):
                _, micros = struct.unpack_from(sensing.PROBED, reply.tail)
                self.read_seconds[reply.sender] = micros / 1e6
        elif request.kind == sensing.PROBE:
            fault = sensor_fault(reply.tail[1:])
            self.failures[reply.sender] = self.unreadable[reply.sender] = fault


@dataclass(frozen=True)
class ScheduledWindow:
    """One window of a stream, and when it is."""

    stream: int
    number: int
    start: float  # When its first sample is due, on the master's clock.
    sampling: Sampling
    is_afresh: bool  # It does not follow on from the window before.


class Capture(Task):
    """The task that fetches one window from boards that sample all the time.

    One broadcast asks for the window, and sets the boards' clocks. Those that have not reported
    when it should be over are polled. A board whose window is whole ends up in `ready`, and every
    other in `failures`.
    """

    needs_turn = True

    def __init__(
        self,
        master: Master,
        boards: list[BoardState],
        scheduled: ScheduledWindow,
        senses: dict[BoardState, dict[str, int]],
        excused: set[BoardState],
    ) -> None:
        """`senses` has the fields of SENSE for each board with firmware 0.1.0.

        The `excused` boards report only news. They count as ready if they stay silent.
        """
        super().__init__(master)
        self.data = 0  # The number by which the boards know the window.
        self.ready: list[BoardState] = []
        self.lost: dict[BoardState, int] = {}  # Samples, since each board's last window.
        self.failures: Failures = {}
        self.unreadable: Failures = {}  # Those failures that are the sensor's.
        self.pieces: dict[BoardState, list[Piece]] = {}
        self.taken: list[BoardState] = []  # Boards that another program has claimed.
        self.source_ended = False  # A board has come to the end of a replayed file.
        self.verdicts: dict[BoardState, bytes] = {}  # Of the ready boards that reported one.
        self.delays: dict[BoardState, float] = {}  # From the last sample to each board's report.
        self._excused = set(excused)
        self._last_at = self._listen_until = 0.0
        self._boards = boards
        self._scheduled = scheduled
        self._senses = senses
        # Boards that are known to be gone are heard, but not waited for.
        self._silences = {board: 0 for board in boards if board.online and board not in excused}

    def start(self, now: float) -> None:
        self.data, scheduled = self.master.serial(), self._scheduled
        for _ in range(2 if scheduled.is_afresh else 1):  # A missed start is a missed window.
            if len(self._senses) < len(self._boards):
                self._ask(None, now)
            for board, fields in self._senses.items():
                self.master.send(board, sensing.SENSE, data=self.data, start=True, **fields)
        last = scheduled.start + (scheduled.sampling.window - 1) / scheduled.sampling.rate
        self._last_at = max(now, last)
        self._listen_until = self._last_at + silence_seconds(scheduled.sampling)
        self._wait(self._last_at)

    def receive(self, message: Message, now: float) -> None:
        board, fields = message.sender, message.fields
        if board not in self._boards or not message.is_about(self.data):
            return
        if message.kind == sensing.SAMPLES:
            self.pieces.setdefault(board, []).append(
                Piece(fields.first, fields.count, message.tail)
            )
            self.wake_at = max(self.wake_at, now + self._interval())
        elif message.kind == messages.REPLY:
            status = board.explain(fields.status) if board.held else messages.REBOOTED
            self.failures[board] = refusals.reason(status)
            if status == messages.NOT_CLAIMED:
                self.taken.append(board)
            self._stop_waiting(board)
        elif message.kind == sensing.WINDOW and board not in self.ready:
            self._on_report(board, message, now)

    def tick(self, now: float) -> None:
        # A board that falls silent must not keep others' windows waiting for long.
        is_brief = self.ready and not self._senses
        most = self._scheduled.sampling.hop_seconds / 2 / self._interval() if is_brief else inf
        for board in list(self._silences):
            self._silences[board] += 1
            if self._silences[board] > min(POLL_ATTEMPTS, max(_LEAST_POLLS, most)):
                board.mark(online=False)
                del self._silences[board]
            elif fields := self._senses.get(board):
                self.master.send(board, sensing.SENSE, data=self.data, start=False, **fields)
            else:
                self._ask(board, now)
        if now >= self._listen_until:
            self.ready += [board for board in self._boards if board in self._excused]
            self._excused.clear()
        self.done = not (self._silences or self._excused)
        self._wait(now)

    def end(self) -> None:
        for board in self._boards:
            if board not in self.ready:
                self.failures.setdefault(board, "did not answer")

    def _wait(self, start: float) -> None:
        """Wake for the next poll, or else when the excused boards have had their time."""
        is_listening = self._excused and not self._silences
        self.wake_at = self._listen_until if is_listening else start + self._interval()

    def _on_report(self, board: BoardState, message: Message, now: float) -> None:
        state = message.fields.state
        if state == sensing.BUSY:
            self._silences[board] = 0
            return
        if state in (sensing.READY, sensing.FAILED) and message.fields.lost:
            self.lost[board] = message.fields.lost
        if state == sensing.READY:
            self.ready.append(board)
            self.verdicts[board], self.delays[board] = bytes(message.tail), now - self._last_at
            self.failures.pop(board, None)
        elif state == sensing.FAILED:
            self.failures[board] = self.unreadable[board] = sensor_fault(message.tail)
        else:
            self.source_ended |= state == sensing.ENDED
            self.failures[board] = "missed the window"
        self._stop_waiting(board)

    def _stop_waiting(self, board: BoardState) -> None:
        self._silences.pop(board, None)
        self._excused.discard(board)
        self.done = not (self._silences or self._excused)

    def _interval(self) -> float:
        """Return the time between polls. The user's timeout lengthens it for slow sensors."""
        link = self.master.link
        air = link.sharers(len(self._boards)) * link.air_time(3, 150)
        return max(LEAST_POLL_WAIT, self.master.timeout / 100, 2 * self.master.round_trip + air)

    def _ask(self, board: BoardState | None, now: float) -> None:
        """Ask all boards for the window, or have one report at once how it is going."""
        scheduled, rate = self._scheduled, self._scheduled.sampling.rate
        ahead = floor((now - scheduled.start) * rate) + 1
        ranks = 0 if board else sum(1 << excused.number for excused in self._excused)
        self.master.send(
            board,
            sensing.NEXT,
            ranks.to_bytes((ranks.bit_length() + 7) // 8, "little"),
            data=self.data,
            stream=scheduled.stream,
            number=scheduled.number & frames.ID_MASK,
            ahead=ahead,
            wait=max(0, round(1e6 * (scheduled.start + ahead / rate - now))),
            flags=(sensing.REPORT if board else 0) | (sensing.AFRESH if scheduled.is_afresh else 0),
        )


def silence_seconds(sampling: Sampling) -> float:
    """Return for how long after a window's end the host listens for the news of excused boards."""
    return min(_LONGEST_SILENCE, _SILENT_SHARE * sampling.hop_seconds)


def sensor_fault(text: bytes | memoryview) -> str:
    """Return the cause of a failure, from a board's text about its sensor."""
    return f"could not read its sensor ({printable(bytes(text).decode(errors='replace'))})"
