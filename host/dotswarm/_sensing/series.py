"""Turns a user's log, wide or long, or a WAV file, into the samples that boards would take."""

import math
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import counted, listed
from dotswarm._core.roster import natural_order
from dotswarm._files.hints import Hints
from dotswarm._files.logs import Log, read_log
from dotswarm._files.notes import Notes
from dotswarm._files.sound import read_wav
from dotswarm._numeric.arrays import Array, Floats, Ints
from dotswarm_protocol import sensing

# Of a board, in samples a second.
SLOWEST_RATE, _FASTEST_RATE = sensing.MIN_RATE / 1000, sensing.MAX_RATE / 1000
_PAUSE = 10  # A step of so many usual ones is a pause, and a reading that old no longer stands.
_SAME_RATE = 0.05  # Within this share of the wanted rate, a log's rows are the samples.
_SPEECH_RATE = 16000  # For sound that is faster than a board can sample.
_MOST_CHANNELS = 4096


@dataclass(frozen=True)
class Series:
    """Evenly spaced samples of named channels, in stretches with pauses between them."""

    path: Path
    values: Floats  # Samples × channels, with NaN where a channel has been silent for long.
    names: list[str]
    times: Floats  # Each sample's, in seconds.
    is_dated: bool  # Whether they count from 1970.
    rate: float
    starts: Ints  # The first sample of each stretch.
    labels: Array | None = None  # Each sample's text in the column of labels.
    owners: list[str] | None = None  # Each channel's board, if the file's form tells.
    lacks_zone: bool = False  # Whether its times were written without a time zone.

    def stretches(self) -> list[slice]:
        """Return the runs of samples that have no pause in them."""
        return list(map(slice, self.starts, [*self.starts[1:], len(self.times)]))


def is_sound(path: Path) -> bool:
    """Say whether a file is named as a WAV file."""
    return path.suffix.lower() == ".wav"


def read_series(
    path: Path,
    hints: Hints,
    rate: float | None,
    label_column: str | None,
    by: list[str],
    slowest: float = SLOWEST_RATE,
) -> Series:
    """Read a file as samples at `rate`, or else at its own, but no slower than `slowest`.

    The columns `by` name each row's sensor in a long log. Without them, their usual names tell.
    """
    if is_sound(path):
        return _read_sound(path, rate)
    notes = Notes(str(path))
    log = read_log(path, hints, notes, label_column, by)
    if log.times is None and (rate is None or log.sensors):
        raise InputError(
            f"{path} has no column of times whose unit is known. Name one as `time (s)` or "
            f"`time (ms)`{'' if log.sensors else ', or give --rate'}."
        )
    times = np.arange(len(log.values)) / (rate or 1) if log.times is None else log.times
    channels, owners = _channels(log, np.isfinite(times), notes)
    if untimed := np.count_nonzero(~np.isfinite(times)):
        notes.skipped.append(f"{counted(int(untimed), 'row')} without a time")
    rows = np.flatnonzero(np.isfinite(times))
    clocks = [times[own] for own, _ in channels.values()] if log.sensors else [times[rows]]
    if log.sensors and any((np.diff(one) < 0).any() for one in clocks):
        notes.remarks.append(
            "a sensor's clock goes back, and its rows are sorted by time. If the clock started "
            "again, split the file there"
        )
    rates = [one for one in map(_rate_of, clocks) if one]
    if not (rates or rate):
        raise InputError(f"The times in {path} do not advance. Give --rate.")
    natural = float(np.median(rates)) if rates else rate or 1
    if rate is None:
        rate = min(max(_round_rate(natural), slowest), _FASTEST_RATE)

    if log.sensors or abs(natural / rate - 1) > _SAME_RATE:
        notes.remarks.append(f"each of {rate:g} samples a second takes the latest readings")
        clock, step = times, 1 / rate
        grid, starts = _grid(np.sort(times[rows]), rate, len(channels), path)
        sampled_at = grid
    else:  # Counting by rows, so that a clock's jitter neither repeats a row nor drops one.
        clock, step, grid = np.arange(len(times), dtype=np.float64), 1, rows.astype(np.float64)
        starts = _stretch_starts(times[rows])
        sampled_at = _spread(times[rows], rate)
    values = np.empty((len(grid), len(channels)))
    for column, (own_rows, readings) in zip(values.T, channels.values(), strict=True):
        latest, is_fresh = _latest(clock[own_rows], grid, step)
        column[:] = np.where(is_fresh, readings[latest], np.nan)
    if not log.sensors and (gaps := sum(len(rows) - len(own) for own, _ in channels.values())):
        notes.remarks.append(f"the reading before stands in for {counted(gaps, 'gap')}, if recent")
    labels = None
    if log.labels is not None:
        labels = log.labels[rows][_latest(clock[rows], grid, step)[0]]
    notes.tell()
    return Series(
        path,
        values,
        list(channels),
        sampled_at,
        log.is_dated,
        rate,
        starts,
        labels,
        owners,
        log.lacks_zone,
    )


