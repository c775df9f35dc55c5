"""Sending many frames to all boards, no faster than the link takes them."""

from collections import deque
from collections.abc import Iterable

from .master import Master, Task


class Multicast(Task):
    def __init__(
        self, master: Master, kind: int, bodies: Iterable[tuple[tuple[int, ...], bytes]]
    ) -> None:
        super().__init__(master)
        self._kind = kind
        self._bodies = deque(bodies)

    def start(self, now: float) -> None:
        self.tick(now)

    def tick(self, now: float) -> None:
        self.done = not self._bodies
        if self._bodies:
            fields, tail = self._bodies.popleft()
            self.master.send(None, self._kind, fields, tail)
            link = self.master.link
            copies = link.copies(len(self.master.roster.boards))
            self.wake_at = now + copies * link.air_time(1, len(self.master.outgoing[-1][1]))
