"""An emulated fleet on which faults strike at set times, with the truth about each board."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import dotswarm
from dotswarm._core.tasks import Listener

from .emulator import corrupt, emulator_of, later

FAULTS = ("restart", "kill", "join", "pause", "lie")
TIMEOUT = 10.0  # The default.
_MOST_BOARDS = 8
_PAUSE_SECONDS = 3.0
_MOST_FRAMES = 100_000  # From the host in one call. An ideal link can loop without time passing.


@dataclass
class Truth:
    """What has really become of one board. Times are virtual."""

    is_up: bool = True
    lies: bool = False
    changed_at: float = -math.inf  # When it last went down, came back, or joined.
    restarted_at: float = -math.inf


class _FrameLimit(Listener):
    """A listener that breaks a call off once the host has sent too many frames in it."""

    def __init__(self, fleet: dotswarm.Fleet) -> None:
        self.count = 0
        self._fleet = fleet

    def sent(self, frame: bytes) -> None:
        self.count += 1
        if self.count == _MOST_FRAMES:
            later(self._fleet, 0, partial(_fail, f"The call hangs, after {self.count:,} frames"))


class TroubledFleet:
    """A fleet whose faults always leave enough honest boards up.

    `truths` has each board's state, by its name.
    """

    def __init__(self, url: str) -> None:
        self.fleet = dotswarm.connect(url, timeout=TIMEOUT)
        self.truths = {board.name: Truth() for board in self.fleet.boards}
        self.least = 1  # Honest boards that stay up.
        self.pending = 0  # Faults that have yet to strike.
        self.began_at = 0.0  # Of the last call.
        self.now = emulator_of(self.fleet).now
        self._deadline = math.inf
        self._frames = _FrameLimit(self.fleet)
        emulator_of(self.fleet).master.add_listener(self._frames)

    def schedule(self, fault: str, board: int, seconds: float) -> None:
        """Have a fault strike a board, modulo their count, in whichever call is running then."""

        def strike() -> None:
            self.pending -= 1
            self.strike(fault, board)

        self.pending += 1
        later(self.fleet, seconds, strike)

    def strike(self, fault: str, board: int) -> None:
        """Have one of `FAULTS` strike a board now, unless too few good ones would be left."""
        faults, board = self.fleet.faults, board % len(self.truths)
        truth = self.truths[f"b{board}"]
        if fault == "join":
            if len(self.truths) < _MOST_BOARDS:
                self.truths[f"b{len(self.truths)}"] = Truth(changed_at=self.now())
                faults.join()
        elif fault == "restart":
            changed_at = truth.changed_at if truth.is_up else self.now()
            self.truths[f"b{board}"] = Truth(changed_at=changed_at, restarted_at=self.now())
            faults.restart(board)
        elif truth.is_up and len(self.good() - {f"b{board}"}) >= self.least:
            if fault == "lie":
                truth.lies = True
                corrupt(self.fleet, board)
                return
            truth.is_up, truth.changed_at = False, self.now()
            if fault == "kill":
                faults.kill(board)
            else:
                faults.pause(board)
                later(self.fleet, _PAUSE_SECONDS, partial(self._resume, board, truth))

    def good(self) -> set[str]:
        """Return the boards that are up and honest."""
        return {name for name, own in self.truths.items() if own.is_up and not own.lies}

    def steady(self) -> set[str]:
        """Return the boards that have been up, but for restarts, since the last call began."""
        truths = self.truths.items()
        return {name for name, own in truths if own.is_up and own.changed_at <= self.began_at}

    @contextmanager
    def call(self) -> Iterator[None]:
        """Fail the block if it is still running after the fleet's timeout, in virtual time."""
        self.began_at, self._frames.count = self.now(), 0
        self._deadline = self.began_at + TIMEOUT
        later(self.fleet, TIMEOUT, self._check_deadline)
        try:
            yield
        finally:
            self._deadline = math.inf

    def _check_deadline(self) -> None:
        if self.now() >= self._deadline:
            _fail(f"The call is still running after its timeout of {TIMEOUT} s")

    def _resume(self, board: int, truth: Truth) -> None:
        if self.truths[f"b{board}"] is truth:  # It has not restarted meanwhile.
            truth.is_up, truth.changed_at = True, self.now()
            self.fleet.faults.resume(board)


def _fail(reason: str) -> None:
    raise AssertionError(reason)
