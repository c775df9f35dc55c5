"""Keeps track of the requests to free shards that boards have not yet acknowledged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from dotswarm_protocol import messages

from .resending import LEAST_POLL_WAIT, POLL_ATTEMPTS, ResendTimer
from .roster import BoardState
from .tasks import Message


@dataclass
class _Pending:
    """One board's unacknowledged RELEASE, with the tickets of its attempts."""

    tickets: list[int]
    timer: ResendTimer = field(default_factory=lambda: ResendTimer(POLL_ATTEMPTS))


class Releases:
    """Repeats each RELEASE until its board answers. No call waits for that.

    A board that stays silent is left alone, until it is heard again.
    """

    def __init__(self, send: Callable[[BoardState], int]) -> None:
        """`send` asks a board to free all shards that the roster omits, and returns the ticket."""
        self.wake_at = math.inf
        self._send = send
        self._pending: dict[BoardState, _Pending] = {}
        self._silent: set[BoardState] = set()

    def start(self, board: BoardState) -> None:
        """Send a board a RELEASE, which replaces any earlier one."""
        self._silent.discard(board)
        self._pending[board] = _Pending([self._send(board)])
        self.wake_at = -math.inf  # The next tick, which knows the time, starts the timer.

    def receive(self, message: Message) -> None:
        """Take any message, which may be an acknowledgement or a silent board's sign of life."""
        board, pending = message.sender, self._pending.get(message.sender)
        if board in self._silent:
            self.start(board)
        elif pending and message.kind == messages.REPLY and message.fields[0] in pending.tickets:
            # A refusal will do too: a board that has restarted or changed hands has no shard.
            del self._pending[board]

    def tick(self, now: float, round_trip: float) -> None:
        """Repeat the requests that are overdue."""
        wait = LEAST_POLL_WAIT + round_trip * (2 + len(self._pending))
        for board, pending in list(self._pending.items()):
            timer = pending.timer
            if now < timer.due:
                continue
            if timer.is_exhausted or not board.online:
                del self._pending[board]
                self._silent.add(board)
                continue
            if timer.silences:
                pending.tickets.append(self._send(board))
            timer.note_silence()
            timer.start(now, wait)
        self.wake_at = min((own.timer.due for own in self._pending.values()), default=math.inf)
