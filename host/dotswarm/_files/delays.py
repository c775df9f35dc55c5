"""Reads a law of stragglers' delays: a named one, or a file of measured times."""

import math
from collections.abc import Callable
from os import PathLike, fspath
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import duration, listed
from dotswarm._numeric.arrays import Floats
from dotswarm_protocol import faults

from .clocks import units_in
from .hints import Hints
from .reading import read_dense

ROUND_TRIP_COLUMN = "round_trip_s"  # In the file that `dotswarm boards --check` writes.
_LONGEST = faults.LONGEST_WAIT_US / 1e6
_FORMS = "exp:MEAN, exp:MEAN:SHIFT, pareto:SCALE:SHAPE, or a CSV file of times, all in seconds"


def _exponential(chances: Floats, mean: float, shift: float = 0) -> Floats:
    return shift - mean * np.log(chances)


def _pareto(chances: Floats, scale: float, shape: float) -> Floats:
    return np.asarray(scale * chances ** np.divide(-1, shape))


# Each returns the delays that are exceeded with the given chances.
_LAWS: dict[str, Callable[..., Floats]] = {"exp": _exponential, "pareto": _pareto}


def read_delays(law: object) -> list[int]:
    """Return a law's table for the boards: the microseconds at each of `faults.delay_chances`.

    Delays in a law's far tail are cut to 100 s.
    """
    if not isinstance(law, str | PathLike):
        raise InputError(f"delay takes {_FORMS}; got {law!r}.")
    text, chances = str(fspath(law)), np.array(faults.delay_chances())
    name, *words = text.split(":")
    if name in _LAWS:
        seconds = _named(name, words, chances)
    elif Path(text).suffix or Path(text).exists():
        seconds = np.quantile(_measured(Path(text).expanduser()), 1 - chances)
    else:
        raise InputError(f"delay takes {_FORMS}; got {text!r}.")
    if seconds[chances >= 0.5].max() > _LONGEST:
        raise InputError(
            f"A delay lasts {duration(_LONGEST)} at most, and half of {text} or more is longer. "
            "Give it in seconds."
        )
    return list(np.rint(1e6 * seconds.clip(max=_LONGEST)).astype(int).tolist())


def _named(name: str, words: list[str], chances: Floats) -> Floats:
    try:
        numbers = [float(word) for word in words]
        if all(0 <= number < math.inf for number in numbers):
            with np.errstate(over="ignore", divide="raise", invalid="raise"):
                return _LAWS[name](chances, *numbers)
    except (ValueError, TypeError, FloatingPointError):
        pass
    raise InputError(f"delay takes {_FORMS}; got {':'.join([name, *words])!r}.")


def _measured(path: Path) -> Floats:
    """Return the seconds in a file's only column of numbers, or in its column of round trips."""
    table = read_dense(path, Hints(gaps=True, has_options=False))
    values, names = table.values.reshape(len(table.values), -1), table.names or []
    if values.shape[1] > 1 and ROUND_TRIP_COLUMN not in names:
        raise InputError(
            f"{path} has {values.shape[1]} columns of numbers{': ' if names else ''}"
            f"{listed(names)}. Name that of the delays {ROUND_TRIP_COLUMN}, or keep only it."
        )
    column = names.index(ROUND_TRIP_COLUMN) if values.shape[1] > 1 else 0
    unit = _unit(table.units.get(column) or (names[column] if names else ""))
    seconds: Floats = unit * values[:, column].astype(float)
    seconds = seconds[~np.isnan(seconds)]  # A lost frame has no time.
    if not len(seconds) or seconds.min() < 0 or seconds.max() > _LONGEST:
        raise InputError(
            f"{path} must hold times from 0 to {duration(_LONGEST)}. They are read as seconds, "
            "unless they or their column's name say ms, us or ns."
        )
    return seconds


def _unit(label: str) -> float:
    """Return the fraction of a second that a label names, or 1. In `rtt_min`, min is no unit."""
    return next((unit for unit in units_in(label) if unit < 1), 1.0)
