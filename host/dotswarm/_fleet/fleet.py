"""A fleet of boards, as users see it."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

from dotswarm._coding.code import Code
from dotswarm._common.board import Board
from dotswarm._common.errors import Error
from dotswarm._common.exports import public
from dotswarm._core.backend import Backend, Faults
from dotswarm._core.master import Traffic
from dotswarm._core.rollcall import Discovery, RollCall
from dotswarm._numeric.arrays import as_matrix
from dotswarm._numeric.rounding import Rounding
from dotswarm._pooling.pooler import Pooled, Pooler
from dotswarm._products.loading import Loader
from dotswarm._products.matrix import CodedMatrix
from dotswarm._products.repair import PlacementRepairer
from dotswarm._products.stragglers import straggle


@public
class Fleet:
    """Made by `dotswarm.connect`. Threads may share one; their calls take turns."""

    def __init__(self, backend: Backend, close: Callable[[], None] | None = None) -> None:
        self._backend = backend
        self._lock = threading.RLock()
        self._in_call = False
        self._finalizer = weakref.finalize(self, close or backend.close)
        try:
            backend.run(Discovery(backend.master, backend.expected_boards, backend.location))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = f"{len(self.boards)} boards" if self._finalizer.alive else "closed"
        return f"<Fleet on {self._backend.location}, {state}>"

    @property
    def boards(self) -> list[Board]:
        """Every board seen so far, by number, as it last described itself."""
        return [board.info for board in self._backend.master.roster.boards]

    @property
    def traffic(self) -> Traffic:
        """The frames and bytes that have passed the host since `connect`."""
        return replace(self._backend.master.traffic)

    @property
    def faults(self) -> Faults:
        return self._backend.faults

    def survey(self) -> list[Board]:
        """Ask every board to describe itself now."""
        with self.turn() as backend:
            call = RollCall(backend.master)
            backend.run(call)
            return call.boards

    def load(
        self,
        X: Any,
        code: str | Code | type[Code] = "auto",
        bits: int | tuple[int, int] | None = None,
        redundancy: float | None = None,
        *,
        quantizer: str = "scaled",
        repair: bool = True,
        progress: bool = True,
    ) -> CodedMatrix:
        """Quantize and code a matrix, and put it on the boards that are online.

        `X` is an array, or a SciPy sparse matrix. docs/codes.md lists the codes and their
        parameters. Whole numbers that span at most 16 bits are stored exactly; other data are
        rounded to `bits` bits, 8 by default. `redundancy` is stored rows over the matrix's rows.
        With `repair`, rows are placed anew as boards come and go.
        An upload that lasts over a second shows a bar on a terminal, unless `progress` is false.
        """
        with self._lock:
            A = self.place(X, code, bits, redundancy, quantizer, repair, progress)
            self._backend.loaded()
        return A

    def place(
        self,
        X: Any,
        code: str | Code | type[Code],
        bits: int | tuple[int, int] | None,
        redundancy: float | None,
        quantizer: str = "scaled",
        repair: bool = True,
        progress: bool = True,
    ) -> CodedMatrix:
        """For dotswarm's own algorithms: as `load`, but a URL's staged faults do not begin."""
        matrix, rounding = as_matrix(X), Rounding(quantizer, bits)
        with self.turn() as backend:
            loader = Loader(backend, code, redundancy, progress)
            repairer = PlacementRepairer(backend, loader, loader.load(matrix, rounding))
        options: Any = {"quantizer": quantizer, "repair": repair, "progress": progress}
        # A copy, since the caller may change the matrix before its transpose is used.
        transpose = partial(self.load, matrix.T.copy(), code, bits, redundancy, **options)
        names = getattr(X, "columns", None)
        return CodedMatrix(self.turn, repairer, bool(repair), progress, transpose, names)

    def pool(self, values: Any, mode: str = "auto", confirm: bool = True) -> Pooled:
        """Find each feature's maximum over the boards. `values[n]` goes to board n first.

        `mode` is `gather`, `overhear`, `bitwise`, or `auto` for whichever takes the least air.
        With `confirm`, a roll call makes the maximum certain or names the missing boards.
        """
        with self.turn() as backend:
            return Pooler(backend, mode, confirm).pool(values)

    def straggle(
        self,
        boards: Any = None,
        *,
        speed: Any = 1,
        chance: Any = 1,
        unfinished: Any = 0,
        seed: int = 0,
    ) -> None:
        """Have these boards, or all, straggle in each job with this `chance`, until the next call.

        A straggler works at `speed`, where 0 is silence, and leaves a share of its rows
        `unfinished`. Each takes one number, or one for each board. `straggle([])` ends it.
        """
        with self.turn() as backend:
            straggle(backend, boards, speed, chance, unfinished, seed)

    def close(self) -> None:
        """Free the boards' memory, and end the fleet's connection and processes."""
        self._finalizer()

    @contextmanager
    def turn(self) -> Iterator[Backend]:
        """For dotswarm's own algorithms: the backend, with no other call in between."""
        with self._lock:
            if not self._finalizer.alive:
                raise Error("The fleet is closed. Connect again, and load the matrix again.")
            if self._in_call:
                raise Error(
                    "A callback cannot use its own fleet, nor can a loop over `refine`. "
                    "Let that call end first, or close its iterator."
                )
            self._in_call = True
            try:
                yield self._backend
            finally:
                self._in_call = False
