"""A matrix on the boards."""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np

from .backend import Backend
from .errors import Error
from .loading import Placement
from .master.job import Arrival
from .numeric.arrays import Array, as_vectors
from .product import Product, Result, Wishes


class CodedMatrix:
    """Made by `Fleet.load`. Closing it, or dropping it, frees the boards' memory."""

    # Without this, NumPy would answer `w @ A` by treating A as a scalar.
    __array_ufunc__ = None

    def __init__(
        self, call: Callable[[], AbstractContextManager[Backend]], placement: Placement
    ) -> None:
        self._call = call  # Also keeps the fleet open for as long as the matrix lives.
        self._placement = placement
        self._finishing_time = 0.0
        rows, columns = placement.quantized.entries.shape
        self.shape: tuple[int, int] = rows, columns
        self.dtype = placement.quantized.dtype
        self.bits = placement.quantized.bits  # None if the entries are stored exactly.
        self.code = placement.code.name
        self.sparse = placement.layout.is_sparse
        self.board_bytes = dict(placement.board_bytes)  # By board number.
        self.stored_bytes = sum(self.board_bytes.values())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        entries = "sparse " * self.sparse + ("exact" if self.bits is None else f"{self.bits}-bit")
        return f"<CodedMatrix {self.shape[0]}x{self.shape[1]}, {entries}, {self.code}>"

    def __matmul__(self, w: Any) -> Array:
        return self.compute(w).y

    @property
    def survives(self) -> int:
        """How many boards may be dead, whichever they are."""
        return min(band.plan.survives for band in self._placement.layout.bands)

    @property
    def computation_load(self) -> float:
        """In how many coded rows a row of the matrix takes part, on average."""
        return float(np.mean([band.plan.load for band in self._placement.layout.bands]))

    def matvec(self, w: Any) -> Array:
        return self.compute(w).y

    def compute(
        self,
        w: Any,
        deadline: float | None = None,
        *,
        order: str = "rows",
        decoder: str = "lmmse",
        on_rows: Callable[[Arrival], None] | None = None,
    ) -> Result:
        """Multiply by a vector, or by a matrix whose columns are vectors.

        After `deadline` seconds, values that are not yet exact are estimated by `decoder`.
        `order` is that of the boards' work: by rows, by columns, or at random.
        `on_rows` is called with an `Arrival` for each frame of results.
        """
        (result,) = self._results(*self._prepare(w, Wishes(deadline, order, decoder)), on_rows)
        return result

    def refine(
        self,
        w: Any,
        deadline: float | None = None,
        *,
        steps: int = 10,
        order: str = "rows",
        decoder: str = "lmmse",
    ) -> Generator[Result, None, None]:
        """Yield up to `steps` results as the work comes in. The last is that of `compute`.

        The fleet is busy until the iterator ends or is closed, which stops the boards.
        """
        return self._results(*self._prepare(w, Wishes(deadline, order, decoder, steps)), None)

    def close(self) -> None:
        self._placement.lease.close()

    def _prepare(self, w: Any, wishes: Wishes) -> tuple[Array, Wishes]:
        wishes.check(self._placement)
        return as_vectors(w, self.shape[1]), wishes

    def _results(
        self, vectors: Array, wishes: Wishes, on_rows: Callable[[Arrival], None] | None
    ) -> Generator[Result, None, None]:
        with self._call() as backend:
            if not self._placement.lease.close.alive:
                raise Error("The matrix is closed. Load it again.")
            if not vectors.size:
                nothing = np.zeros((self.shape[0], 0))
                yield Result(nothing.astype(self.dtype), nothing > 0, nothing, nothing, 0.0)
                return
            product = Product(backend, self._placement, vectors, wishes)
            yield from product.results(on_rows, self._finishing_time)
            if wishes.deadline is not None:
                self._finishing_time = product.finishing_time
