"""What the service knows of each board: its state, its health, and its part in the last window."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from dotswarm._common.wording import listed
from dotswarm._core.health import Health, read_health
from dotswarm._core.roster import BoardState, natural_order
from dotswarm._core.session import Session
from dotswarm._fusion.observing import Observation
from dotswarm._fusion.predictions import SensorFault
from dotswarm._numeric.arrays import Array
from dotswarm._sensing.sampling import Sampling
from dotswarm_protocol import sensing

WORKING, FAULTY, MISSING, IDLE = STATES = "working", "faulty", "missing", "idle"
_HEALTH_SECONDS = 30
_SILENT = "does not answer"


@dataclass(frozen=True)
class BoardReport:
    """One board's part of /api/status. docs/service.md explains the fields."""

    name: str
    state: str = MISSING
    cause: str = _SILENT  # Why it is not working, in words that follow its name.
    in_model: bool = False
    share: float | None = None
    score: float | None = None
    features: list[dict[str, Any]] = field(default_factory=list)
    last_window: float | None = None
    lost_samples: int = 0
    restarts: int = 0
    chip: str = ""
    firmware: str = ""
    health: Health = field(default_factory=Health)

    def as_json(self) -> dict[str, Any]:
        """Return the report as JSON data, with the fields of its health among the others."""
        fields = vars(self) | asdict(self.health)
        del fields["health"]
        return fields


class Boards:
    """Keeps a report on every board. One thread updates them, and any may read `reports`."""

    def __init__(self) -> None:
        self.reports: list[BoardReport] = []  # In the order of their names.
        self._boots: dict[str, int] = {}
        self._health: dict[str, Health] = {}
        self._asked_at = -math.inf  # For their health.

    def update(
        self, session: Session, seen: Observation, places: dict[str, str], sampling: Sampling
    ) -> None:
        """Take in a window. `places` has the model's name for each board that it uses."""
        known = {board.name: board for board in session.master.roster.boards}
        before = {report.name: report for report in self.reports}
        reports = []
        for name in sorted(known.keys() | places.keys(), key=natural_order):
            report = before.get(name, BoardReport(name))
            if name in known:
                report = self._updated(report, known[name], seen, places.get(name), sampling)
            reports.append(replace(report, in_model=name in places))
        if (now := session.backend.now()) >= self._asked_at + _HEALTH_SECONDS:
            self._health = {board.name: own for board, own in read_health(session).items()}
            self._asked_at = now
        self.reports = [replace(one, health=self._health_of(one, now)) for one in reports]

    def lose_all(self, places: dict[str, str]) -> None:
        """Note that no board gives windows, those of the model's `places` included."""
        known = {report.name: report for report in self.reports}
        self._asked_at = -math.inf
        self.reports = [
            replace(
                _without_window(known.get(name, BoardReport(name)), MISSING, "gives no window"),
                in_model=name in places,
                health=Health(),
            )
            for name in sorted(known.keys() | places.keys(), key=natural_order)
        ]

    def _health_of(self, report: BoardReport, now: float) -> Health:
        """Return what a board last said of its health, with its uptime brought up to date."""
        health = Health() if report.cause == _SILENT else self._health.get(report.name, Health())
        if health.uptime is None:
            return health
        return replace(health, uptime=health.uptime + int(now - self._asked_at))

    def _updated(
        self,
        report: BoardReport,
        board: BoardState,
        seen: Observation,
        place: str | None,
        sampling: Sampling,
    ) -> BoardReport:
        name, window, outcome = board.name, seen.window, seen.outcome
        has_restarted = self._boots.get(name, board.boot) != board.boot
        self._boots[name] = board.boot
        if has_restarted or (board.online and report.cause == _SILENT):
            self._asked_at = -math.inf
        report = replace(
            report,
            restarts=report.restarts + has_restarted,
            lost_samples=report.lost_samples + window.lost.get(name, 0),
            chip=board.info.chip,
            firmware=board.info.firmware,
        )
        if not board.online:
            return _without_window(report, MISSING, _SILENT)
        if "sensors" not in board.roles:
            return _without_window(report, IDLE, "has no sensor")
        if name in window.unreadable:
            return _without_window(report, FAULTY, window.unreadable[name])
        if board not in window.ready:
            return _without_window(report, MISSING, "answers, but gives no window")
        faults = [one for one in outcome.prediction.faults if one.board == place] if outcome else []
        row = (seen.features or {}).get(name)
        return replace(
            report,
            state=FAULTY if faults else WORKING,
            cause=describe_faults(faults),
            share=outcome.shares.get(name) if outcome else None,
            score=outcome.scores.get(name) if outcome else None,
            features=report.features if row is None else _by_channel(row, sampling),
            last_window=window.time,
        )


def _without_window(report: BoardReport, state: str, cause: str) -> BoardReport:
    return replace(report, state=state, cause=cause, share=None, score=None, features=[])


def describe_faults(faults: list[SensorFault]) -> str:
    """Describe faults, as in "has channels 0 and 2 stuck, and channel 1 out of range"."""
    channels: dict[str, list[object]] = {}
    for fault in faults:
        channels.setdefault(fault.cause, []).append(fault.channel)
    parts = [
        f"{'channel' if len(names) == 1 else 'channels'} {listed(names)} {cause}"
        for cause, names in channels.items()
    ]
    return f"has {', and '.join(parts)}" if parts else ""


def _by_channel(row: Array, sampling: Sampling) -> list[dict[str, Any]]:
    """Return each channel's features by name. With frames, they are those of the last frame."""
    shape = -1, sampling.frames or 1, sensing.STATISTICS + sampling.bands
    rows = np.nan_to_num(row).reshape(shape)[:, -1].tolist()
    return [
        {"mean": mean, "rms": rms, "peak": peak, "bands": [round(band, 1) for band in bands]}
        for mean, rms, peak, *bands in rows
    ]
