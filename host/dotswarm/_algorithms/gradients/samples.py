"""Converts samples, targets and models to the boards' fixed point, and gradients back."""

import math

import numpy as np

from dotswarm._numeric.arrays import Floats, Ints
from dotswarm._numeric.quantize import or_one
from dotswarm_protocol.gradients import CURVE_POINTS, ONE, PREDICTION_BITS

_LOGITS = 16  # The logistic curve spans ±16. A regression's line spans ± twice the targets' peak.
_TARGET_STEPS = 16256  # From 0 to that peak. A multiple of 64, so the line's points are whole.
_STRIDE = 2**PREDICTION_BITS // (CURVE_POINTS - 1)  # From one point of the curve to the next.


class FixedPointSamples:
    """Samples and targets in the fixed point of the boards' gradient kernel.

    Each feature's range is mapped onto ±1, and a last, constant feature gives the intercept. With
    `classes`, the targets are class numbers and the loss is logistic. Otherwise the loss is half
    the squared error, and the targets lie within ±1.
    """

    def __init__(self, X: Floats, targets: Floats, classes: bool, bits: int | None) -> None:
        low, high = X.min(axis=0), X.max(axis=0)
        self._centre, self._unit = (low + high) / 2, or_one((high - low) / 2)
        scaled = np.column_stack([(X - self._centre) / self._unit, np.ones(len(X))])
        if bits is None:
            bits = 8 if np.abs(np.rint(127 * scaled) - 127 * scaled).max() < 1e-6 else 16
        top, self.width, self.classes = 2 ** (bits - 1) - 1, bits // 8, classes
        self.entries = np.rint(top * scaled).astype(np.int16)
        self.targets = np.rint(targets * (1 if classes else _TARGET_STEPS)).astype(np.int16)
        self._top = top << 16 - bits  # The integer that stands for 1 in the kernel.
        self._reach = _LOGITS if classes else 2

    def curve(self) -> bytes:
        """Return the table that maps a score to a prediction: the logistic curve, or a line."""
        points = np.linspace(-self._reach, self._reach, CURVE_POINTS)
        values = ONE / (1 + np.exp(-points)) if self.classes else _TARGET_STEPS * points
        return (np.rint(values) + 0x8000).astype("<u2").tobytes()

    def block(self, number: int, blocks: int) -> bytes:
        """Pack every `blocks`-th sample from sample `number`, with its target, for a board.

        A short block is padded with rows of zeros, which have no gradient.
        """
        entries, targets = self.entries[number::blocks], self.targets[number::blocks, None]
        filling = (0, math.ceil(len(self.entries) / blocks) - len(entries)), (0, 0)
        parts = (
            (np.pad(part, filling).astype(int) + (1 << 8 * width - 1)).astype(f"<u{width}", "C")
            for part, width in ((entries, self.width), (targets, 2))
        )
        return np.hstack([part.view(np.uint8) for part in parts]).tobytes()

    def model(self, w: Floats) -> tuple[Ints, int]:
        """Convert weights `w` (intercept last) to the boards' fixed point: integers and a shift.

        `w` is in the features' own units.
        """
        own = np.append(w[:-1] * self._unit, w[-1] + w[:-1] @ self._centre)
        own *= 2 ** (PREDICTION_BITS - 1) / self._reach / self._top
        shift = int(np.clip(math.log2(ONE) - math.log2(np.abs(own).max() + 1e-9), 0, 15))
        return np.clip(np.rint(own * 2**shift), -ONE, ONE).astype(np.int64), shift

    def block_sums(self, model: Ints, shift: int, drop: int, positive: int, blocks: int) -> Ints:
        """Return blocks × features: what the boards' kernel must give, for checking their sums."""
        entries, half = (
            self.entries.astype(np.int64) << 16 - 8 * self.width,
            2 ** (PREDICTION_BITS - 1),
        )
        point, between = np.divmod(
            np.clip(entries @ model >> shift, -half, half - 1) + half, _STRIDE
        )
        curve = np.frombuffer(self.curve(), "<u2").astype(np.int64) - 0x8000
        predictions = curve[point] + (np.diff(curve)[point] * between + _STRIDE // 2) // _STRIDE
        targets = ONE * (self.targets == positive) if self.classes else self.targets
        entries *= np.clip(predictions - targets, -ONE, ONE)[:, None]
        entries += 2**drop // 2
        entries >>= drop
        return np.array([entries[number::blocks].sum(axis=0) for number in range(blocks)])

    def gradient(self, sums: Ints, drop: int) -> Floats:
        """Convert decoded sums to the mean gradient over the samples, in the features' units."""
        own = sums * 2.0**drop / self._top / (ONE if self.classes else _TARGET_STEPS)
        own /= len(self.entries)
        return np.append(own[:-1] * self._unit + own[-1] * self._centre, own[-1])
