"""`CodedMatrix`: a matrix on the boards, as users see it."""

import math
import warnings
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np

from dotswarm._coding.code import Code
from dotswarm._common.arguments import check_whole
from dotswarm._common.callers import outside_level
from dotswarm._common.errors import Error, InputError, RoundingWarning
from dotswarm._common.exports import public
from dotswarm._common.memory import check_memory
from dotswarm._core.recovery import waiting_for_boards
from dotswarm._core.session import Session
from dotswarm._numeric.arrays import Array, as_finite, as_matrix, as_vectors, is_sparse, is_whole
from dotswarm._numeric.names import Names, by_name, column_names, row_names
from dotswarm._numeric.quantize import or_one
from dotswarm._numeric.rounding import Rounding

from .job import Arrival
from .loading import Loader
from .operators import Operators
from .options import ProductOptions
from .pilot import measure_speeds
from .product import Product, Result, Timing
from .repair import PlacementRepairer

_RESULT_BYTES = 64  # For each value: its answer, error and bound, and the sums behind them.
_CLOSED = "The matrix is closed. Load it again."
_SOLVER_STEPS = 2**32  # From zero to the peak of a solver's vector, if the matrix is exact.


@public
class CodedMatrix(Operators):
    """A matrix that is coded across a fleet's boards. `Fleet.load` makes one.

    `A @ w` multiplies it by a vector, or by a matrix whose columns are vectors, and `v @ A` uses
    its transpose. `np.dot` and `np.matmul` do the same, and each returns a NumPy array. Closing it,
    leaving its `with` block or dropping it frees the boards' memory.

    Attributes:
        shape: Its rows and columns.
        ndim: Always 2.
        dtype: The type of its entries.
        bits: The bits of a rounded entry, or None if the entries are stored exactly.
        sparse: Whether the boards hold it as sparse rows.
        repair: Whether its rows are placed anew as boards come and go. It may be changed.
    """

    ndim = 2

    def __init__(
        self,
        session: Session,
        repairer: PlacementRepairer,
        repair: bool,
        progress: bool,
        load_transpose: Callable[[], "CodedMatrix"],
        names: tuple[Names, Names],
        has_default_bits: bool,
    ) -> None:
        super().__init__()
        self._session = session  # This keeps the fleet open for as long as the matrix lives.
        self._repairer = repairer
        self._row_names, self._column_names = names
        self._has_default_bits = has_default_bits
        self._has_warned = False  # Of rounding.
        self._closed = False
        self._progress = progress
        self._load_transpose = load_transpose
        self._transpose: CodedMatrix | None = None
        self._origin: Callable[[], CodedMatrix | None] = lambda: None  # Whose transpose it is.
        self._decoding_time = 0.0  # What the last product with a deadline took after its jobs.
        quantized = repairer.placement.quantized
        rows, columns = quantized.shape
        self.repair = repair
        self.shape: tuple[int, int] = rows, columns
        self.dtype = quantized.dtype
        self.bits = quantized.bits
        self.sparse = repairer.placement.layout.is_sparse

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        entries = "exact" if self.bits is None else f"{self.bits}-bit"
        if self.sparse:
            entries = f"sparse {entries}"
        return f"<CodedMatrix {self.shape[0]}x{self.shape[1]}, {entries}, {self.code}>"

    def __matmul__(self, w: Any) -> Array:
        """Return the product with a vector, or with each column of a matrix: `compute(w).y`."""
        return self.compute(w).y

    def __rmatmul__(self, v: Any) -> Array:
        """Return `v @ A`, which loads the transpose on first use."""
        vectors = as_finite(v, "vector").T
        names = row_names(v) if vectors.ndim == 1 else column_names(v)
        return (self.T @ by_name(vectors, names, self._row_names, "the vector", "the matrix")).T

    @property
    def T(self) -> "CodedMatrix":  # noqa: N802
        """The transpose: a second matrix, loaded on first use from a copy that the host keeps."""
        if self._closed:
            raise Error(_CLOSED)
        if (known := self._loaded_transpose()) is not None:
            return known
        with self._turn():
            if (known := self._loaded_transpose()) is None:  # Another thread may have come first.
                known = self._transpose = self._load_transpose()
                known._origin = weakref.ref(self)  # A cycle would keep both on the boards.
            return known

    @property
    def code(self) -> str:
        """The name of the code that the boards hold."""
        return self._repairer.placement.layout.code.name

    @property
    def board_bytes(self) -> dict[int, int]:
        """The bytes of this matrix on each board, by the board's number."""
        assignments = self._repairer.placement.assignments.values()
        return {own.board.number: own.shard.size for own in assignments}

    @property
    def stored_bytes(self) -> int:
        """The bytes of this matrix on all boards together."""
        return sum(self.board_bytes.values())

    @property
    def survives(self) -> int:
        """How many boards may die, whichever they are, before a product needs a repair."""
        return min(band.plan.survives for band in self._repairer.placement.layout.bands)

    @property
    def computation_load(self) -> float:
        """The mean number of coded rows in which a row of the matrix takes part."""
        return float(np.mean([band.plan.load for band in self._repairer.placement.layout.bands]))

    def dot(self, w: Any) -> Array:
        """Return `A @ w`."""
        return self.compute(w).y

    def matvec(self, w: Any) -> Array:
        """Return `A @ w`. With this method, SciPy's iterative solvers accept the matrix.

        A solver gets no closer than the rounding allows. So a matrix that was rounded by default
        gives one `RoundingWarning`, and for an exact one the vector keeps 32 bits.
        """
        vectors = self._as_vectors(w)
        if self._has_default_bits and self.bits is not None:
            self._warn_once(
                f"The matrix was rounded to {self.bits} bits, so a solver's answer is only that "
                "close, whatever its tolerance. Load it with bits=32."
            )
        # A private matrix's boards must not see from the vectors whether it is exact.
        is_private = self._repairer.placement.layout.code.private > 0
        if self._has_default_bits and (self.bits is None or is_private) and not is_whole(vectors):
            peaks = or_one(np.abs(vectors).max(axis=0))
            wide: Array = self @ np.rint(vectors / peaks * _SOLVER_STEPS) / _SOLVER_STEPS * peaks
            return wide
        return self.compute(vectors).y

    def rmatvec(self, v: Any) -> Array:
        """Return `A.T @ v`, which loads the transpose on first use."""
        return self.T.matvec(v)

    matmat, rmatmat = matvec, rmatvec  # SciPy's names for the same with several vectors.

    def compute(
        self,
        w: Any,
        deadline: float | None = None,
        *,
        order: str = "rows",
        decoder: str = "lmmse",
        on_rows: Callable[[Arrival], None] | None = None,
    ) -> Result:
        """Multiply by one vector or several, and say how good each value is.

        Args:
            w: A vector, or a matrix whose columns are vectors. The index of a pandas Series or
                DataFrame is matched by name to the columns of a loaded DataFrame.
            deadline: Seconds after which the call returns with what has come. Values that are not
                exact by then are estimated.
            order: The order of the boards' work: `"rows"`, `"columns"` or `"random"`.
            decoder: How values are estimated at a deadline; docs/deadlines.md lists the choices.
            on_rows: Is called with an `Arrival` for each frame of results.

        Returns:
            The product, with each value's error bound and uncertainty.

        Raises:
            InputError: `w` has the wrong shape or names or is not finite, or an option is unknown.
            BoardError: There is no deadline, too few boards answer, and no repair can mend that.
        """
        options = ProductOptions(deadline, order, decoder, on_rows=on_rows)
        vectors = self._checked(w, options)
        (result,) = self._results(vectors, options, Timing())
        are_integers = "f" not in (self.dtype.kind, vectors.dtype.kind)
        if self._has_default_bits and are_integers and result.bound.any():
            self._warn_once(
                "The product of these integers could pass 63 bits, so the vector was rounded, and "
                "the result is in floats. Split the vector into smaller parts for an exact one."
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
        """Multiply as `compute` does, and yield improving estimates as the work comes in.

        Other threads' work waits until the iterator ends, is closed, or has been left alone for
        half the fleet's timeout. Closing it stops the boards.

        Args:
            w: As for `compute`.
            deadline: As for `compute`.
            steps: The most results to yield, evenly spread over the work.
            order: As for `compute`.
            decoder: As for `compute`.

        Yields:
            Results, of which the last is the one that `compute` would return.
        """
        options = ProductOptions(deadline, order, decoder, steps)
        results = partial(self._results, self._checked(w, options), options, Timing())
        return self._session.interruptible(results)

    def rebalance(self) -> None:
        """Code the matrix anew for the boards that are online, giving more to the faster.

        Raises:
            CapacityError: Those boards cannot hold the matrix. It then stays as it was.
        """
        with self._turn():
            waiting_for_boards(self._session, self._repairer.rebalance)

    def shuffle(self, seed: int | None = None) -> None:
        """Change every parity row, by one multicast that each board adds to its own rows.

        Args:
            seed: The seed for the random rows that are added. By default, each shuffle draws anew.

        Raises:
            InputError: The matrix is sparse, or its code has no parity rows.
            CapacityError: The matrix does not fit in the boards' RAM.
            BoardError: A board lacks the `mixer` role.
        """
        if seed is not None:
            check_whole("seed", seed, 0)
        with self._turn():
            self._repairer.shuffle(seed)

    def close(self) -> None:
        """Free the boards' memory of this matrix, and of its transpose."""
        self._closed = True
        self._repairer.close()
        if self._transpose is not None:
            self._transpose.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._session.turn():
            if self._closed:
                raise Error(_CLOSED)
            self._repairer.is_enabled = self.repair
            try:
                yield
            finally:
                if self._closed:  # It was closed meanwhile, and a repair may have put it back.
                    self.close()

    def _loaded_transpose(self) -> "CodedMatrix | None":
        for known in (self._origin(), self._transpose):
            if known is not None and not known._closed:
                return known
        return None

    def _checked(self, w: Any, options: ProductOptions) -> Array:
        options.check(self._repairer.placement)
        return self._as_vectors(w)

    def _as_vectors(self, w: Any) -> Array:
        vectors = as_finite(w, "vector")
        vectors = by_name(vectors, row_names(w), self._column_names, "the vector", "the matrix")
        vectors = as_vectors(vectors, self.shape[1])
        shape = self.shape[0], *vectors.shape[1:]
        needed = _RESULT_BYTES * math.prod(shape)
        check_memory(needed, f"A product of the shape {shape}", "multiply fewer vectors at a time")
        return vectors

    def _warn_once(self, text: str) -> None:
        """Give a RoundingWarning, unless this matrix or its transpose has given one."""
        loaded = self._origin() or self
        if not loaded._has_warned:
            loaded._has_warned = True
            warnings.warn(RoundingWarning(text), stacklevel=outside_level())

    def _results(
        self, vectors: Array, options: ProductOptions, timing: Timing
    ) -> Generator[Result, None, None]:
        """Yield a product's results. With a `timing` that has been used, go on from there."""
        now, deadline = self._session.backend.now, options.deadline
        if timing.results >= options.steps:
            return

        def attempt() -> Iterator[Result]:
            product = Product(self._session, self._repairer, vectors, options, timing)
            return product.results(self._progress)

        with self._turn():
            if not vectors.size:
                nothing = np.zeros((self.shape[0], 0))
                timing.results = options.steps
                yield Result(nothing.astype(self.dtype), nothing > 0, nothing, nothing, 0.0)
                return
            if deadline is not None and not timing.results:
                # The boards stop early, to leave time for decoding.
                timing.stop_at = now() + deadline - min(self._decoding_time, deadline / 2)
            if not timing.results:
                timing.air_bytes_before = self._session.backend.air_use()[1]
            yield from self._repairer.run(attempt, repair_first=deadline is None)
            if deadline is not None and timing.began_at is not None and options.steps == 1:
                self._decoding_time = now() - timing.ended_at


def load_matrix(
    session: Session,
    X: Any,
    code: str | Code | type[Code],
    bits: int | tuple[int, int] | None = None,
    redundancy: float | None = None,
    quantizer: str = "scaled",
    repair: bool = True,
    progress: bool = True,
    seed: int = 0,
    names: tuple[Names, Names] | None = None,
) -> CodedMatrix:
    """Do the work of `Fleet.load`, for a caller that has the session's turn.

    `names` has those of the rows and of the columns, if `X` is the transpose of a loaded matrix.
    """
    matrix, rounding = as_matrix(X), Rounding(quantizer, bits)
    loader = Loader(session, code, redundancy, progress, seed)
    if loader.code.sums_only:
        raise InputError(
            f"The {loader.code.name} code gives only the sum of its blocks, as a linear model's "
            "gradient needs. For products, choose another, such as replication or diagonal."
        )
    placement = waiting_for_boards(session, partial(loader.load, matrix, rounding))
    repairer = PlacementRepairer(session, loader, placement)
    if loader.code.needs_pilot:
        loader.pilot_speeds = measure_speeds(session, repairer)
        repairer.rebalance()
    is_transpose, names = names is not None, names or (row_names(X), column_names(X))
    # A copy, since the caller may change the matrix before its transpose is used.
    options = code, bits, redundancy, quantizer, repair, progress, seed, (names[1], names[0])
    load_transpose = partial(load_matrix, session, matrix.T.copy(), *options)
    is_default = bits is None and quantizer == "scaled"
    loaded = CodedMatrix(
        session, repairer, bool(repair), progress, load_transpose, names, is_default
    )
    if is_default and loaded.bits is not None and not is_transpose and _holds_integers(matrix):
        loaded._warn_once(
            f"The matrix's whole numbers span over 16 bits, so they were rounded to {loaded.bits} "
            "bits, and products are not exact. Give bits=32 for closer ones."
        )
    return loaded


def _holds_integers(matrix: Any) -> bool:
    """Say whether a matrix's entries are integers, and not just floats too large for a fraction."""
    entries = matrix.tocoo().data if is_sparse(matrix) else matrix
    return entries.dtype.kind != "f" or (is_whole(entries) and float(abs(entries).max()) < 2**53)
