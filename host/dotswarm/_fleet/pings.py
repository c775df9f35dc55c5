"""Measures each board's round trips and losses, with short requests that are never repeated."""

import math
from collections import deque
from dataclasses import dataclass

from dotswarm._core.master import Master
from dotswarm._core.roster import BoardState
from dotswarm._core.tasks import Message, Task
from dotswarm_protocol import messages

_MOST, _FEWEST = 100, 10  # Pings to each board.
_SECONDS = 30  # For all, if that leaves each board its fewest.
_INTERVAL = 0.1  # At least, between pings to one board: a late frame should not delay the next.
_LOST_AFTER = 2.0
_EXCHANGE_BYTES = 120  # Of a signed request and its reply.


@dataclass
class Ping:
    """One request: its board, when it was sent, and the seconds until its answer, if any came."""

    board: BoardState
    sent_at: float  # Since the first.
    seconds: float | None = None


class Pings(Task):
    """A task that pings claimed boards in turn, at a pace that keeps the link idle.

    A ping is a CLAIM, which any firmware answers, and which changes nothing on a claimed board.
    Each ping that is sent is also an event.
    """

    def __init__(self, master: Master, boards: list[BoardState]) -> None:
        super().__init__(master)
        link = master.link
        busy = link.sharers(len(boards)) * link.air_time(2, _EXCHANGE_BYTES)
        interval = max(_INTERVAL, 2 * busy)
        self.pings: list[Ping] = []
        self._unsent = deque(boards * max(_FEWEST, min(_MOST, int(_SECONDS / interval))))
        self.total = len(self._unsent)
        self._gap = interval / len(boards)
        self._awaited: dict[int, Ping] = {}  # By ticket.
        self._began_at = math.inf

    def start(self, now: float) -> None:
        self._began_at = now
        self.tick(now)

    def tick(self, now: float) -> None:
        if not self._unsent:
            self.done = True
            return
        ping, ticket = Ping(self._unsent.popleft(), now - self._began_at), self.master.serial()
        self.master.send(ping.board, messages.CLAIM, ping.board.nonce, ticket=ticket)
        self._awaited[ticket] = ping
        self.pings.append(ping)
        self.events.append(ping)
        self.wake_at = now + (self._gap if self._unsent else _LOST_AFTER)

    def receive(self, message: Message, now: float) -> None:
        if message.kind == messages.REPLY and (
            ping := self._awaited.pop(message.fields.ticket, None)
        ):
            ping.seconds = now - self._began_at - ping.sent_at
            self.done = not (self._unsent or self._awaited)
