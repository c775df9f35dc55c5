"""Finds and removes a period in integers: interleaved channels, a cycle, or a grid's rows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dotswarm._numeric.arrays import Ints

_SAMPLE, _LONGEST, _PART = 1024, 256, 2**16
_WORTH_BITS = 0.25  # The least saving for each value that justifies a period.


def find(wholes: Ints) -> int:
    """Return the period of a sequence of integers, or 0 if removing none would save enough bits."""
    start = max(0, (len(wholes) - _SAMPLE) // 2)
    slopes = np.diff(wholes[start : start + _SAMPLE]).astype(np.float32)
    if (longest := min(_LONGEST, len(slopes) // 2)) < 2:
        return 0
    earlier = sliding_window_view(
        np.concatenate([np.zeros(longest, np.float32), slopes]), len(slopes)
    )
    bits = np.log2(1 + np.abs(slopes - earlier[-3::-1])).mean(axis=1)
    is_worth = bits.min() + _WORTH_BITS < np.log2(1 + np.abs(slopes)).mean()
    return 2 + int(bits.argmin()) if is_worth else 0


def remove(wholes: Ints, lag: int) -> Ints:
    """Subtract from each number the one `lag` before it, or else the first number, in place."""
    # From the end, so that each part meets numbers that are still unchanged.
    for at in reversed(range(lag, len(wholes), _PART)):
        part = wholes[at : at + _PART]
        part -= wholes[at - lag : at - lag + len(part)]
    wholes[:lag] -= wholes[0]
    return wholes


def restore(rests: Ints, lag: int, first: int) -> Ints:
    """Undo `remove`, given the first of the original numbers."""
    rows = np.pad(rests, (0, -len(rests) % lag)).reshape(-1, lag)
    return (np.cumsum(rows, axis=0) + first).ravel()[: len(rests)]
