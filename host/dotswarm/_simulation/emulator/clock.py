"""Virtual time: a queue of actions, done in the order of their times."""

import heapq
import math
from collections.abc import Callable
from itertools import count
from typing import Any


class Clock:
    """A discrete-event clock, whose time `now` jumps from one scheduled action to the next."""

    def __init__(self) -> None:
        self.now = 0.0
        self._queue: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = count()  # Actions at one time keep the order in which they were set.

    def at(self, time: float, action: Callable[..., None], *arguments: Any) -> None:
        """Schedule `action(*arguments)` for a time."""
        heapq.heappush(self._queue, (time, next(self._order), action, arguments))

    def next_time(self) -> float:
        """Return the time of the next action, or infinity if there is none."""
        return self._queue[0][0] if self._queue else math.inf

    def step(self) -> None:
        """Advance to the next action, and run it."""
        self.now, _, action, arguments = heapq.heappop(self._queue)
        action(*arguments)