def _channels(
    log: Log, is_timed: Array, notes: Notes
) -> tuple[dict[str, tuple[Ints, Floats]], list[str] | None]:
    """Return each channel's rows and readings by its name, and its board if a long log tells."""
    titles = [name or str(n + 1) for n, name in enumerate(log.names or [""] * log.values.shape[1])]
    groups: dict[tuple[str, ...], list[int]] = {}
    for row, key in enumerate(zip(*log.sensors, strict=True)):
        groups.setdefault(key, []).append(row)
    if len(groups) * len(titles) > _MOST_CHANNELS:
        raise InputError(
            f"{notes.file} names {len(groups):,} sensors, and the limit is {_MOST_CHANNELS:,} "
            "channels. Say with --by which columns name a row's sensor."
        )
    channels, owners = {}, []
    # A wide log names no sensors, so all its rows are one group, whose key is empty.
    for key in sorted(groups, key=lambda key: [*map(natural_order, key)]) or [()]:
        rows = np.array(groups[key]) if key else np.arange(len(is_timed))
        for title, column in zip(titles, log.values.T, strict=True):
            parts = (*key, title) if len(titles) > 1 or not key else key
            name, own = "_".join(parts), rows[is_timed[rows] & np.isfinite(column[rows])]
            if name in channels:
                raise InputError(f"{notes.file} has two channels named {name!r}. Rename one.")
            if len(own):
                channels[name] = own, column[own]
                owners.append(parts[0] if len(parts) > 1 else "")
            elif not key:
                notes.skipped.append(f"channel {name!r} (no readings)")
    if not channels:
        raise InputError(f"{notes.file} has no reading of {listed(titles)} with a time. Give some.")
    return channels, owners if all(owners) else None


def _stretch_starts(times: Floats) -> Ints:
    """Return the first row, and each one after a pause or a step back."""
    steps = np.diff(times)
    usual = np.quantile(steps[steps > 0], 0.9, method="lower") if (steps > 0).any() else 0
    return np.flatnonzero(np.r_[True, (steps < 0) | (steps > _PAUSE * usual)])


def _rate_of(times: Floats) -> float:
    """Return the rows a second between pauses, or 0. The clock may be coarser than the rows."""
    ticks = np.flatnonzero(np.diff(times)) + 1
    if len(ticks) < 2:
        ticks = np.r_[0, ticks]
    is_running = np.ones(len(ticks), bool)
    is_running[_stretch_starts(times[ticks])] = False
    seconds = np.diff(times[ticks])[is_running[1:]].sum()
    return float(np.diff(ticks)[is_running[1:]].sum() / seconds) if seconds else 0


def _round_rate(rate: float) -> float:
    """Round a measured rate to three digits, or its period if that comes nearer."""
    rounded = float(f"{rate:.3g}"), 1 / float(f"{1 / rate:.3g}")
    return min(rounded, key=lambda one: abs(one - rate))


def _spread(times: Floats, rate: float) -> Floats:
    """Move apart the rows that a coarse clock gave one time."""
    rows = np.arange(len(times))
    firsts = np.maximum.accumulate(rows * np.r_[True, np.diff(times) != 0])
    spread: Floats = times + (rows - firsts) / rate
    return spread


def _grid(times: Floats, rate: float, channels: int, path: Path) -> tuple[Floats, Ints]:
    """Return even times over each stretch of some sorted times, and where each stretch starts."""
    steps = np.diff(times)
    usual = max(1 / rate, np.quantile(steps[steps > 0], 0.99) if steps.any() else 0)
    firsts = np.flatnonzero(np.r_[True, steps > _PAUSE * usual])
    lasts = np.r_[firsts[1:], len(times)] - 1
    counts = np.floor((times[lasts] - times[firsts]) * rate + 0.5) + 1
    check_memory(16 * counts.sum() * (channels + 2), f"Sampling {path}", "lower --rate")
    parts = [times[first] + np.arange(n) / rate for first, n in zip(firsts, counts, strict=True)]
    return np.concatenate(parts), (np.cumsum(counts) - counts).astype(np.int64)


def _latest(times: Floats, grid: Floats, step: float) -> tuple[Ints, Array]:
    """Return the index of the latest reading at each time of a grid, and whether it is recent."""
    order = np.argsort(times, kind="stable")
    times = times[order]
    # Half a step lets in the readings of one round that a logger took one after the other.
    latest = np.searchsorted(times, grid + step / 2) - 1
    usual = max(step, np.quantile(np.diff(times), 0.9)) if len(times) > 1 else math.inf
    return order[latest.clip(0)], (latest >= 0) & (grid - times[latest] <= _PAUSE * usual)


def _read_sound(path: Path, rate: float | None) -> Series:
    """Read a WAV file, with a board for each of its channels."""
    values, own = read_wav(path)
    rate = rate or (own if own <= _FASTEST_RATE else _SPEECH_RATE)
    if rate != own:
        from scipy.signal import resample_poly  # It is slow to import.

        ratio = max(Fraction(rate / own).limit_denominator(2000), Fraction(1, 2000))
        check_memory(16 * values.size * float(ratio), f"Sampling {path}", "lower --rate")
        values = resample_poly(values, ratio.numerator, ratio.denominator)
    names = [str(n + 1) for n in range(values.shape[1])]
    owners = [f"b{n}" for n in range(len(names))]
    times = np.arange(len(values)) / rate
    return Series(path, values, names, times, False, rate, np.zeros(1, np.int64), None, owners)
