"""Sending many frames to all boards, no faster than the link takes them."""

from collections import deque
from collections.abc import Iterable

from dotswarm_protocol.kinds import Kind

from .master import Master
from .tasks import Task


class Multicast(Task):
    """A task that sends messages of one kind to all boards, and expects no answer."""

    def __init__(
        self, master: Master, kind: Kind, bodies: Iterable[tuple[dict[str, int], bytes]]
    ) -> None:
        """Queue a message of this `kind` for each of `bodies`, a pair of fields and a tail."""
        super().__init__(master)
        self._kind = kind
        self._bodies = deque(bodies)

    def start(self, now: float) -> None:
        self.tick(now)

    def tick(self, now: float) -> None:
        self.done = not self._bodies
        if self._bodies:
            fields, tail = self._bodies.popleft()
            self.master.send(None, self._kind, tail, **fields)
            link = self.master.link
            copies = link.copies(len(self.master.roster.boards))
            self.wake_at = now + copies * link.air_time(1, len(self.master.outgoing[-1][1]))
