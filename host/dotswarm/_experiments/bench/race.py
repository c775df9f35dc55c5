"""Times several codes in rounds. In each, all get the same vector and the same stragglers."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dotswarm._common.errors import BoardError
from dotswarm._core.tasks import Listener, Task
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._numeric.arrays import Ints
from dotswarm._products.stragglers import straggle

from .entrants import Entrant

_HOPELESS = 3  # A code that fails its first so many rounds is not run again.
_RESTING_TRIPS = 8  # Between products, for late frames to clear.


@dataclass(frozen=True)
class Draws:
    """What is drawn at random in each round, beside the vector."""

    seed: int
    speeds: bool  # Each board's speed, from 1/(1+Exp(1)).
    delays: list[int]  # The table of each board's delay, if any.
    reseeds: bool = False  # The boards have delays from their URL, which need the round's seed.


def race(
    entrants: list[Entrant], rounds: int, draws: Draws, advance: Callable[[int], None]
) -> None:
    """Time one product for each code in each round. After Ctrl-C, only whole rounds are kept."""
    for fleet in {entrant.fleet for entrant in entrants}:
        fleet.survey()
    for number in range(rounds):
        try:
            _round(entrants, draws, np.random.default_rng([draws.seed, number]))
        except KeyboardInterrupt:
            for entrant in entrants:
                entrant.record.keep_rounds(number)
            raise
        advance(len(entrants))


def _round(entrants: list[Entrant], draws: Draws, rng: np.random.Generator) -> None:
    w, seed = rng.integers(-128, 128, entrants[0].matrix.shape[1]), int(rng.integers(2**31))
    for entrant in (entrants[n] for n in rng.permutation(len(entrants))):
        if len(entrant.record.seconds) >= _HOPELESS and not entrant.record.air_bytes:
            entrant.record.seconds.append(math.inf)
            continue
        if draws.speeds or draws.delays or draws.reseeds:
            _start_stragglers(entrant.fleet, draws, seed)
        _run(entrant, w)


def _start_stragglers(fleet: Fleet, draws: Draws, seed: int) -> None:
    """Give the boards a round's speeds and seeds. A board's are the same whichever others live."""
    session, living = session_of(fleet), [board.number for board in fleet.boards if board.online]
    speeds = 1 / (1 + np.random.default_rng([seed, 1]).exponential(size=len(fleet.boards)))
    shares = {"chance": 1, "speed": speeds[living] if draws.speeds else 1, "unfinished": 0}
    try:
        with session.turn():
            straggle(session, living, seed, draws.delays, **shares)
    except BoardError:
        # A board that has just died is part of the race, and the others have their orders.
        if all(fleet.boards[number].online for number in living):
            raise


def _run(entrant: Entrant, w: Ints) -> None:
    session, record = session_of(entrant.fleet), entrant.record
    master, air_before = session.master, session.backend.air_use()[1]
    with session.listening(waiting := _Waiting()):
        began_at, handled_before = time.perf_counter(), master.task_seconds
        try:
            seconds = entrant.matrix.compute(w).elapsed
        except BoardError:
            seconds = math.inf
        # While a task runs, the host's own part is only the handling of its frames and timers.
        host = time.perf_counter() - began_at - waiting.seconds
        host += master.task_seconds - handled_before
    # What still comes counts as this product's air, and must not delay the next.
    after_slow = seconds / 4 if seconds < math.inf else 0
    entrant.fleet.rest(max(_RESTING_TRIPS * master.round_trip, after_slow))
    record.seconds.append(seconds)
    if seconds < math.inf:
        record.air_bytes.append(session.backend.air_use()[1] - air_before)
        record.decode_seconds.append(host)


class _Waiting(Listener):
    """Adds up the real time during which any task runs."""

    def __init__(self) -> None:
        self.seconds = self._since = 0.0
        self._tasks = 0

    def began(self, task: Task) -> None:
        if not self._tasks:
            self._since = time.perf_counter()
        self._tasks += 1

    def ended(self, task: Task) -> None:
        self._tasks -= 1
        if not self._tasks:
            self.seconds += time.perf_counter() - self._since
