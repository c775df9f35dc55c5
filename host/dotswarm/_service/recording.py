"""Records the running stream's windows under a label, to the file that `dotswarm train` reads."""

import logging
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dotswarm._common.errors import Error, InputError
from dotswarm._numeric.arrays import Array
from dotswarm._sensing import recordings
from dotswarm._sensing.feature_stream import WholeWindows
from dotswarm._sensing.recordings import Recorder, Recording
from dotswarm._sensing.sampling import Sampling

_log = logging.getLogger(__name__)

LONGEST_LABEL, LONGEST_SECONDS = 60, 86_400
_REMEDY = "Discard the earlier recordings, or serve with their sampling and sensors"


@dataclass(frozen=True)
class _Summary:
    """A recording without its windows."""

    header: Recording
    time: float
    windows: int


@dataclass
class _Take:
    """The recording that was started last."""

    label: str
    sampling: Sampling
    wanted: int  # Windows.
    not_before: float  # A window that began earlier may show another state of the machine.
    is_running: bool = True
    error: str | None = None
    writer: tuple[Recorder, WholeWindows] | None = None  # From the first window on.


class Recordings:
    """A file of recordings, and the one that is being made. Any thread may use them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problem: str | None = None  # Why the file cannot be read.
        self._lock = threading.Lock()
        self._take: _Take | None = None
        self._summaries: dict[str, _Summary] = {}
        self._stamp: tuple[int, int] | None = None  # Of the file that the summaries describe.
        self._refresh()

    @property
    def is_recording(self) -> bool:
        """Whether windows are being recorded now."""
        return self._take is not None and self._take.is_running

    @property
    def sampling(self) -> Sampling | None:
        """How the file's recordings were sampled, if it has any."""
        return next((one.header.sampling for one in self._summaries.values()), None)

    def start(self, label: str, seconds: float, sampling: Sampling, now: float) -> None:
        """Record the windows that begin from `now` on, or raise InputError."""
        recordings.check_label(label := label.strip())
        if len(label) > LONGEST_LABEL:
            raise InputError(f"A label has {LONGEST_LABEL} characters at most; got {len(label)}.")
        if not 0 < seconds <= LONGEST_SECONDS:
            raise InputError(f"A recording lasts over 0 and up to {LONGEST_SECONDS:,} seconds.")
        with self._lock:
            self.check_idle()
            self._refresh()
            if self.problem:
                raise InputError(self.problem)
            if self.sampling not in (None, sampling):
                raise InputError(
                    f"{self.path} was recorded with {self.sampling}, and the boards now sample "
                    f"with {sampling}. Switch to no model first, or discard those recordings."
                )
            self._take = _Take(label, sampling, sampling.windows_in(seconds), now)

    def stop(self, error: str | None = None) -> None:
        """End the recording, if there is one. It keeps the windows that it has."""
        if (take := self._take) and take.is_running:
            take.is_running, take.error = False, error
            if error:
                _log.warning("The recording of %r has stopped. %s", take.label, error)

    def add(self, time: float, features: dict[str, Array]) -> None:
        """Append a window to the recording, if there is one. A failure ends only the recording."""
        if not (take := self._take) or not take.is_running or time < take.not_before:
            return
        with self._lock:
            try:
                self._append(take, time, features)
            except Error as error:
                self.stop(str(error))

    def discard(self, name: str) -> None:
        """Move the recording with this id to `discarded.jsonl`, beside the file."""
        with self._lock:
            self.check_idle()
            self._refresh()
            if name not in self._summaries:
                raise InputError("There is no such recording. It may have been discarded already.")
            recordings.move(name, self.path, self.path.with_name("discarded.jsonl"))
            self._summaries = {key: one for key, one in self._summaries.items() if key != name}
            self._stamp, self._take = self._read_stamp(), None

    def check_idle(self) -> None:
        """Raise InputError during a recording."""
        if self._take and self._take.is_running:
            raise InputError(f"{self._take.label!r} is being recorded. Stop that first.")

    def status(self) -> dict[str, Any]:
        """Return the recordings' part of /api/status."""
        # Another program may have added to the file. Only one caller waits for it to be read.
        if not self.is_recording and self._lock.acquire(blocking=False):
            try:
                self._refresh()
            finally:
                self._lock.release()
        rows = [
            {
                "id": str(name),
                "label": one.header.label,
                "time": one.time,
                "windows": one.windows,
                "seconds": one.header.sampling.seconds_of(one.windows),
            }
            for name, one in self._summaries.items()
        ]
        take = self._take and {
            "label": self._take.label,
            "running": self._take.is_running,
            "windows": self._take.writer[0].windows if self._take.writer else 0,
            "wanted": self._take.wanted,
            "error": self._take.error,
        }
        return {"recordings": rows, "recording": take}

    def _append(self, take: _Take, time: float, features: dict[str, Array]) -> None:
        if take.writer is None:
            if not features:
                raise InputError("No board gave a window. Check the sensors, power and link.")
            channels = {name: len(row) // take.sampling.features for name, row in features.items()}
            header = Recording(take.label, take.sampling, channels)
            earlier = [one.header for one in self._summaries.values()]
            recordings.check_alike([*earlier, header], _REMEDY)
            take.writer = Recorder(self.path, header), WholeWindows(channels)
        recorder, whole = take.writer
        if whole.accepts(features):
            # A board that has joined meanwhile is not part of this recording.
            recorder.add(time, {name: features[name] for name in recorder.recording.channels})
            began = self._summaries[recorder.id].time if recorder.windows > 1 else time
            summary = _Summary(recorder.recording, began, recorder.windows)
            self._summaries = self._summaries | {recorder.id: summary}
            self._stamp = self._read_stamp()
        if recorder.windows >= take.wanted:
            self.stop()

    def _refresh(self) -> None:
        """Read the file, if it has changed."""
        if (stamp := self._read_stamp()) == self._stamp:
            return
        self._stamp, self.problem = stamp, None
        try:
            found = recordings.read_by_id(self.path) if stamp else {}
        except Error as error:
            found, self.problem = {}, str(error)
        self._summaries = {
            name: _Summary(replace(one, windows=[], times=[]), one.times[0], len(one.windows))
            for name, one in found.items()
        }

    def _read_stamp(self) -> tuple[int, int] | None:
        try:
            about = self.path.stat()
        except OSError:
            return None
        return about.st_mtime_ns, about.st_size
