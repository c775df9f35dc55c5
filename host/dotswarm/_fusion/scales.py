"""Scales a view's columns to an encoder's inputs, in a way that outliers do not spoil."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dotswarm._algorithms.bulk import Bulk
from dotswarm._nn.layers import FINE_STEPS, RANGE
from dotswarm._numeric.arrays import Floats, Mask, Singles

_FEW_VALUES = 10  # With fewer distinct values, a column has no quantiles to speak of.
_ENOUGH_VALUES = 100  # With fewer, the core says less about the range, so the fences widen.
_SQUEEZED = 0.25  # In units. A bulk that is narrower than this drowns in an encoder's noise.


@dataclass(frozen=True)
class Scale:
    """The centre and unit that standardize each column of a view."""

    centre: Floats
    unit: Floats

    @classmethod
    def fitted(cls, view: Floats) -> "Scale":
        """Compute each column's centre and unit from a training view, without its outliers.

        A constant column gets an infinite unit, so that it standardizes to 0.
        """
        low, high = fences(view, 1)
        usual = (low <= view) & (view <= high)
        most = view.max(axis=0, where=usual, initial=-np.inf)
        least = view.min(axis=0, where=usual, initial=np.inf)
        # A column that is nearly constant would, by its spread alone, have huge outliers.
        unit = np.maximum(view.std(axis=0, where=usual), (most - least) / RANGE)
        varies = most - least > 1e-12 * np.maximum(most, -least)  # Beyond rounding.
        return cls(view.mean(axis=0, where=usual), np.where(varies, unit, np.inf))

    def to_integers(self, view: Floats) -> NDArray[np.int16]:
        """Standardize a view, and round and clip it to an encoder's fixed point."""
        top = RANGE * FINE_STEPS - 1
        with np.errstate(over="ignore"):
            steps = np.rint((view - self.centre) / self.unit * FINE_STEPS)
        return np.clip(steps, -top, top).astype(np.int16)

    def hides(self, view: Floats, targets: Singles) -> Mask:
        """Return a mask of the columns whose tails squeeze values that tell about the targets."""
        bulk = Bulk.of(view)
        hidden = (bulk.width > 0) & (bulk.width < _SQUEEZED * self.unit) & np.isfinite(self.unit)
        for index in np.flatnonzero(hidden):
            column = view[:, index]
            near = np.abs(column - bulk.centre[index]) < bulk.width[index]
            hidden[index] = _are_related(column[near], targets[near])
        return hidden

    def zoomed(self, view: Floats, columns: Mask) -> "Scale":
        """Return a scale that spreads the bulk of these columns out, and so clips their tails."""
        bulk = Bulk.of(view)
        centre = np.where(columns, bulk.centre, self.centre)
        return Scale(centre, np.where(columns, bulk.width / 2, self.unit))


def fences(table: Floats, reach: float) -> tuple[Floats, Floats]:
    """Return the bounds past which each column's values are outliers.

    They lie `reach` times the core's range beyond the core, which has all but the outer hundredths
    of the distinct values. So a sentinel counts once, and a rare flag is no outlier.
    """
    bounds, bulk = [], Bulk.of(table)
    for column, width in zip(table.T, bulk.width, strict=True):
        values = np.unique(column)
        cut = max(2, len(values) // 100)
        if len(values) < _FEW_VALUES:  # Then the core is nine tenths of the samples.
            low, high = np.quantile(column, [0.05, 0.95], method="nearest")
            margin = max(high - low, _FEW_VALUES * width)
        else:
            low, high = values[cut], values[-1 - cut]
            margin = (high - low) * max(1, _ENOUGH_VALUES / len(values))
        bounds.append((low - reach * margin, high + reach * margin) if width else (-np.inf, np.inf))
    lows, highs = np.array(bounds).T
    return lows, highs


def _are_related(values: Floats, targets: Singles) -> bool:
    """Say whether values' ranks correlate with any output, strongly and well beyond chance."""
    _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[numbers]
    ranks, outputs = ranks - ranks.mean(), targets - targets.mean(axis=0)
    least = max(0.3, 5 / np.sqrt(len(values)))
    norms = np.linalg.norm(ranks) * np.linalg.norm(outputs, axis=0)
    # An output that hardly varies among these samples loses nothing with them.
    matters = outputs.std(axis=0) > 0.2 * targets.std(axis=0).clip(min=0.5)
    return bool((matters & (np.abs(ranks @ outputs) > least * norms)).any())
