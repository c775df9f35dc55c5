"""Asking boards to straggle."""

from collections.abc import Iterator

from dotswarm_protocol import faults, messages

from .core import Master
from .requests import Request, Requests
from .roster import Member


class Straggle(Requests):
    def __init__(self, master: Master, orders: dict[Member, tuple[int, ...]]) -> None:
        """Each order is a seed, a chance, a speed and a chance of leaving a row unfinished."""
        super().__init__(master, orders)
        self._orders = orders

    def start(self, now: float) -> None:
        self._number = self.master.serial()
        super().start(now)

    def _stages(self, member: Member) -> Iterator[list[Request]]:
        yield [Request(messages.CLAIM)]
        yield [Request(faults.STRAGGLE, (self._number, *self._orders[member]))]
