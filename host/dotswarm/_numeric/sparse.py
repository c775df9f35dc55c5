"""Quantizes a sparse matrix. Nothing is centred, so that zeros stay zeros."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory

from .arrays import MAX_MAGNITUDE, Array, as_finite, as_numbers, is_sparse, is_whole
from .limbs import split_bytes
from .quantize import Quantized, or_one


def as_rows(matrix: Any) -> csr_array:
    """Return a checked CSR copy of a matrix, without repeated or zero entries."""
    count = matrix.shape[0] + matrix.nnz if is_sparse(matrix) else matrix.size
    check_memory(8 * count, f"A matrix of the shape {matrix.shape}", "use a smaller one")
    rows = csr_array(matrix, copy=True)
    data = as_numbers(rows.data, "matrix")
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if data.dtype.kind == "f" and (bad := ~(np.abs(rows.data, dtype=float) <= MAX_MAGNITUDE)).any():
        row = int(np.searchsorted(rows.indptr, bad.argmax(), side="right")) - 1
        raise InputError(
            f"The matrix has {rows.data[bad][0]:g} at index {[row, int(rows.indices[bad][0])]}. "
            f"Make every entry finite, and below {MAX_MAGNITUDE:g}."
        )
    rows.data = as_finite(rows.data, "matrix")
    return rows


class SparseQuantized(Quantized):
    """A sparse matrix as integer CSR `entries`, with the scales that restore its products."""

    # A row meets only a few of the vector's entries, so their largest bounds it better.
    _norms = 1, np.inf

    def _keep_whole(self, matrix: Any) -> int | None:
        low, high = int(matrix.data.min(initial=0)), int(matrix.data.max(initial=0))
        if high - low >= 2**16 or not is_whole(matrix.data):
            return None
        self.entries = matrix.astype(np.int64)
        return high - low

    def _round(self, matrix: Any, top: int) -> None:
        matrix = matrix.astype(np.float64)
        self._column_scale = abs(matrix).max(axis=0).toarray().ravel()
        matrix.data /= self._column_scale[matrix.indices]
        row_peak = abs(matrix).max(axis=1).toarray().ravel()
        self._row_scale = row_peak / top
        matrix.data = matrix.data / np.repeat(or_one(row_peak), np.diff(matrix.indptr)) * top
        self.entries = matrix.rint().astype(np.int64)
        self._rounding = self._row_norms(matrix - self.entries)
        self.entries.eliminate_zeros()

    def _split(self, count: int) -> Any:
        rows = self.entries
        limbs = vstack(
            [
                csr_array((digits.astype(np.int64), rows.indices, rows.indptr), rows.shape)
                for digits in split_bytes(rows.data, count)
            ],
            format="csr",
        )
        limbs.eliminate_zeros()
        return limbs

    def _row_norms(self, rows: Any) -> Array:
        return np.asarray(abs(rows).sum(axis=1), np.float64)
