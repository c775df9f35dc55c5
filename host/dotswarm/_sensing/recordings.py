"""Recordings on disk: JSON lines, which only ever grow. docs/sensors.md has the format."""

import codecs
import json
import logging
import os
import secrets
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import counted, listed
from dotswarm._files.reading import read_bytes
from dotswarm._files.writing import append_file
from dotswarm._numeric.arrays import Array

from .sampling import Sampling

FORMAT, VERSION = "dotswarm recording", 1
_GROWTH = 4  # Bytes of memory for each of a file's.
_HEADER = json.dumps({"format": FORMAT}).encode()[:-1]
_log = logging.getLogger(__name__)
_DAMAGE = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class Recording:
    """The labelled windows of features from one run of `dotswarm record`."""

    label: str
    sampling: Sampling
    channels: dict[str, int]  # By board name.
    windows: list[dict[str, Array]] = field(default_factory=list)  # Features, by board name.

    @property
    def setup(self) -> str:
        """The sampling and the boards, as text. Recordings for one model must agree in this."""
        boards = (f"{name} ({counted(n, 'channel')})" for name, n in sorted(self.channels.items()))
        return f"{self.sampling} on {listed(boards, len(self.channels))}"


class Recorder:
    """Appends one recording to a file, a window at a time."""

    def __init__(self, path: Path, recording: Recording) -> None:
        self._path = path
        self._id = secrets.token_hex(4)
        about = {"label": recording.label, **asdict(recording.sampling)}
        self._header = {"format": FORMAT, "version": VERSION, "recording": self._id, **about}
        self._header["channels"] = recording.channels
        self.windows = 0

    def add(self, time: float, features: dict[str, Array]) -> None:
        """Append a window's features, by board name. They are on the disk when this returns."""
        # Through str, a float32 takes the fewest digits that read back the same.
        values = {name: [float(str(x)) for x in row] for name, row in features.items()}
        lines = [] if self.windows else [self._header]
        lines.append({"recording": self._id, "time": round(time, 3), "features": values})
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        append_file(self._path, text)
        self.windows += 1


def read(*paths: Path) -> list[Recording]:
    """Read the recordings that have a window. Of several copies of one, the longest is kept."""
    found: dict[str, Recording] = {}
    for path in paths:
        for name, recording in _read_file(path).items():
            if len(recording.windows) > (len(found[name].windows) if name in found else 0):
                found[name] = recording
    return list(found.values())


def refuse_as_output(path: Path) -> None:
    """Raise InputError if an output path holds recordings, which writing would destroy."""
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            if _HEADER in file.read(100):
                raise InputError(f"{path} holds recordings. Name another file for the output.")


def _read_file(path: Path) -> dict[str, Recording]:
    recordings: dict[str, Recording] = {}
    for number, line in _lines(path):
        try:
            entry = json.loads(line)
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
        except _VersionError:
            raise
        except _DAMAGE:
            if not recordings:
                raise InputError(
                    f"{path} is not a file of recordings. Name one that `dotswarm record` wrote."
                ) from None
            raise InputError(f"{path}, line {number} is damaged. Mend or delete it.") from None
    return recordings


class _VersionError(InputError):
    """The file is from a later release, which must not be reported as damage."""

    pass


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    data = read_bytes(path, large=b"").removeprefix(codecs.BOM_UTF8)
    check_memory(_GROWTH * len(data), f"Reading {path}", "record to several files")
    for number, line in enumerate(data.splitlines(), 1):
        # If files were concatenated after a line that was cut short, a header starts mid-line.
        for part in line.replace(_HEADER, b"\n" + _HEADER).split(b"\n"):
            if part.strip():
                yield number, part.strip()


def _recording(header: dict[str, Any], path: Path) -> Recording:
    if header["format"] == FORMAT and header["version"] != VERSION:
        raise _VersionError(
            f"{path} is of version {header['version']}, from a later dotswarm; upgrade this one."
        )
    label, channels = header["label"], dict(header["channels"])
    if header["format"] != FORMAT or not (isinstance(label, str) and label and channels):
        raise ValueError
    names = "rate", "window", "bands", "hop", "frames"
    return Recording(label, Sampling(**{n: header[n] for n in names if n in header}), channels)


def _window(features: dict[str, Any], recording: Recording) -> dict[str, Array]:
    window = {name: np.array(features[name], np.float64) for name in recording.channels}
    for name, row in window.items():
        width = recording.channels[name] * recording.sampling.features
        if row.shape != (width,) or not np.isfinite(row).all():
            raise ValueError
    return window
