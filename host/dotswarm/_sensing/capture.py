"""The tasks of sampling: asking what sensors the boards have, and timing one window."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from dotswarm._common.wording import printable
from dotswarm._core import refusals
from dotswarm._core.master import Master
from dotswarm._core.requests import Failures, Request, Requests
from dotswarm._core.resending import LEAST_POLL_WAIT, POLL_ATTEMPTS, ResendTimer
from dotswarm._core.roster import BoardState
from dotswarm._core.tasks import Message, Task
from dotswarm_protocol import messages, sensing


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
        self.read_seconds: dict[BoardState, float] = {}  # For a sample, of the boards that say.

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
            self.failures[reply.sender] = _sensor_fault(reply.tail[1:])


class Capture(Task):
    """The task that has the boards sample one window.

    One broadcast starts the window on every board. Boards that have not reported when it should be
    over are polled. A board whose window is ready ends up in `late`, with its count of late
    samples, which may be 0. Every other board ends up in `failures`.
    """

    needs_turn = True

    def __init__(
        self, master: Master, boards: list[BoardState], fields: dict[str, int], expected: float
    ) -> None:
        """Prepare a window from the SENSE message's `fields`, to take `expected` seconds."""
        super().__init__(master)
        self.data = 0  # The number by which the boards know the window.
        self.late: dict[BoardState, int] = {}  # How many samples each ready board took late.
        self.failures: Failures = {}
        self.pieces: dict[BoardState, list[Piece]] = {}
        self.taken: list[BoardState] = []  # Boards that another program has claimed.
        self.source_ended = False  # A board has come to the end of a replayed file.
        self.took = 0.0  # The seconds until the last board was ready.
        self._boards = boards
        self._fields = fields
        self._expected = expected
        # Boards that are known to be gone are heard, but not waited for.
        self._awaited = {board: ResendTimer(POLL_ATTEMPTS) for board in boards if board.online}

    def start(self, now: float) -> None:
        self.data, self._started_at = self.master.serial(), now
        for _ in range(2):  # A board that misses the start misses the window.
            self._send(None)
        self.wake_at = now + self._expected + self._interval()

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
        elif message.kind == sensing.WINDOW and board not in self.late:
            self._on_report(board, message, now)

    def tick(self, now: float) -> None:
        for board, timer in list(self._awaited.items()):
            timer.note_silence()
            if timer.is_exhausted:
                board.mark(online=False)
                del self._awaited[board]
            else:
                self._send(board)
        self.done = not self._awaited
        self.wake_at = now + self._interval()

    def end(self) -> None:
        for board in self._boards:
            if board not in self.late:
                self.failures.setdefault(board, "did not answer")

    def _on_report(self, board: BoardState, message: Message, now: float) -> None:
        state = message.fields.state
        if state == sensing.BUSY:
            self._awaited[board] = ResendTimer(POLL_ATTEMPTS)
            return
        if state == sensing.READY:
            self.late[board], self.took = message.fields.late, now - self._started_at
            self.failures.pop(board, None)
        else:
            self.source_ended |= state == sensing.ENDED
            failed = state == sensing.FAILED
            self.failures[board] = _sensor_fault(message.tail) if failed else "missed the window"
        self._stop_waiting(board)

    def _stop_waiting(self, board: BoardState) -> None:
        self._awaited.pop(board, None)
        self.done = not self._awaited

    def _interval(self) -> float:
        """Return the time between polls. The user's timeout lengthens it for slow sensors."""
        link = self.master.link
        air = link.sharers(len(self._boards)) * link.air_time(3, 150)
        return max(LEAST_POLL_WAIT, self.master.timeout / 100, 2 * self.master.round_trip + air)

    def _send(self, board: BoardState | None) -> None:
        """Ask `board` how its window is going, or with None start the window on all boards."""
        frame_bytes = self.master.frame_bytes(self._boards) if self._boards else 0
        self.master.send(
            board,
            sensing.SENSE,
            data=self.data,
            start=board is None,
            frame_bytes=frame_bytes,
            **self._fields,
        )


def _sensor_fault(text: memoryview) -> str:
    return f"could not read its sensor ({printable(bytes(text).decode(errors='replace'))})"
