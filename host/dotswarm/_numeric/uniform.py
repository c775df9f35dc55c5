"""The quantizer of Coded Edge Computing (Algorithm 5): one uniform grid that includes zero."""

import math

import numpy as np

from .arrays import Array, Floats
from .quantize import Quantized


def grid(low: float, high: float, bits: int) -> tuple[float, int]:
    """Return the step γ and zero point β of a uniform grid that covers `low` to `high`.

    The grid's values are γ(b - β), for b from 0 to 2^bits - 1.
    """
    top, peak = 2**bits - 1, max(-low, high)
    if peak < np.finfo(np.float64).tiny * top:
        return 1.0, 0
    # The paper divides by zero on constant data. Nor may β outgrow the integers.
    beta = -low / max(high - low, peak * 2.0**-16) * top
    if high <= 0:
        whole = max(top, math.floor(beta))
        return low / -whole, whole
    if low >= 0:
        whole = math.ceil(beta)
        return high / (top - whole), whole
    whole = min(max(round(beta), 1), top - 1)  # At either end, one sign would have no level.
    return max(low / -whole, high / (top - whole)), whole


class UniformQuantized(Quantized):
    """A matrix rounded to one grid for all its entries. Each vector gets a grid of its own."""

    def __init__(self, matrix: Array, bits: int | None, vector_bits: int | None) -> None:
        super().__init__(matrix, bits)
        self._vector_bits = int(vector_bits or self.bits or 0)

    def _keep_whole(self, matrix: Array) -> None:
        """Keep nothing exact: this quantizer rounds whole numbers like any others."""

    def _round(self, matrix: Floats, top: int) -> None:
        step, zero = grid(matrix.min(), matrix.max(), top.bit_length() + 1)
        middle = top + 1 - zero
        self._centre[:], self._row_scale[:] = step * middle, step
        scaled = matrix / step - middle
        self.entries = np.clip(np.rint(scaled), -top - 1, top).astype(np.int16)
        # The bound includes that division's rounding, which matters for data far from zero.
        slack = 4 * np.finfo(np.float64).eps * (abs(middle) + top)
        self._rounding = self._row_norms(np.abs(scaled - self.entries) + slack)

    def _steps(self, vectors: Floats, limb_limit: int) -> tuple[Floats, int]:
        steps = [grid(column.min(), column.max(), self._vector_bits)[0] for column in vectors.T]
        return np.array(steps), 1
