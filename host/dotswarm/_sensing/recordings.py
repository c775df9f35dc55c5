"""Recordings on disk: JSON lines, which only ever grow. docs/sensors.md has the format."""

import codecs
import hashlib
import json
import logging
import os
import secrets
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import counted, is_printable, listed
from dotswarm._files.reading import read_bytes
from dotswarm._files.writing import append_file, write_file
from dotswarm._numeric.arrays import Array

from .sampling import Sampling

FORMAT, VERSION = "dotswarm recording", 2  # Version 1 has neither a hop nor frames.
UNKNOWN = "unknown"  # The label of a prediction that names none of the recorded ones.
_GROWTH = 4  # Bytes of memory for each of a file's.
_HEADER = json.dumps({"format": FORMAT}).encode()[:-1]
_log = logging.getLogger(__name__)
_DAMAGE = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class Recording:
    """A run of windows with one label and one set of boards, as their features."""

    label: str
    sampling: Sampling
    channels: dict[str, int]  # By board name.
    windows: list[dict[str, Array]] = field(default_factory=list)  # Features, by board name.
    times: list[float] = field(default_factory=list)  # Of each window's start, in seconds.
    columns: dict[str, list[str]] = field(default_factory=dict)  # The channels' names, by board.
    is_event: bool = False  # Whether the label is that of an event shorter than a window.

    @property
    def setup(self) -> str:
        """The sampling and the boards, as text."""
        boards = (f"{name} ({counted(n, 'channel')})" for name, n in sorted(self.channels.items()))
        return f"{self.sampling} on {listed(boards, len(self.channels))}"


class Recorder:
    """Appends one recording to a file, a window at a time."""

    def __init__(self, path: Path, recording: Recording) -> None:
        self._path, self.recording = path, recording
        self.id = secrets.token_hex(4)
        self.windows = 0

    def add(self, time: float, features: dict[str, Array]) -> None:
        """Append a window's features, by board name. They are on the disk when this returns."""
        header = "" if self.windows else _header_line(self.recording, self.id)
        append_file(self._path, header + _window_line(self.id, time, features))
        self.windows += 1


def append(path: Path, recordings: list[Recording]) -> None:
    """Append whole recordings. Their ids come from their content, so a second copy counts once."""
    lines = []
    for recording in recordings:
        rows = (row.tobytes() for window in recording.windows for row in window.values())
        about = f"{_header_line(recording, '')}{recording.times}".encode()
        name = hashlib.sha256(b"".join([about, *rows])).hexdigest()[:12]
        lines.append(_header_line(recording, name))
        lines += map(partial(_window_line, name), recording.times, recording.windows)
    append_file(path, "".join(lines))


def check_label(label: str) -> None:
    """Raise InputError unless recordings may have this label."""
    if not label.strip() or not is_printable(label) or label == UNKNOWN:
        raise InputError(
            f"A label is printable text, but not {UNKNOWN!r}, which `infer` gives; got {label!r}."
        )


def check_alike(recordings: list[Recording], remedy: str) -> None:
    """Raise InputError unless the recordings share their sampling, and each board its channels."""
    counts: dict[str, Recording] = {}  # The first recording that has each board.
    columns: dict[str, list[str]] = {}
    for one in recordings:
        others = [counts.setdefault(board, one) for board in one.channels]
        pairs = zip(one.channels.items(), others, strict=True)
        odd = [other for (board, count), other in pairs if other.channels[board] != count]
        if odd or one.sampling != recordings[0].sampling:
            other = (odd or recordings)[0]
            raise InputError(
                f"The recordings differ: {other.label} has {other.setup}; {one.label} has "
                f"{one.setup}. {remedy}."
            )
        for board, names in one.columns.items():
            if columns.setdefault(board, names) != names:
                raise InputError(
                    f"The recordings differ: board {board} has the channels "
                    f"{listed(columns[board])}, and then {listed(names)}. {remedy}."
                )


def read(*paths: Path) -> list[Recording]:
    """Read the recordings that have a window. Of several copies of one, the longest is kept."""
    return list(read_by_id(*paths).values())


def read_by_id(*paths: Path) -> dict[str, Recording]:
    """Return what `read` does, under the recordings' ids."""
    found: dict[str, Recording] = {}
    for path in paths:
        for name, recording in _read_file(path).items():
            if len(recording.windows) > (len(found[name].windows) if name in found else 0):
                found[name] = recording
    return found


