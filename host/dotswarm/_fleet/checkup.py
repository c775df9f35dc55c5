"""The test of a new fleet behind `dotswarm boards --check`: what it measures, and on what work."""

import warnings
from dataclasses import dataclass

import numpy as np

from dotswarm._common.board import Board
from dotswarm._common.errors import BoardError, Error, WrongAnswerWarning
from dotswarm._common.progress import progress
from dotswarm._common.wording import duration, listed, size
from dotswarm._core.health import Health, read_health
from dotswarm._core.requests import Ask, Request
from dotswarm_protocol import messages

from .fleet import Fleet, session_of
from .pings import Ping, Pings

_COLUMNS, _ROWS_A_BOARD, _FEATURES = 64, 32, 64
_MOST_BYTES = 64_000  # So that a slow link loads the matrix in seconds.


@dataclass(frozen=True)
class BoardReport:
    """What the check found out about one board."""

    board: Board  # As it was last described.
    health: Health
    pings: list[Ping]
    has_restarted: bool  # During the check.
    reconnects: int  # During the check.

    @property
    def loss(self) -> float | None:
        """The share of its pings that got no answer, or None if it had none."""
        lost = [ping.seconds is None for ping in self.pings]
        return sum(lost) / len(lost) if lost else None

    def round_trip(self, percentile: float) -> float | None:
        """Return a percentile of its round trips in seconds, or None if it never answered."""
        times = [ping.seconds for ping in self.pings if ping.seconds is not None]
        return float(np.percentile(times, percentile)) if times else None


@dataclass(frozen=True)
class Trial:
    """A piece of work that the check tried: whether it gave the right answer, and what happened."""

    name: str
    passed: bool
    outcome: str


def run_checkup(fleet: Fleet) -> tuple[list[BoardReport], list[Trial]]:
    """Ping every board, and then try a product and a pooling round."""
    session, before = session_of(fleet), fleet.boards
    states = list(session.master.roster.boards)
    boots = [state.boot for state in states]
    pings = _ping(fleet)
    trials = []
    for name, attempt in (("product", _multiply), ("pooling", _pool)):
        try:
            trials.append(Trial(name, True, attempt(fleet, np.random.default_rng(0))))
        except Error as error:
            trials.append(Trial(name, False, str(error)))
    fleet.survey()
    health = read_health(session)  # Last, when the work has drawn on the system's memory.
    return [
        BoardReport(
            state.info,
            health[state],
            [ping for ping in pings if ping.board is state],
            state.boot != boot,
            max(0, state.info.reconnects - earlier.reconnects),
        )
        for state, boot, earlier in zip(states, boots, before, strict=False)
    ], trials


def _ping(fleet: Fleet) -> list[Ping]:
    session = session_of(fleet)
    boards = list(session.master.roster.boards)
    claims = Ask(session.master, {board: [Request(messages.CLAIM)] for board in boards})
    session.run(claims)
    if not (claimed := [board for board in boards if board not in claims.failures]):
        told = listed(f"board {board} {cause}" for board, cause in claims.failures.items())
        raise BoardError(f"No board can be checked: {told}.")
    task = Pings(session.master, claimed)
    with progress("Timing round trips", task.total) as advance:
        session.run(task, lambda _: advance(1))
    return task.pings


def _multiply(fleet: Fleet, rng: np.random.Generator) -> str:
    """Multiply without redundancy, so that every board's own rows are part of the answer."""
    count, now = len(fleet.boards), session_of(fleet).backend.now
    room = min(_MOST_BYTES // count, *(board.capacity // 2 for board in fleet.boards))
    rows = count * max(1, min(_ROWS_A_BOARD, room // _COLUMNS))
    X, w = rng.integers(-128, 128, (rows, _COLUMNS)), rng.integers(-128, 128, _COLUMNS)
    began_at = now()
    with warnings.catch_warnings(), fleet.load(X, "uncoded") as A:
        warnings.simplefilter("ignore", WrongAnswerWarning)  # The board's report will say so.
        loaded_in, result = now() - began_at, A.compute(w)
        absent = [board.number for board in fleet.boards if board.number not in A.board_bytes]
    if not np.array_equal(result.y, X @ w):
        raise Error("It differs from NumPy's. Please report this.")
    if absent:
        raise Error(f"It is exact, but had to do without board {listed(absent)}.")
    return (
        f"{rows}x{_COLUMNS} is exact, in {duration(result.elapsed)}. "
        f"Loading its {size(X.size)} took {duration(loaded_in)}."
    )


def _pool(fleet: Fleet, rng: np.random.Generator) -> str:
    values = rng.integers(-128, 128, (len(fleet.boards), _FEATURES), np.int8)
    pooled = fleet.pool(values)
    if pooled.missing:
        raise Error(f"It had to do without board {listed(pooled.missing)}.")
    if not np.array_equal(pooled.max, values.max(axis=0)):
        raise Error("The maxima differ from NumPy's. Please report this.")
    return f"{_FEATURES} maxima are right, in {duration(pooled.elapsed)} by {pooled.mode}."
