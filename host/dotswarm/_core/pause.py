"""A task that lets time pass on a fleet's clock, real or virtual."""

from .master import Master
from .tasks import Task


class Pause(Task):
    """A task that sends nothing, and ends after some seconds."""

    def __init__(self, master: Master, seconds: float) -> None:
        super().__init__(master)
        self._seconds = seconds

    def start(self, now: float) -> None:
        self.wake_at = now + self._seconds

    def tick(self, now: float) -> None:
        self.done = True
