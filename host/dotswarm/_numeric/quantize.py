"""Quantizes a matrix and its vectors to integers, and restores products with an error bound.

    X[i, j] ≈ centre[j] + row_scale[i] * entries[i, j] * column_scale[j]

Whole numbers that span at most 16 bits only have a constant taken off, so their products are exact.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory

from .arrays import Array, Floats, Ints, is_whole
from .limbs import join_bytes, split_bytes, widest

DEFAULT_BITS = 8
MAX_BITS = 32
WHOLE_BITS = 16  # A wider entry is cut into bytes, which become more rows.
_MIN_VECTOR_BITS = 10
_EPSILON = float(np.finfo(np.float64).eps)
_TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Operand:
    """Quantized vectors, and the function that turns their integer product into an answer.

    `restore` returns the answer, its error bound, and the value of one unit of the integer product.
    """

    integers: Ints
    restore: Callable[[Ints], tuple[Array, Floats, Floats]]


def check_bits(bits: int | None, most: int) -> None:
    """Raise InputError unless `bits` is None or a whole number from 2 to `most`."""
    if bits is not None and not (isinstance(bits, Integral) and 2 <= bits <= most):
        raise InputError(f"bits must be a whole number from 2 to {most}; got {bits!r}.")


class Quantized:
    """A dense matrix as integer `entries`, with the scales that restore its products.

    `bits` is None if nothing was rounded: the entries are then the matrix itself, less `offset`.
    """

    # The orders of the norms of a row and of a vector that bound their dot product (Hölder).
    _norms: tuple[float, float] = 2, 2

    def __init__(self, matrix: Any, bits: int | None) -> None:
        rows, columns = self.shape = matrix.shape
        check_memory(32 * columns, f"A matrix of {columns:,} columns", "drop the empty ones")
        self.entries: Any
        self.bits: int | None = None
        self.offset = 0
        self._centre: Floats = np.zeros(columns)
        self._column_scale: Floats = np.ones(columns)
        self._row_scale: Floats = np.ones(rows)
        self._rounding: Floats = np.zeros(rows)  # The norm of each row's rounding errors.
        if (span := self._keep_whole(matrix)) is not None:
            self._centre += self.offset
            self._vector_bits = 24 if (bits or 0) > DEFAULT_BITS or span > 255 else 16
            if (bits or 0) > WHOLE_BITS:
                self._vector_bits = max(self._vector_bits, int(bits or 0) + 2)
        else:
            self.bits = int(bits or DEFAULT_BITS)
            top = 2 ** (self.bits - 1) - 1
            if self.bits > WHOLE_BITS:
                top = min(top, int.from_bytes(b"\x7f" * -(-self.bits // 8)))
            self._round(matrix.astype(np.float64, copy=False), top)
            self._vector_bits = max(_MIN_VECTOR_BITS, self.bits + 2)
        self._lengths = self._row_norms(self.entries)
        if (self.bits or 0) > WHOLE_BITS:
            self.entries = self._split(-(-(self.bits or 0) // 8))
        self._reach = max(1, int(abs(self.entries.astype(np.int32)).sum(axis=1).max()))
        whole_type = self.bits is None and matrix.dtype.kind != "f"
        self.dtype: np.dtype[np.generic] = np.dtype(np.int64 if whole_type else np.float64)

    def operand(self, vectors: Array, limb_limit: int) -> Operand:
        """Quantize the column `vectors`, for boards that take entries up to `limb_limit`."""
        if self.bits is None and is_whole(vectors):
            as_floats = "f" in (self.dtype.kind, vectors.dtype.kind)
            peak = max(-int(vectors.min()), int(vectors.max()))
            largest = peak * (self._reach + abs(self.offset) * len(vectors))
            if largest < (2**53 if as_floats else 2**63):
                return self._whole(vectors.astype(np.int64), as_floats)
        return self._rounded(vectors.astype(np.float64), limb_limit)

    def merge(self, products: Array) -> Array:
        """Combine the products of a wide matrix's byte limbs into one for each of its rows."""
        count = len(products) // self.shape[0]
        return join_bytes(products, count) if count > 1 else products

    def _split(self, count: int) -> Any:
        return np.vstack(split_bytes(self.entries, count))

    def _keep_whole(self, matrix: Any) -> int | None:
        """Store a matrix exactly and return the range of its entries, or else return None.

        Only whole numbers that span at most 16 bits can be stored exactly.
        """
        low, high = int(matrix.min()), int(matrix.max())
        if high - low >= 2**16 or max(-low, high) >= 2**53 or not is_whole(matrix):
            return None
        self.offset = (low + high + 1) // 2
        self.entries = (matrix.astype(np.int64) - self.offset).astype(np.int16)
        return high - low

    def _row_norms(self, rows: Any) -> Floats:
        norms: Floats = np.linalg.norm(rows, axis=1)
        return norms

    def _round(self, matrix: Floats, top: int) -> None:
        self._centre = matrix.mean(axis=0)
        scaled = matrix - self._centre
        self._column_scale = np.abs(scaled).max(axis=0)
        scaled /= or_one(self._column_scale)
        # Scaled by its spread, a column's outliers cost precision only in their own rows.
        spread = np.sqrt(np.square(scaled).mean(axis=0))
        self._column_scale *= spread
        scaled /= or_one(spread)
        row_peak = np.abs(scaled).max(axis=1)
        self._row_scale = row_peak / top
        scaled /= or_one(row_peak)[:, None]
        scaled *= top
        self.entries = np.rint(scaled).astype(np.int16 if top < 2**15 else np.int64)
        self._rounding = self._row_norms(scaled - self.entries)

    def _whole(self, integers: Ints, as_floats: bool) -> Operand:
        def restore(product: Ints) -> tuple[Array, Floats, Floats]:
            y = product + self.offset * integers.sum(axis=0)
            return y.astype(np.float64) if as_floats else y, np.zeros(y.shape), np.ones(1)

        return Operand(integers, restore)

    def _steps(self, vectors: Floats, limb_limit: int) -> tuple[Floats, int]:
        """Return each vector's peak magnitude, and the integer to which a peak is quantized."""
        # The limbs that the wanted bits need are sent anyway, so their whole range is used.
        top = widest(2 ** (self._vector_bits - 1) - 1, limb_limit)
        return np.abs(vectors).max(axis=0), min(top, 2**62 // self._reach)

    def _rounded(self, vectors: Floats, limb_limit: int) -> Operand:
        scaled = self._column_scale[:, None] * vectors
        peak, top = self._steps(scaled, limb_limit)
        scaled = scaled / or_one(peak) * top
        integers = np.rint(scaled).astype(np.int64)

        def restore(product: Ints) -> tuple[Array, Floats, Floats]:
            rows = self._row_scale[:, None] / top
            y = rows * product * peak + self._centre @ vectors
            # Hölder's inequality on the matrix's rounding and on the vector's, then float64's own.
            length = np.linalg.norm(scaled, self._norms[1], axis=0)
            bound = np.outer(self._rounding, length)
            bound += np.outer(
                self._lengths, np.linalg.norm(scaled - integers, self._norms[1], axis=0)
            )
            slack = 2 * (len(vectors) + 8) * _EPSILON
            bound += slack * np.outer(self._lengths + self._rounding, length)
            bound = rows * bound * peak + slack * (np.abs(self._centre) @ np.abs(vectors))
            bound += _TINY * (1 + np.abs(vectors).sum(axis=0))  # And underflow.
            return y, bound, rows * peak

        return Operand(integers, restore)


def or_one(scales: Floats) -> Floats:
    """Replace zero scales by 1, so that they can be divided by."""
    return np.where(scales > 0, scales, 1.0)
