"""Letting time pass on a fleet's clock, real or virtual."""

from .master import Master, Task


class Pause(Task):
    def __init__(self, master: Master, seconds: float) -> None:
        super().__init__(master)
        self._seconds = seconds

    def start(self, now: float) -> None:
        self.wake_at = now + self._seconds

    def tick(self, now: float) -> None:
        self.done = True
