"""Quantizes a matrix so that nothing sent to the boards, but its masked entries, depends on it."""

import numpy as np

from .arrays import Array, Floats, is_whole
from .quantize import WHOLE_BITS, Quantized, or_one

ENTRY_PEAK = 2**15  # No quantized entry is larger in magnitude.


class PrivateQuantized(Quantized):
    """A quantized matrix whose count of rows, and whose vectors, tell nothing of its values.

    `Quantized` multiplies each vector by the columns' scales, and rounds it to a precision that
    suits the entries. A board would see both. Here only rows are scaled, which the host undoes by
    itself, and every choice assumes the widest entries. A masked entry takes four bytes whatever
    it holds, so `bits` is 16 by default.
    """

    def __init__(self, matrix: Array, bits: int | None) -> None:
        super().__init__(matrix, bits or WHOLE_BITS)
        rows, columns = self.shape
        self._reach = ENTRY_PEAK * columns
        self._vector_bits = max(WHOLE_BITS, int(bits or 0) + 2)
        if self.bits is None and bits is not None and bits > WHOLE_BITS:
            # Whole numbers are padded to as many rows as the bytes of rounded ones would make.
            self.entries = np.pad(self.entries, ((0, rows * ((bits - 1) // 8)), (0, 0)))

    def merge(self, products: Array) -> Array:
        return products[: self.shape[0]] if self.bits is None else super().merge(products)

    def _round(self, matrix: Floats, top: int) -> None:
        self._centre = matrix.mean(axis=0)
        scaled = matrix - self._centre
        row_peak = np.abs(scaled).max(axis=1)
        self._row_scale = row_peak / top
        scaled = scaled / or_one(row_peak)[:, None] * top
        self.entries = np.rint(scaled).astype(np.int16 if top < 2**15 else np.int64)
        self._rounding = self._row_norms(scaled - self.entries)

    def _steps(self, vectors: Floats, limb_limit: int) -> tuple[Floats, int]:
        peaks = np.abs(vectors).max(axis=0)
        # Whole vectors go as they are, just as they would for a matrix of whole numbers.
        if is_whole(vectors) and int(peaks.max()) * self._reach < 2**63:
            return np.ones(len(peaks)), 1
        return super()._steps(vectors, limb_limit)
