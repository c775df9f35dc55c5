"""`Service`: all that `dotswarm serve` does, but for speaking HTTP."""

import logging
import sqlite3
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Any

from dotswarm._common.errors import InputError
from dotswarm._fleet.fleet import Fleet
from dotswarm._fusion.models import load_sensing_model
from dotswarm._monitor.home_assistant import HomeAssistant

from .history import DEFAULT_BYTES, History
from .home_feed import HomeFeed
from .live import LiveFleet, Pace
from .machine import Machine
from .models import Models, make_folder
from .notes import Notes
from .plan import Plan, Settings
from .recording import Recordings
from .training import Training

_log = logging.getLogger(__name__)

STATUS_VERSION = 1
_MOST_MODELS = 20  # In the status, beside the one in use.


class Service:
    """A fleet with its models, recordings and history, which are kept in one folder.

    One thread calls `run`. The other methods are for any thread, and raise InputError to refuse.
    """

    def __init__(
        self,
        folder: Path,
        fleet: Callable[[], AbstractContextManager[Fleet]] | Machine,
        settings: Settings,
        model: Path | None = None,
        history_bytes: int = DEFAULT_BYTES,
        home: HomeAssistant | None = None,
        pace: Pace | None = None,
    ) -> None:
        """Open the folder. `fleet` connects to the boards, or is the simulated machine.

        A `model` is switched to, unless it was given last time too.
        """
        self.machine = fleet if isinstance(fleet, Machine) else None
        self._settings, self._home = settings, home
        self._lock = threading.Lock()  # So that no recording starts while the model changes.
        self._model_problem: str | None = None
        given = model and load_sensing_model(model)
        make_folder(folder)
        with ExitStack() as stack:
            stack.enter_context(closing(_lock_folder(folder)))
            self._notes = stack.enter_context(closing(Notes()))
            self._models = Models(folder, self.machine is not None)
            self.recordings = Recordings(folder / "recordings.jsonl")
            self.history = History(folder / "history.sqlite", history_bytes)
            stack.callback(self.history.close)
            if self.machine and self._models.is_new:
                self._add_examples(self.machine)
            if model and given and not self._models.was_given(model):
                settings.plan(model.name, given)  # One that cannot run is not kept.
                self._models.adopt(model, given)
            self._training = Training(self.recordings.path, self._models, settings)
            stack.callback(self._training.close)
            self.live = LiveFleet(
                fleet.connect if isinstance(fleet, Machine) else fleet,
                self._first_plan(),
                settings.mode,
                pace or (Pace.REAL if self.machine else Pace.NEVER_AHEAD),
                self.history,
                self.recordings,
                HomeFeed(home) if home else None,
            )
            self.close = stack.pop_all().close

    def run(self) -> None:
        """Sample and predict, until Ctrl-C or `live.stop`."""
        with closing(self.live.windows()) as windows:
            for _ in windows:
                pass

    def record(self, label: str, seconds: float) -> None:
        """Record the next windows under a label."""
        with self._lock:
            if self.live.problem:
                raise InputError(self.live.problem)
            self.recordings.start(label, seconds, self.live.plan.sampling, self.live.now())

    def train(self) -> None:
        """Start to train a model on all the recordings, and to evaluate it."""
        self.recordings.check_idle()
        self._training.start()

    def use(self, name: str | None) -> None:
        """Switch to a stored model, or with None to sampling alone."""
        with self._lock:
            self.recordings.check_idle()
            if name is None:
                plan = self._bare_plan()
            else:
                plan = self._settings.plan(name, self._models.load(name))
            self._models.choose(plan.model)
            self.live.plan, self._model_problem = plan, None

    def status(self) -> dict[str, Any]:
        """Return what /api/status answers, as docs/service.md describes it."""
        live, recordings = self.live.status(), self.recordings.status()
        problems = [
            self.live.problem,
            self._model_problem,
            self.history.problem,
            self.recordings.problem,
            self._home.problem if self._home else None,
        ]
        return {
            "version": STATUS_VERSION,
            "time": self.live.now(),
            "simulated": self.machine is not None,
            "problems": [problem for problem in problems if problem],
            **live,
            **recordings,
            "training": self._training.status,
            "models": [
                vars(one)
                for age, one in enumerate(self._models.stored)
                if age < _MOST_MODELS or one.name == live["model"]
            ],
            "history_bytes": self.history.bytes,
            "machine": self.machine and self.machine.status(),
            "notes": self._notes.status(),
        }

    def _add_examples(self, machine: Machine) -> None:
        if self.recordings.path.exists():
            raise InputError(
                f"{self.recordings.path} is not from the simulated machine. Name another --folder."
            )
        for name, model, evaluation in machine.examples():
            self._models.add(model, "Comes with the machine", evaluation.as_json(), name=name)
        self._models.choose(name)

    def _first_plan(self) -> Plan:
        """Return the plan of the chosen model. If that is unreadable, no model runs."""
        if not (name := self._models.chosen):
            return self._bare_plan()
        try:
            model = self._models.load(name)
        except InputError as error:
            self._model_problem = f"No model is running. {error}"
            _log.warning("%s", self._model_problem)
            return self._bare_plan()
        return self._settings.plan(name, model)

    def _bare_plan(self) -> Plan:
        usual = self.recordings.sampling or (self.machine.sampling if self.machine else None)
        return Plan(self._settings.sampling(usual))


def _lock_folder(folder: Path) -> sqlite3.Connection:
    """Keep other services out of a folder, until the result is closed or this process dies.

    SQLite's lock works on every system, and this use of it writes nothing, so a full disk will do.
    """
    try:
        lock = sqlite3.connect(folder / ".dotswarm-lock", 0, check_same_thread=False)
    except sqlite3.Error:
        raise InputError(f"Cannot write in the folder {folder}. Name another --folder.") from None
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        is_busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        cause = "another `dotswarm serve` is using it" if is_busy else error
        raise InputError(
            f"Cannot use the folder {folder}: {cause}. Name another --folder."
        ) from None
    return lock