def move(name: str, source: Path, target: Path) -> None:
    """Append the recording with this id to another file, and then take it out of its own."""
    kept: list[bytes] = []
    moved: list[bytes] = []
    for _, line in _lines(source):
        try:
            is_its = json.loads(line.removesuffix(b","))["recording"] == name
        except _DAMAGE:
            is_its = False
        (moved if is_its else kept).append(line + b"\n")
    append_file(target, b"".join(moved).decode())
    write_file(source, b"".join(kept))


def refuse_as_output(path: Path) -> None:
    """Raise InputError if an output path holds recordings, which writing would destroy."""
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            if _HEADER in file.read(100):
                raise InputError(f"{path} holds recordings. Name another file for the output.")


def _header_line(recording: Recording, name: str) -> str:
    sampling = recording.sampling
    version = 1 if sampling.hop == sampling.window and not sampling.frames else 2
    header = {"format": FORMAT, "version": version, "recording": name, "label": recording.label}
    extras = {"columns": recording.columns, "event": recording.is_event}
    header |= asdict(sampling) | {key: value for key, value in extras.items() if value}
    # The reader knows a whole line by the two braces at its end.
    return json.dumps(header | {"channels": recording.channels}, ensure_ascii=False) + "\n"


def _window_line(name: str, time: float, features: dict[str, Array]) -> str:
    # Through str, a float32 takes the fewest digits that read back the same.
    values = {board: [float(str(x)) for x in row] for board, row in features.items()}
    line = {"recording": name, "time": round(time, 3), "features": values}
    return json.dumps(line, ensure_ascii=False) + "\n"


def _read_file(path: Path) -> dict[str, Recording]:
    recordings: dict[str, Recording] = {}
    for number, line in _lines(path):
        try:
            entry = json.loads(line.removesuffix(b","))
        except _DAMAGE:
            if recordings and line.startswith(b"{") and not line.endswith(b"}}"):
                _log.warning("%s: skipped line %d, which was cut short.", path, number)
                continue
            entry = None
        try:
            if "format" in entry:
                # In files joined end to end, a second copy of a recording replaces the first.
                recordings[entry["recording"]] = _recording(entry, path)
            else:
                recording = recordings[entry["recording"]]
                recording.windows.append(_window(entry["features"], recording))
                recording.times.append(float(entry.get("time", 0)))
        except _VersionError:
            raise
        except _DAMAGE:
            if not recordings:
                raise InputError(
                    f"{path} is not a file of recordings. Name one that `record` or `import` wrote."
                ) from None
            raise InputError(f"{path}, line {number} is damaged. Mend or delete it.") from None
    return recordings


class _VersionError(InputError):
    """The file is from a later release, which must not be reported as damage."""


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    data = read_bytes(path, large=b"").removeprefix(codecs.BOM_UTF8)
    check_memory(_GROWTH * len(data), f"Reading {path}", "record to several files")
    for number, line in enumerate(data.splitlines(), 1):
        # If files were concatenated after a line that was cut short, a header starts mid-line.
        for part in line.replace(_HEADER, b"\n" + _HEADER).split(b"\n"):
            if part.strip():
                yield number, part.strip()


def _recording(header: dict[str, Any], path: Path) -> Recording:
    if header["format"] == FORMAT and header["version"] not in range(1, VERSION + 1):
        raise _VersionError(
            f"{path} is of version {header['version']}, from a later dotswarm; upgrade this one."
        )
    label, channels = header["label"], dict(header["channels"])
    if header["format"] != FORMAT or not (isinstance(label, str) and label and channels):
        raise ValueError
    names = "rate", "window", "bands", "hop", "frames"
    sampling = Sampling(**{name: header[name] for name in names if name in header})
    columns = {board: list(map(str, own)) for board, own in header.get("columns", {}).items()}
    if any(len(own) != channels[board] for board, own in columns.items()):
        raise ValueError
    return Recording(label, sampling, channels, columns=columns, is_event=bool(header.get("event")))


def _window(features: dict[str, Any], recording: Recording) -> dict[str, Array]:
    window = {name: np.array(features[name], np.float64) for name in recording.channels}
    for name, row in window.items():
        width = recording.channels[name] * recording.sampling.features
        if row.shape != (width,) or not np.isfinite(row).all():
            raise ValueError
    return window
