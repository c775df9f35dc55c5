"""Reads recorded signals, for simulated boards to play back."""

import logging
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import listed
from dotswarm._numeric.arrays import Array, as_finite

from .reading import read_array, read_bytes
from .tables import Hints
from .text import decode

_log = logging.getLogger(__name__)
_LARGEST = 1e15  # So that sums of squares fit float32.


def read_signal(path: Path, case: str | None) -> Array:
    """Return a signal as float32 samples × channels. `case` picks one class from a .ts file."""
    if path.suffix.lower() == ".ts":
        signal = _read_series(decode(read_bytes(path), str(path)), path, case)
    elif case is not None:
        raise InputError(f"case= is for .ts files, and {path} is not one. Leave it out.")
    else:
        signal = _read_table(path)
    if np.abs(signal).max() > _LARGEST:
        raise InputError(f"{path} has values over {_LARGEST:g}. Choose larger units.")
    return signal.astype(np.float32)


def _read_table(path: Path) -> Array:
    table, skipped = read_array(path, Hints())
    table = as_finite(table, f"signal in {path}").astype(np.float64)
    if table.ndim not in (1, 2) or not table.size:
        raise InputError(f"{path} has the shape {table.shape}. Give it a row for each sample.")
    table = table.reshape(len(table), -1)
    steps = np.diff(table[:, 0])
    # A clock that is coarser than the samples repeats itself.
    if (
        min(table.shape) > 1
        and (steps >= 0).all()
        and np.count_nonzero(steps) >= min(len(steps), 8)
    ):
        skipped, table = [*skipped, "the first numbers, which only rise (a clock)"], table[:, 1:]
    if skipped:
        _log.warning("%s: skipped %s.", path, listed(skipped, 4))
    return table


def _read_series(text: str, path: Path, case: str | None) -> Array:
    """Read the format of sktime and the UEA archive: a case a line, and colons between channels."""
    labelled, started = False, False
    cases: list[Array] = []
    labels = set()
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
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
