"""Keeps a fleet sampling and predicting, whatever happens to its boards and its link."""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing
from enum import Enum, auto
from typing import Any

from dotswarm._common.errors import BoardError, Error, InputError
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._fusion.events import EventMerger
from dotswarm._fusion.observing import Observation, observations
from dotswarm._fusion.predictions import Prediction, as_json

from .boards import Boards
from .history import History
from .home_feed import HomeFeed
from .plan import Plan
from .recording import Recordings

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
# Features are fetched for every window that is recorded, and otherwise this often at most.
_WATCHED_SECONDS, _UNWATCHED_SECONDS = 0.2, 10
_ATTENTION_SECONDS = 5  # Someone counts as watching for so long after asking for the status.
_LEAST_LAG = 1  # Seconds, from which an emulator's clock is moved on.


class Pace(Enum):
    """How an emulator's clock follows the real one. Other fleets have no clock of their own."""

    FREE = auto()  # It runs as fast as the computer can.
    NEVER_AHEAD = auto()  # A large fleet or an emulated processor may fall behind.
    REAL = auto()  # The boards sample on while this program is held up, as real ones would.


class LiveFleet:
    """Runs a plan on a fleet, and hands each window to all that keeps or shows it.

    One thread runs `windows`. Others may read the attributes, and set `plan`.
    """

    def __init__(
        self,
        open_fleet: Callable[[], AbstractContextManager[Fleet]],
        plan: Plan,
        mode: str,
        pace: Pace,
        history: History,
        recordings: Recordings,
        home: HomeFeed | None,
    ) -> None:
        self.plan = plan  # A new one takes over after the present window.
        self.boards = Boards()
        self.problem: str | None = None  # Why there are no windows.
        self._open_fleet, self._mode, self._pace = open_fleet, mode, pace
        self._history, self._recordings, self._home = history, recordings, home
        self._fleet: Fleet | None = None
        self._location: str | None = None
        self._latest: tuple[Plan, Prediction, float] | None = None  # With when its label began.
        self._windows = self._lost_windows = 0
        self._last_window: float | None = None
        self._watched_at = self._fetched_at = -math.inf
        self._stopping = threading.Event()

    def windows(self) -> Generator[None, None, None]:
        """Work until `stop`, and yield after each window, and after each failure to get any.

        Only an InputError before the first window is raised, since no waiting would cure it.
        """
        while not self._stopping.is_set():
            try:
                with self._open_fleet() as self._fleet:
                    self._location = session_of(self._fleet).backend.location
                    while not self._stopping.is_set():
                        yield from self._stream(self._fleet, self.plan)
            except Error as error:
                if isinstance(error, InputError) and not self._windows:
                    raise
                self._take_failure(str(error))
                yield
                self._stopping.wait(_RETRY_SECONDS)

    def stop(self) -> None:
        """Have `windows` end after the present one."""
        self._stopping.set()

    def now(self) -> float:
        """Return the fleet's time, in seconds since 1970."""
        return session_of(fleet).backend.wall_time() if (fleet := self._fleet) else time.time()

    def note_watcher(self) -> None:
        """Note that someone is looking, and so wants the features of every window for a while."""
        self._watched_at = time.monotonic()

    def status(self) -> dict[str, Any]:
        """Return the fleet's part of /api/status."""
        plan, latest = self.plan, self._latest
        latest = latest if latest and latest[0] is plan else None
        return {
            "fleet": self._location,
            "sampling": vars(plan.sampling),
            "windows": self._windows,
            "lost_windows": self._lost_windows,
            "last_window": self._last_window,
            "model": plan.model,
            "threshold": plan.threshold,
            "prediction": latest and as_json(latest[1]),
            "since": latest and latest[2],
            "boards": [report.as_json() for report in self.boards.reports],
        }

    def _stream(self, fleet: Fleet, plan: Plan) -> Generator[None, None, None]:
        """Run a plan until it is replaced, a board joins, or a replayed file ends."""
        session, predictor, expected = session_of(fleet), plan.predictor, 0
        merger = EventMerger(predictor.events if predictor else (), plan.sampling)
        stream = observations(session, plan.sampling, predictor, self._mode, self._wants_features)
        self._fetched_at = -math.inf
        with closing(stream):
            for seen in stream:
                if self._pace is not Pace.FREE:
                    self._stopping.wait(self.now() - time.time())
                self._lost_windows += seen.window.number - expected
                expected = seen.window.number + 1
                for prediction in merger.add(seen.outcome.prediction) if seen.outcome else ():
                    self._take_prediction(plan, prediction)
                self._take_window(fleet, plan, seen)
                yield
                if self.plan is not plan or self._stopping.is_set():
                    break
                if self._pace is Pace.REAL and (lag := time.time() - self.now()) > _LEAST_LAG:
                    fleet.rest(min(lag, 3600))
        for prediction in merger.flush():
            self._take_prediction(plan, prediction)
        if not expected:
            raise BoardError("The sensors ended before a whole window. Replay a longer file.")

    def _wants_features(self, window_time: float) -> bool:
        is_watched = time.monotonic() - self._watched_at < _ATTENTION_SECONDS
        wait = _WATCHED_SECONDS if is_watched else _UNWATCHED_SECONDS
        if is_due := self._recordings.is_recording or abs(window_time - self._fetched_at) >= wait:
            self._fetched_at = window_time
        return is_due

    def _take_prediction(self, plan: Plan, prediction: Prediction) -> None:
        since = prediction.time
        if self._latest and self._latest[0] is plan and self._latest[1].label == prediction.label:
            since = self._latest[2]
        self._latest = plan, prediction, since
        self._history.add(prediction, plan.model or "", plan.sampling.hop_seconds)
        if self._home:
            self._home.report_prediction(plan, prediction, prediction.time)

    def _take_failure(self, problem: str) -> None:
        if problem != self.problem:
            _log.warning("%s The service keeps trying.", problem)
        self.problem, self._latest, self._fleet = problem, None, None
        self.boards.lose_all(self.plan.places)
        self._recordings.stop(problem)
        if self._home:
            self._home.report_prediction(self.plan, None, time.time())
            self._home.report_boards(self.boards.reports, time.time())

    def _take_window(self, fleet: Fleet, plan: Plan, seen: Observation) -> None:
        session, window = session_of(fleet), seen.window
        if seen.features is not None and plan is self.plan:
            self._recordings.add(window.time, seen.features)
        self.boards.update(session, seen, plan.places, plan.sampling)
        if self._home:
            if seen.outcome is None:
                self._home.report_prediction(plan, None, window.time)
            self._home.report_boards(self.boards.reports, window.time)
        self._windows, self._last_window = self._windows + 1, window.time
        self.problem = None
        if not window.ready:
            cause = session.backend.diagnose()
            self.problem = str(
                cause or "No board gives windows. Check the sensors, power and link."
            )
