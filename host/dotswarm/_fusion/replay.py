"""Plays a user's log or sound to a model, on emulated boards that each get their own channels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._files.names import fold
from dotswarm._numeric.arrays import Floats
from dotswarm._sensing.importing import padded_with_silence
from dotswarm._sensing.sampling import Sampling
from dotswarm._sensing.series import Series, is_sound

from .fitted import FittedViews

_RAM = 4_000_000  # A replay tests the model, and not a board's memory.


@dataclass(frozen=True)
class ReplayFleet:
    """An emulated fleet for one stretch of a log."""

    url: str
    stand_ins: dict[str, str]  # For each of the model's boards, the emulated one.
    times: Floats  # Of each sample, on the log's clock.


@dataclass(frozen=True)
class Wiring:
    """A model's boards, the count of each one's channels, and any names that those have."""

    sampling: Sampling
    boards: Sequence[str | int]
    widths: list[int]
    channels: list[list[str] | None] | None

    @classmethod
    def of(cls, fitted: FittedViews) -> "Wiring":
        """Return that of a model which `for_sensors` has given."""
        assert fitted.sampling is not None
        widths = [len(scale.unit) // fitted.features_per_channel for scale in fitted.scales]
        return cls(fitted.sampling, fitted.boards, widths, fitted.channels)


def replay_fleets(wiring: Wiring, series: Series) -> Iterator[ReplayFleet]:
    """Yield a fleet for each run of samples that has no pause, and the same boards throughout."""
    series = padded_with_silence(series, wiring.sampling.window)
    columns = _columns(wiring, series)
    if max(rows.stop - rows.start for rows in series.stretches()) < wiring.sampling.window:
        raise InputError(
            f"{series.path} has no {wiring.sampling.window:,} samples without a pause, which is "
            "the model's window. Give it a longer log."
        )
    has = np.column_stack(
        [np.isfinite(series.values[:, own]).all(axis=1) for own in columns.values()]
    )
    changes = np.flatnonzero((has[1:] != has[:-1]).any(axis=1)) + 1
    starts = np.union1d(series.starts, changes)
    for start, end in zip(starts, [*starts[1:], len(has)], strict=True):
        views = [view for view, is_there in zip(columns, has[start], strict=True) if is_there]
        if views and end - start >= wiring.sampling.window:
            signals = [series.values[start:end, columns[view]] for view in views]
            # The boards that have no readings get names that no emulated board has.
            order = [*views, *(n for n in range(len(wiring.boards)) if n not in views)]
            stand_ins = {str(wiring.boards[view]): f"b{n}" for n, view in enumerate(order)}
            with _emulated(signals) as url:
                yield ReplayFleet(url, stand_ins, series.times[start:end])


def _columns(wiring: Wiring, series: Series) -> dict[int, list[int]]:
    """Return each view's columns of a series: by their names, their boards' or their order."""
    named = [own for own in wiring.channels or () if own]
    if len(named) < len(wiring.widths):
        widths = wiring.widths
        owned = {
            view: [n for n, owner in enumerate(series.owners or ()) if owner == board]
            for view, board in enumerate(wiring.boards)
        }
        owned = {view: own for view, own in owned.items() if own}
        # A WAV file's boards are only numbered, so its channels go in order.
        names_boards = bool(owned) and not is_sound(series.path)
        if names_boards and all(len(own) == widths[view] for view, own in owned.items()):
            return owned
        ends = np.cumsum(widths)
        if ends[-1] != len(series.names):
            raise InputError(
                f"{series.path} has {counted(len(series.names), 'channel')}, and the model "
                f"has {ends[-1]}. Give it those of the boards {listed(wiring.boards)}."
            )
        return {n: own.tolist() for n, own in enumerate(np.split(np.arange(ends[-1]), ends[:-1]))}
    known = {name: n for spell in (fold, str) for n, name in enumerate(map(spell, series.names))}
    found = {
        view: [known.get(name, known.get(fold(name), -1)) for name in own]
        for view, own in enumerate(named)
    }
    if whole := {view: own for view, own in found.items() if min(own) >= 0}:
        return whole
    raise InputError(
        f"{series.path} lacks a channel of every board. Give it the model's: "
        f"{listed(repr(name) for own in named for name in own)}."
    )


@contextmanager
def _emulated(signals: list[Floats]) -> Iterator[str]:
    """Give the URL of an emulated board for each signal, while the signals' files last."""
    with TemporaryDirectory() as folder:
        files = [Path(folder, f"{n}.npy") for n in range(len(signals))]
        for file, signal in zip(files, signals, strict=True):
            np.save(file, signal)
        options = [("boards", len(files)), ("ram", _RAM), *(("replay", file) for file in files)]
        yield f"emulator://?{urlencode(options)}"
