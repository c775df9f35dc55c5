"""Reads recorded signals, for simulated boards to play back."""

from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._numeric.arrays import Array

from .hints import Hints
from .logs import read_log
from .names import fold
from .notes import Notes
from .reading import read_text
from .sound import read_wav
from .text import lines_of

_LARGEST = 1e15  # So that sums of squares fit float32.


def read_signals(paths: list[Path], case: str | None) -> list[Array]:
    """Return each file's signal as float32 samples × channels.

    `case` picks one class from .ts files. Files that name the same channels get the first's order.
    """
    orders: dict[tuple[str, ...], list[str]] = {}
    signals: dict[Path, Array] = {}
    for path in dict.fromkeys(paths):
        notes = Notes(str(path))
        if path.suffix.lower() == ".ts":
            signal = _read_series(read_text(path, notes), path, case)
        elif case is not None:
            raise InputError(f"case= is for .ts files, and {path} is not one. Leave it out.")
        elif path.suffix.lower() == ".wav":
            signal, rate = read_wav(path)
            notes.remarks.append(f"it plays at its own speed with --rate {rate}")
        else:
            log = read_log(path, Hints(gaps=True, has_options=False), notes)
            signal, names = _without_gaps(log.values, log.names, notes)
            own = [fold(name) for name in names]
            first = orders.setdefault(tuple(sorted(own)), own)
            if first != own and len(set(own)) == len(own):
                order = [own.index(name) for name in first]
                signal, names = signal[:, order], [names[n] for n in order]
            if len(names) > 1:
                notes.remarks.append(f"the channels are {listed(map(repr, names))}")
        if max(signal.max(), -signal.min()) > _LARGEST:
            raise InputError(f"{path} has values over {_LARGEST:g}. Choose larger units.")
        notes.tell()
        signals[path] = signal.astype(np.float32)
    return [signals[path] for path in paths]


def _without_gaps(signal: Array, names: list[str] | None, notes: Notes) -> tuple[Array, list[str]]:
    """Fill each gap with the reading before it, since a board has a number for every sample.

    A channel without any reading is dropped. Return the signal, and the names of what is left.
    """
    is_gap = ~np.isfinite(signal)
    is_dead = np.count_nonzero(is_gap, axis=0) == len(signal)
    if is_dead.all():
        raise InputError(f"{notes.file} has no reading that is a number. Give it some.")
    for n in np.flatnonzero(is_dead).tolist():
        notes.skipped.append(f"channel {repr(names[n]) if names else n + 1} (no readings)")
    if gaps := int(np.count_nonzero(is_gap[:, ~is_dead])):
        notes.remarks.append(f"the reading before stands in for {counted(gaps, 'gap')}")
        for n in np.flatnonzero(is_gap.any(axis=0) & ~is_dead).tolist():
            sources = np.arange(len(signal), dtype=np.int32)
            sources[is_gap[:, n]] = is_gap[:, n].argmin()
            signal[:, n] = signal[np.maximum.accumulate(sources, out=sources), n]
    live = [name for name, dead in zip(names or [], is_dead, strict=False) if not dead]
    return signal[:, ~is_dead] if is_dead.any() else signal, live


def _read_series(text: str, path: Path, case: str | None) -> Array:
    """Read the format of sktime and the UEA archive: a case a line, and colons between channels."""
    labelled, started = False, False
    cases: list[Array] = []
    labels = set()
    for number, line in enumerate(map(str.strip, lines_of(text)), 1):
        if not line or line[0] in "#%":
            continue
        if not started:
            words = line.lower().split()
            labelled |= words[:2] in (["@classlabel", "true"], ["@targetlabel", "true"])
            started = words[0] == "@data"
            continue
        parts = line.split(":")
        label = parts.pop().strip() if labelled else ""
        labels.add(label)
        try:
            series = np.array([part.split(",") for part in parts], np.float64).T
        except ValueError:
            series = np.empty(0)
        if series.ndim != 2 or not np.isfinite(series).all():
            raise InputError(
                f"{path}, line {number}: a case needs channels of equal length, with a number "
                "for every sample and no time stamps. Mend or delete the line."
            )
        if cases and series.shape[1] != cases[0].shape[1]:
            raise InputError(f"{path}, line {number} has other channels than the lines before.")
        if case in (None, label):
            cases.append(series)
    if not cases:
        found = (
            f"has the classes {listed(sorted(labels))}" if labels else "has no cases after @data"
        )
        absent = "" if case is None else f" There is no {case!r}."
        raise InputError(f"{path} {found}.{absent}")
    return np.concatenate(cases)
