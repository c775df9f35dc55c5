"""A matrix on the boards."""

import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np

from dotswarm._common.errors import BoardsLostError, Error, InputError
from dotswarm._common.exports import public
from dotswarm._core.backend import Backend
from dotswarm._numeric.arrays import Array, as_finite, as_vectors, by_name

from .job import Arrival
from .options import ProductOptions
from .product import Product, Result, Timing
from .repair import PlacementRepairer

_MOST_RECOVERIES = 8  # In one product.
_CLOSED = "The matrix is closed. Load it again."


@public
class CodedMatrix:
    """Made by `Fleet.load`. Closing it, or dropping it, frees the boards' memory."""

    # Without this, NumPy would answer `w @ A` by treating A as a scalar.
    __array_ufunc__ = None

    def __init__(
        self,
        call: Callable[[], AbstractContextManager[Backend]],
        repairer: PlacementRepairer,
        repair: bool,
        progress: bool,
        load_transpose: Callable[[], "CodedMatrix"],
        column_names: Any,
    ) -> None:
        self._call = call  # Also keeps the fleet open for as long as the matrix lives.
        self._repairer = repairer
        self._column_names = column_names
        self._closed = False
        self._progress = progress
        self._load_transpose = load_transpose
        self._transpose: CodedMatrix | None = None
        self._origin: Callable[[], CodedMatrix | None] = lambda: None  # Whose transpose it is.
        self._finishing_time = 0.0
        self.repair = repair
        rows, columns = repairer.placement.quantized.shape
        self.shape: tuple[int, int] = rows, columns
        self.dtype = repairer.placement.quantized.dtype
        self.bits = repairer.placement.quantized.bits  # None if the entries are stored exactly.
        self.sparse = repairer.placement.layout.is_sparse

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        entries = "sparse " * self.sparse + ("exact" if self.bits is None else f"{self.bits}-bit")
        return f"<CodedMatrix {self.shape[0]}x{self.shape[1]}, {entries}, {self.code}>"

    def __matmul__(self, w: Any) -> Array:
        return self.compute(w).y

    def __rmatmul__(self, v: Any) -> Array:
        return (self.T @ as_finite(v, "vector").T).T

    @property
    def T(self) -> "CodedMatrix":  # noqa: N802
        """A second matrix, which is loaded on first use with the same options."""
        if self._closed:
            raise Error(_CLOSED)
        for known in (self._origin(), self._transpose):
            if known is not None and not known._closed:
                return known
        self._transpose = self._load_transpose()
        self._transpose._origin = weakref.ref(self)  # A cycle would keep both on the boards.
        return self._transpose

    @property
    def code(self) -> str:
        return self._repairer.placement.layout.bands[0].plan.code.name

    @property
    def board_bytes(self) -> dict[int, int]:
        """By board number."""
        assignments = self._repairer.placement.assignments.values()
        return {assignment.board.number: assignment.shard.size for assignment in assignments}

    @property
    def stored_bytes(self) -> int:
        return sum(self.board_bytes.values())

    @property
    def survives(self) -> int:
        """How many boards may be dead, whichever they are."""
        return min(band.plan.survives for band in self._repairer.placement.layout.bands)

    @property
    def computation_load(self) -> float:
        """In how many coded rows a row of the matrix takes part, on average."""
        return float(np.mean([band.plan.load for band in self._repairer.placement.layout.bands]))

    def matvec(self, w: Any) -> Array:
        return self.compute(w).y

    def rmatvec(self, v: Any) -> Array:
        return self.T.matvec(v)

    matmat, rmatmat = matvec, rmatvec  # SciPy's names.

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
        (result,) = self._results(
            *self._prepare(w, ProductOptions(deadline, order, decoder, 1, on_rows))
        )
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
        return self._results(*self._prepare(w, ProductOptions(deadline, order, decoder, steps)))

    def rebalance(self) -> None:
        """Code the matrix anew for the boards that are online, giving more to the faster."""
        with self._turn():
            self._repairer.rebalance()

    def shuffle(self, seed: int | None = None) -> None:
        """Change every parity row, by one multicast that each board adds to its own."""
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise InputError(f"seed must be a whole number from 0; got {seed!r}.")
        with self._turn():
            self._repairer.shuffle(seed)

    def close(self) -> None:
        self._closed = True
        self._repairer.placement.close()
        self._repairer.shuffler = None
        if self._transpose is not None:
            self._transpose.close()

    @contextmanager
    def _turn(self) -> Iterator[Backend]:
        with self._call() as backend:
            if self._closed:
                raise Error(_CLOSED)
            yield backend

    def _prepare(self, w: Any, options: ProductOptions) -> tuple[Array, ProductOptions]:
        options.check(self._repairer.placement)
        names = getattr(w, "index", None)  # Of a pandas Series.
        return by_name(as_vectors(w, self.shape[1]), names, self._column_names), options

    def _results(self, vectors: Array, options: ProductOptions) -> Generator[Result, None, None]:
        with self._turn() as backend:
            if not vectors.size:
                nothing = np.zeros((self.shape[0], 0))
                yield Result(nothing.astype(self.dtype), nothing > 0, nothing, nothing, 0.0)
                return
            timing = Timing()
            if options.deadline is not None:
                # The boards stop early, to leave time for decoding.
                reserve = min(self._finishing_time, options.deadline / 2)
                timing.stop_at = backend.now() + options.deadline - reserve
            elif self._repairer.placement.is_dropped:  # Ctrl-C came while it was coded anew.
                self._repairer.rebalance()
            elif self.repair:
                self._repairer.repair_if_needed()
            for rescues_left in range(_MOST_RECOVERIES, -1, -1):
                try:
                    yield from Product(backend, self._repairer, vectors, options, timing).results(
                        self._progress
                    )
                    break
                except BoardsLostError as failure:
                    if not (self.repair and rescues_left):
                        raise
                    self._repairer.recover(failure)
            if options.deadline is not None and timing.began_at is not None and options.steps == 1:
                self._finishing_time = backend.now() - timing.ended_at
