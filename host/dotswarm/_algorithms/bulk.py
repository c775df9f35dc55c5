"""Measures where most of each column's values lie, and how far its outliers reach beyond that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dotswarm._numeric.arrays import Floats, Mask, is_sparse

_ROUNDING = 1e-12  # Values that differ by less than this fraction count as the same.
_LEAST_SAMPLES = 4  # Fewer may lie close together by chance, as in a sparse column.
# The largest span, in widths of its bulk, that a column may have for each number of bits.
_MOST_SPAN = {8: 16, 16: 64}


@dataclass(frozen=True)
class Bulk:
    """The centre and width of the bulk of each column, which outliers do not move.

    Both come from the distinct values, so a sentinel such as 65535 counts once however often it
    occurs. The width is their median gap times the number of gaps: about 2.3 standard deviations
    of a normal column, and the whole range of an evenly filled one.
    """

    centre: Floats
    width: Floats  # It is 0 for a column that is constant, but for floating point's rounding.
    span: Floats  # The column's whole range, in widths.

    @classmethod
    def of(cls, X: Any) -> "Bulk":
        """Measure the columns of a dense or sparse matrix."""
        columns = X.T
        if is_sparse(X):
            stored = X.tocsc()
            columns = (
                own if len(own) == X.shape[0] else np.append(own, 0)
                for own in np.split(stored.data, stored.indptr[1:-1])
            )
        least = min(_LEAST_SAMPLES, X.shape[0] // 4)
        return cls(*np.array([_measure(column, least) for column in columns]).T)

    def too_wide_for(self, bits: int) -> Mask:
        """Return a mask of the columns whose bulk 8 or 16 bits over their range would blur."""
        return self.span > _MOST_SPAN[bits]


def _measure(column: Floats, least: int) -> tuple[float, float, float]:
    """Return a column's centre, width and span. A bulk must tell `least` samples apart."""
    values, counts = np.unique(column, return_counts=True)
    gaps, centre = np.diff(values), values[(len(values) - 1) // 2]
    is_real = gaps > _ROUNDING * np.abs(values[1:])
    if not is_real.any():
        return centre, 0, 0
    gaps, samples = gaps[is_real], np.minimum(counts[:-1], counts[1:])[is_real]
    usual, whole = np.sort(gaps)[(len(gaps) - 1) // 2], values[-1] - values[0]
    width = usual * len(gaps) if samples[gaps <= usual].sum() >= least else whole
    return centre, width, whole / width
