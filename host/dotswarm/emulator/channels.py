"""Models of the air between the host and the boards."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from ..master.profiles import IDEAL, WIFI, LinkProfile
from .clock import Clock


@dataclass(frozen=True)
class Model:
    link: LinkProfile
    delay: Callable[[random.Random], float]  # From the end of a frame's air time to its arrival.
    interpreter_time: float  # What a board spends in Python on each frame in or out.


def _wifi_delay(rng: random.Random) -> float:
    return rng.uniform(0.05, 0.1) if rng.random() < 0.01 else rng.uniform(0.005, 0.007)


# The first is the default.
MODELS = {
    "wifi": Model(WIFI, _wifi_delay, interpreter_time=2e-4),
    "ideal": Model(IDEAL, lambda rng: 0.0, interpreter_time=0),
}


class Channel:
    """One medium that all senders take in turn. Frames between two parties keep their order."""

    def __init__(self, model: Model, loss: float, clock: Clock, rng: random.Random) -> None:
        self.model = model
        self._loss = loss
        self._clock = clock
        self._rng = rng
        self._free_at = 0.0
        self._last_arrival: dict[tuple[int, int], float] = {}

    def carry(
        self, source: int, destination: int, frame: bytes, deliver: Callable[[bytes], None]
    ) -> float:
        """Queue a frame for the air; return when its turn comes."""
        start = max(self._clock.now, self._free_at)
        self._free_at = start + self.model.link.air_time(1, len(frame))
        if not self._loss or self._rng.random() >= self._loss:
            arrival = self._free_at + self.model.delay(self._rng)
            arrival = max(arrival, self._last_arrival.get((source, destination), 0.0))
            self._last_arrival[source, destination] = arrival
            self._clock.at(arrival, deliver, frame)
        return start
