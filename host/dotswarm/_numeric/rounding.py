"""Checks the `quantizer` and `bits` options, and quantizes a matrix by them."""

from dataclasses import dataclass
from typing import Any

from dotswarm._common.errors import InputError

from .arrays import as_finite
from .private import PrivateQuantized
from .quantize import MAX_BITS, WHOLE_BITS, Quantized, check_bits
from .uniform import UniformQuantized


@dataclass(frozen=True)
class Rounding:
    """A checked choice of quantizer and bits."""

    quantizer: str
    bits: Any  # For the uniform quantizer, also a pair: the matrix's, and the vector's.
    is_private: bool = False  # If so, no board may learn of the matrix from how it is rounded.

    def __post_init__(self) -> None:
        if not isinstance(self.quantizer, str) or self.quantizer not in ("scaled", "uniform"):
            raise InputError(f"The quantizer is 'scaled' or 'uniform'; got {self.quantizer!r}.")
        for bits in self._pair():
            check_bits(bits, MAX_BITS if self.quantizer == "scaled" else WHOLE_BITS)

    @property
    def keeps_zeros(self) -> bool:
        """Whether the quantizer can keep a sparse matrix sparse."""
        return self.quantizer == "scaled" and not self.is_private

    def dense(self, matrix: Any) -> Quantized:
        """Quantize a matrix into dense entries."""
        matrix = as_finite(matrix, "matrix")
        if self.quantizer == "uniform":
            return UniformQuantized(matrix, *self._pair())
        return (PrivateQuantized if self.is_private else Quantized)(matrix, self.bits)

    def sparse(self, matrix: Any) -> Quantized:
        """Quantize a matrix into sparse entries."""
        from .sparse import SparseQuantized, as_rows  # SciPy is slow to import.

        return SparseQuantized(as_rows(matrix), self.bits)

    def _pair(self) -> tuple[Any, Any]:
        is_pair = (
            self.quantizer == "uniform" and isinstance(self.bits, tuple) and len(self.bits) == 2
        )
        return tuple(self.bits) if is_pair else (self.bits, None)
