"""The host's part in sampling: asking what sensors the boards have, and timing one window."""

from collections.abc import Iterator

from dotswarm._common.wording import printable
from dotswarm._core import refusals
from dotswarm._core.master import Master, Message, Task
from dotswarm._core.requests import Request, Requests
from dotswarm._core.roster import BoardState
from dotswarm_protocol import messages, sensing

_TRIES = 16
_LEAST_WAIT = 0.05


Piece = tuple[int, int, memoryview]  # The first value, their count, and their payload.


class Probe(Requests):
    def __init__(self, master: Master, boards: list[BoardState]) -> None:
        super().__init__(master, boards)
        self.channels: dict[BoardState, int] = {}

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        yield [Request(messages.CLAIM)]
        yield [Request(sensing.PROBE)]

    def _acknowledged(self, request: Request, reply: Message) -> None:
        if request.kind == sensing.PROBE and reply.tail and reply.tail[0]:
            self.channels[reply.sender] = reply.tail[0]
        elif request.kind == sensing.PROBE:
            self.failures[reply.sender] = _sensor_fault(reply.tail[1:])


class Capture(Task):
    """One broadcast starts the window on every board. Those that do not report are then asked."""

    def __init__(
        self,
        master: Master,
        boards: list[BoardState],
        window: tuple[int, ...],
        shards: tuple[int, ...],
        expected: float,
    ) -> None:
        """`window` and `shards` are fields of SENSE. It asks after `expected` seconds."""
        super().__init__(master)
        self.data = 0
        self.late: dict[BoardState, int] = {}  # For each board that is ready: its late samples.
        self.failures: dict[BoardState, str] = {}
        self.pieces: dict[BoardState, list[Piece]] = {}
        self.taken: list[BoardState] = []  # By another master.
        self.ended = False  # A board's source has no more samples.
        self.took = 0.0  # Until the last board was ready.
        self._boards = boards
        self._window, self._shards = window, shards
        self._expected = expected
        # Boards that are known to be gone are heard, but not waited for.
        self._tries = {board: 0 for board in boards if board.online}

    def start(self, now: float) -> None:
        self.data, self._started_at = self.master.serial(), now
        for _ in range(2):  # A board that misses it misses the window.
            self._send(None)
        self.wake_at = now + self._expected + self._interval()

    def receive(self, message: Message, now: float) -> None:
        board = message.sender
        if board not in self._boards or message.fields[:1] != (self.data,):
            return
        if message.kind == messages.REPLY:
            status = message.fields[2] if board.held else messages.REBOOTED
            self.failures[board] = refusals.reason(status)
            if status == messages.NOT_CLAIMED:
                self.taken.append(board)
        elif message.kind == sensing.SAMPLES:
            self.pieces.setdefault(board, []).append(
                (message.fields[1], message.fields[2], message.tail)
            )
            self.wake_at = max(self.wake_at, now + self._interval())
            return
        elif message.kind != sensing.WINDOW or board in self.late:
            return
        elif (state := message.fields[1]) == sensing.BUSY:
            self._tries[board] = 0
            return
        elif state == sensing.READY:
            self.late[board], self.took = message.fields[2], now - self._started_at
            self.failures.pop(board, None)
        else:
            self.ended |= state == sensing.ENDED
            failed = state == sensing.FAILED
            self.failures[board] = _sensor_fault(message.tail) if failed else "missed the window"
        self._tries.pop(board, None)
        self.done = not self._tries

    def tick(self, now: float) -> None:
        for board in list(self._tries):
            self._tries[board] += 1
            if self._tries[board] <= _TRIES:
                self._send(board)
            else:
                board.mark(online=False)
                del self._tries[board]
        self.done = not self._tries
        self.wake_at = now + self._interval()

    def end(self) -> None:
        for board in self._boards:
            if board not in self.late:
                self.failures.setdefault(board, "did not answer")

    def _interval(self) -> float:
        link = self.master.link
        air = link.sharers(len(self._boards)) * link.air_time(3, 150)
        return max(_LEAST_WAIT, self.master.timeout / 100, 2 * self.master.round_trip + air)

    def _send(self, board: BoardState | None) -> None:
        frame_bytes = self.master.frame_bytes(self._boards) if self._boards else 0
        fields = self.data, *self._window, board is None, frame_bytes, *self._shards
        self.master.send(board, sensing.SENSE, fields)


def _sensor_fault(text: memoryview) -> str:
    return f"could not read its sensor ({printable(bytes(text).decode(errors='replace'))})"
