"""Records a fleet's activity in Chrome's trace format, for Perfetto. See docs/traces.md."""

import json
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from dotswarm._common.errors import Error, InputError
from dotswarm._core.backend import Backend
from dotswarm._core.roster import BoardState
from dotswarm._core.tasks import Listener, Task
from dotswarm._files import writing
from dotswarm_protocol import frames

from . import timeline
from .headers import JOB_REQUESTS, JOB_RESULTS, read_header

VERSION = 1
_OPENING = '[{"name": "dotswarm_trace", "ph": "M"'
_DRAWN_EVENTS = 50_000
_RECENT_JOBS = 256

_log = logging.getLogger(__name__)


class _UnusedError(Exception):
    """Raised inside `Trace.close`, to abandon a file that has recorded no fleet."""


class Trace:
    """A trace file that is being written, for one fleet or several.

    Events go to the disk as they come, so a long run takes no more memory.
    """

    def __init__(self, path: Path) -> None:
        writing.check_output(path, [])
        if path.suffix.lower() in (".png", ".svg", ".pdf"):
            raise InputError(
                f"A trace is JSON. Name {path.stem}.json; a picture is drawn beside it."
            )
        if os.path.isfile(path) and not _is_trace(path):
            raise InputError(f"{path} exists, and is no trace. Name another file for the trace.")
        self._path = path
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._file = self._stack.enter_context(writing.replacing(path))
        self._failure: OSError | None = None
        self._fleets = 0
        self._latest: deque[timeline.Event] = deque(maxlen=_DRAWN_EVENTS)
        self._names: dict[tuple[int, int], str] = {}
        self._write(f'{_OPENING}, "pid": 0, "args": {{"version": {VERSION}}}}}')

    def follow(self, backend: Backend) -> Callable[[], None]:
        """Start recording a fleet, and return the function to call once that fleet is closed.

        Each fleet appears in the trace as a process of its own.
        """
        self._fleets += 1
        recorder = _Recorder(self, self._fleets, backend)
        backend.call(partial(backend.master.add_listener, recorder))
        return recorder.name_tracks

    def add(self, event: timeline.Event) -> None:
        """Write one event. Any thread may call this."""
        with self._lock:
            self._write(",\n" + json.dumps(event))
            if event["ph"] != "M":
                self._latest.append(event)
            elif event["name"] == "thread_name":
                self._names[event["pid"], event["tid"]] = event["args"]["name"]

    def close(self) -> None:
        """Finish the file, and draw the timeline beside it.

        If no fleet was recorded, nothing is written, and any earlier file is left as it was.
        """
        with self._lock, suppress(_UnusedError), self._stack:
            if not self._fleets:
                raise _UnusedError
            self._write("]\n")
            if self._failure:
                raise self._failure
        if self._latest and self._path.is_file():
            try:
                timeline.draw(
                    list(self._latest), self._names, self._path.with_suffix(".timeline.png")
                )
            except Error as error:
                _log.warning("The trace is written, but no timeline is drawn. %s", error)

    def _write(self, text: str) -> None:
        """Append to the file. A full disk must not end the run, so `close` reports it."""
        try:
            if not (self._failure or self._file.closed):
                self._file.write(text.encode())
        except OSError as error:
            self._failure = error


def _is_trace(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _OPENING.encode().startswith(file.read(len(_OPENING)))
    return False


class _Recorder(Listener):
    """The listener that turns one fleet's frames and tasks into a trace's events."""

    def __init__(self, trace: Trace, number: int, backend: Backend) -> None:
        self._trace, self._number, self._backend = trace, number, backend
        self._origin = backend.now()
        # Boards have no numbers until the first task has found them, so early events wait here.
        self._early: list[tuple[int, timeline.Event]] | None = []
        self._running: dict[Task, tuple[float, int]] = {}  # Each task's start and track.
        self._host_tracks = {timeline.HOST_TRACK}
        self._asked_at: dict[int, float] = {}  # When each recent job was first asked for.
        self._since: dict[int, float] = {}  # When each board's last result came.

    def sent(self, frame: bytes) -> None:
        if (header := read_header(frame)) is not None:
            now, to = self._micros(), header.destination
            self._add(
                header.kind.name, "sent", to, now, None, bytes=len(frame), fields=header.fields
            )
            if header.kind in JOB_REQUESTS:
                self._asked_at.setdefault(header.fields.job, now)
                if len(self._asked_at) > _RECENT_JOBS:
                    del self._asked_at[next(iter(self._asked_at))]

    def received(self, frame: bytes) -> None:
        now = self._micros()
        if (header := read_header(frame)) is None:
            self._add("damaged", "received", frames.HOST, now, None, bytes=len(frame))
            return
        source, since = header.source, None
        if header.kind in JOB_RESULTS and header.fields.job in self._asked_at:
            since = max(self._since.get(source, 0), self._asked_at[header.fields.job])
            self._since[source] = now
        self._add(
            header.kind.name, "received", source, now, since, bytes=len(frame), fields=header.fields
        )

    def began(self, task: Task) -> None:
        # Perfetto cannot show bars that overlap on one track, so a second task takes another.
        taken = {track for _, track in self._running.values()}
        track = next(n for n in count(timeline.HOST_TRACK, -1) if n not in taken or n == 1)
        self._running[task] = self._micros(), track
        self._host_tracks.add(track)

    def ended(self, task: Task) -> None:
        name, now = type(task).__name__, self._micros()
        began_at, track = self._running.pop(task)
        event = self._event(name, "task", now, began_at, {"done": task.done})
        self._trace.add(event | {"tid": track})
        early, self._early = self._early or [], None
        for address, event in early:
            self._add_to_track(address, event)

    def name_tracks(self) -> None:
        """Name the fleet's process, and a track for the host and for each board."""

        def tell(name: str, track: int, /, **facts: Any) -> None:
            self._trace.add(
                {"name": name, "ph": "M", "pid": self._number, "tid": track, "args": facts}
            )

        tell("process_name", 0, name=self._backend.location)
        for number, track in enumerate(sorted(self._host_tracks, reverse=True), 1):
            tell("thread_name", track, name="host" if number == 1 else f"host, task {number}")
        for board in self._backend.master.roster.boards:
            tell("thread_name", _track(board), name=board.name)

    def _micros(self) -> float:
        return round((self._backend.now() - self._origin) * 1e6, 3)

    def _add(
        self, name: str, category: str, address: int, now: float, since: float | None, **facts: Any
    ) -> None:
        event = self._event(name, category, now, since, facts)
        if self._early is None:
            self._add_to_track(address, event)
        else:
            self._early.append((address, event))

    def _event(
        self, name: str, category: str, now: float, since: float | None, facts: dict[str, Any]
    ) -> timeline.Event:
        """Make a trace event: an instant at `now`, or if `since` is given, a span from then."""
        when: timeline.Event = {"ph": "i", "s": "t", "ts": now}
        if since is not None:
            when = {"ph": "X", "ts": since, "dur": round(now - since, 3)}
        return {"name": name, "cat": category, **when, "pid": self._number, "args": facts}

    def _add_to_track(self, address: int, event: timeline.Event) -> None:
        board = self._backend.master.roster.by_address.get(address)
        if board is None and address not in (frames.HOST, frames.EVERYONE):
            event["args"]["address"] = address
        self._trace.add(event | {"tid": _track(board) if board else timeline.HOST_TRACK})


def _track(board: BoardState) -> int:
    return timeline.HOST_TRACK + 1 + board.number
