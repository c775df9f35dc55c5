"""A matrix on the boards, and its products."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dotswarm_protocol import messages

from .backend import Backend, ignore
from .coding.code import Ints, Mask
from .errors import Error
from .loading import Placement
from .master.job import Arrival, Job, vector_entries
from .numeric import limbs
from .numeric.arrays import Array, Floats, as_vectors


@dataclass(frozen=True, eq=False)
class Result:
    """A product. `exact`, `stderr` and `bound` have the shape of `y`."""

    y: Array
    exact: Mask  # The value is what it would be had every board answered.
    stderr: Floats  # The uncertainty from missing work; zero where exact.
    bound: Floats  # The most that quantization can have moved the value.
    elapsed: float  # Seconds on the fleet's clock, which in the emulator is virtual.


class CodedMatrix:
    """Made by `Fleet.load`. Closing it, or dropping it, frees the boards' memory."""

    # Without this, NumPy would answer `w @ A` by treating A as a scalar.
    __array_ufunc__ = None

    def __init__(
        self, call: Callable[[], AbstractContextManager[Backend]], placement: Placement
    ) -> None:
        self._call = call  # Also keeps the fleet open for as long as the matrix lives.
        self._placement = placement
        rows, columns = placement.quantized.entries.shape
        self.shape = rows, columns
        self.dtype = placement.quantized.dtype
        self.bits = placement.quantized.bits  # None if the entries are stored exactly.
        self.code = placement.code.name
        self.stored_bytes = placement.stored_bytes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        entries = "exact" if self.bits is None else f"{self.bits}-bit"
        return f"<CodedMatrix {self.shape[0]}x{self.shape[1]}, {entries}, {self.code}>"

    def __matmul__(self, w: Any) -> Array:
        return self.compute(w).y

    def matvec(self, w: Any) -> Array:
        return self.compute(w).y

    def compute(self, w: Any, *, on_rows: Callable[[Arrival], None] | None = None) -> Result:
        """Multiply by a vector, or by a matrix whose columns are vectors.

        `on_rows` is called with an `Arrival` for each frame of results.
        """
        vectors = as_vectors(w, self.shape[1])
        shape = (self.shape[0], *vectors.shape[1:])
        with self._call() as backend:
            if not self._placement.lease.close.alive:
                raise Error("The matrix is closed. Load it again.")
            if vectors.size:
                y, bound, elapsed = self._compute(backend, vectors, on_rows)
            else:
                y, bound, elapsed = np.zeros(shape, self.dtype), np.zeros(shape), 0.0
        exact = np.ones(shape, bool)
        return Result(y.reshape(shape), exact, np.zeros(shape), bound.reshape(shape), elapsed)

    def close(self) -> None:
        self._placement.lease.close()

    def _compute(
        self, backend: Backend, vectors: Array, on_rows: Callable[[Arrival], None] | None
    ) -> tuple[Array, Floats, float]:
        layout = self._placement.layout
        vectors = vectors.reshape(len(vectors), -1)
        operand = self._placement.quantized.operand(vectors, layout.limb_limit)
        digits = limbs.split_vectors(operand.integers, layout.limb_limit)
        products, elapsed = self._run_jobs(backend, digits, on_rows)
        if layout.has_limbs:
            products = limbs.join_matrix(products, digits)
        products = limbs.join_vectors(products, vectors.shape[1], layout.limb_limit)
        return *operand.restore(products), elapsed

    def _run_jobs(
        self, backend: Backend, digits: Ints, on_rows: Callable[[Arrival], None] | None
    ) -> tuple[Ints, float]:
        """Run a job for each band and each batch of vectors, and add the bands up."""
        placement, master = self._placement, backend.master
        bands, width = placement.layout.bands, placement.layout.width
        digits = np.pad(digits, ((0, len(bands) * width - len(digits)), (0, 0)))
        most = min(messages.MAX_BATCH, vector_entries(master, placement.members) // width)
        products = np.zeros((bands[0].plan.source_rows, digits.shape[1]), np.int64)
        jobs_began: list[float] = []

        def report(arrival: Arrival) -> None:
            if on_rows is not None:
                earlier = job.started_at - (jobs_began or [job.started_at])[0]
                on_rows(replace(arrival, time=earlier + arrival.time))

        for band, part in zip(bands, np.split(digits, len(bands)), strict=True):
            for first in range(0, digits.shape[1], most):
                batch = slice(first, first + most)
                job = Job(master, placement.lease.shard, band, placement.members, part[:, batch])
                backend.run(job, report if on_rows else ignore)
                jobs_began.append(job.started_at)
                products[:, batch] += job.decoder.solve()
        return products, job.ended_at - jobs_began[0]
