"""`Fleet.matmul`: one product of two matrices, of which each board gets only coded parts."""

import itertools
import math
import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dotswarm._coding.checker import Checker
from dotswarm._coding.decoder import Decoder
from dotswarm._coding.matmul import MatmulCode, make_matmul_code
from dotswarm._common.callers import outside_level
from dotswarm._common.errors import (
    BoardsLostError,
    CapacityError,
    Error,
    RoundingWarning,
)
from dotswarm._common.memory import check_memory
from dotswarm._common.progress import progress
from dotswarm._common.wording import size
from dotswarm._core.master import Master
from dotswarm._core.recovery import TOO_FEW_BOARDS, Repairer, waiting_for_boards
from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session
from dotswarm._core.shards import ShardHandle
from dotswarm._core.upload import Shards
from dotswarm._numeric import limbs
from dotswarm._numeric.arrays import Array, Ints, as_finite, as_matrix, as_vectors, check_copies
from dotswarm._numeric.names import by_name, column_names, row_names
from dotswarm._numeric.rounding import Rounding

from .band_assignment import BandAssignment
from .feeds import DenseFeed, RowRequest, vector_entries
from .job import JobOptions
from .layout import ENTRY_LIMIT, SUM_LIMIT
from .layout.matmul import MatmulLayout
from .pipeline.task import Finished, Pipeline
from .uploader import FreeRam, Uploader, largest_shard, window_for

MAX_INNER = SUM_LIMIT // 128  # So that a row of bytes times a vector of ±1 can be decoded.


def matmul(session: Session, X: Any, Y: Any, code: str, bits: int | None, show: bool) -> Array:
    """Do the work of `Fleet.matmul`. The upload and the jobs each take a turn."""
    chosen, rounding, matrix = make_matmul_code(code), Rounding("scaled", bits), as_matrix(X)
    rows, inner = matrix.shape
    if inner > MAX_INNER:
        raise CapacityError(
            f"X has {inner:,} columns, and matmul takes {MAX_INNER:,}. Add up products of parts."
        )
    vectors = as_vectors(
        by_name(as_finite(Y, "matrix Y"), row_names(Y), column_names(X), "Y", "X"), inner
    )
    shape, columns = (rows, *vectors.shape[1:]), math.prod(vectors.shape[1:])
    if not columns:
        return np.zeros(shape, np.result_type(matrix.dtype, vectors.dtype))
    check_memory(48 * rows * columns, f"A product of the shape {shape}", "multiply Y in parts")
    uploader = Uploader(session, show)
    with session.turn():
        free = uploader.claim_boards()
        split = chosen.split(len(free), (rows, inner, columns))
        for board in list(free)[: split.boards]:  # So that a hopeless matrix is never copied.
            _check_room(board, free[board], 2 * rows * inner // (split.m * split.p), chosen)
        check_copies(shape, "A product")
        quantized = rounding.dense(matrix)
        # With a limit of 1, Y is rounded to little more than the bits that are asked for.
        operand = quantized.operand(vectors.reshape(inner, columns), 1)
        product = _CodedProduct(session, uploader, chosen, quantized.entries, operand.integers)
        waiting_for_boards(session, product.upload)
    with closing(product), session.turn():
        integers = product.call(partial(product.multiply, show))
    y, bound, _ = operand.restore(quantized.merge(integers))
    if bits is None and bound.any() and "f" not in (matrix.dtype.kind, vectors.dtype.kind):
        cause = (
            "The product could pass 63 bits" if quantized.bits is None else "X spans over 16 bits"
        )
        text = f"{cause}, so the integers were rounded. Give bits=32 for a closer result."
        warnings.warn(RoundingWarning(text), stacklevel=outside_level())
    return y.reshape(shape)


class _CodedProduct(Repairer):
    """The exact product of two integer matrices, of which the left has at most 16 bits.

    Decoding finds values within ±2^30. So before they are coded, the left is split into bytes, and
    the right into digits, if they are too wide for that.
    """

    def __init__(
        self, session: Session, uploader: Uploader, code: MatmulCode, left: Array, right: Ints
    ) -> None:
        self._session, self._uploader, self._code = session, uploader, code
        self._handles: list[ShardHandle] = []
        self._has_limbs = bool(left.min() < -128 or left.max() > 127)
        self._left = limbs.split_matrix(left) if self._has_limbs else left
        reach = int(np.abs(self._left).sum(axis=1).max())
        self._limit, self._columns = min(ENTRY_LIMIT, SUM_LIMIT // max(1, reach)), right.shape[1]
        self._right = limbs.split_vectors(right, self._limit)

    def upload(self) -> None:
        """Code the left matrix for the boards that answer, in place of any earlier upload."""
        self.close()
        self._handles = self._uploader.upload(self._uploader.claim_boards(), self._lay_out)

    def recovery_seconds(self) -> float:
        boards = len(self._boards)
        return self._session.master.link.upload_time(boards * self._shard_bytes, boards)

    def recover(self, failure: BoardsLostError) -> bool:
        try:
            free, shard = self._uploader.claim_boards(), self._handles[0].shard
            if all(board in free and shard in board.held for board in self._boards):
                return False
            self.upload()
        except TOO_FEW_BOARDS:
            return False
        return True

    def close(self) -> None:
        """Free the shards on the boards."""
        while self._handles:
            self._handles.pop().close()

    def _lay_out(self, free: FreeRam) -> list[Shards]:
        """Code the left matrix for these boards, and return the shards to upload."""
        split = self._code.split(len(free), (*self._left.shape, self._right.shape[1]))
        self._boards = boards = list(free)[: split.boards]
        peak, entries = int(np.abs(self._right).max()), vector_entries(self._session.master, boards)
        needed = 32 * self._left.size * split.boards / (split.m * split.p)
        check_memory(needed, f"Coding X for {split.boards} boards", "multiply it in blocks of rows")
        layout = MatmulLayout(split, self._left, peak, entries, entries)
        ram, needed = min(free[board] for board in boards), layout.shard(0).size
        for board in boards:
            _check_room(board, free[board], needed, self._code)
        if needed > ram and 2 * layout.width > window_for(ram):  # A row must fit the window.
            layout = MatmulLayout(split, self._left, peak, entries, window_for(ram) // 2)
        self._layout, self._shard_bytes, shards = layout, needed, {}
        for slot, board in enumerate(boards):
            shard = layout.shard(slot)
            _check_room(board, free[board], shard.size, self._code)
            window = window_for(free[board]) if shard.size > free[board] else 0
            shards[board] = replace(shard, window=window)
        self._streamed = {board for board, shard in shards.items() if shard.window}
        return [shards]

    def multiply(self, show: bool) -> Ints:
        """Run every job on the uploaded shards, and return the product."""
        if not self._handles:  # A recovery failed, and then a board came back.
            self.upload()
        layout, right, shard = self._layout, self._right, self._handles[0].shard
        checkers = [Checker(self._left[:, layout.inner(n)]) for n in range(layout.band_count)]
        firsts = range(0, right.shape[1], layout.job_columns)
        jobs = dict(enumerate(itertools.product(firsts, range(layout.band_count))))
        product = np.zeros((len(self._left), right.shape[1]), np.int64)

        def prepare(index: int) -> tuple[Decoder, DenseFeed]:
            feed = self._feed(shard, *jobs[index])
            return Decoder(layout.plan, feed.batch), feed

        def finish(job: Finished) -> None:
            (first, band), evidence = jobs[job.index], job.decoder.evidence()
            part = self._part(first, band)
            values = layout.decode(evidence)[: len(product), : part.shape[1]]
            if checkers[band].passes(values, part):
                product[:, first : first + part.shape[1]] += values
                del jobs[job.index]
                advance(1)
            elif slots := layout.wrong_slots(evidence, band, layout.vectors(part)):
                self._session.distrust(self._boards[slot] for slot in slots)
            else:
                raise Error("Right results were decoded wrongly. Please report this.")

        with progress("Multiplying", len(jobs), show) as advance:
            while jobs:  # Those that a board got wrong are run again, without it.
                work, options = [(self._boards, list(jobs))], JobOptions(patience=self.patience)
                try:
                    self._session.run(
                        Pipeline(self._session.master, work, prepare, options), finish
                    )
                except BoardsLostError as error:
                    raise self._too_few(error) from None
        if self._has_limbs:
            product = limbs.join_matrix(product) + limbs.OFFSET * right.sum(axis=0)
        return limbs.join_vectors(product, self._columns, self._limit)

    def _part(self, first: int, band: int) -> Ints:
        """Return a job's part of the right matrix: a band's rows, from the column `first`."""
        return self._right[self._layout.inner(band), first : first + self._layout.job_columns]

    def _feed(self, shard: int, first: int, band: int) -> DenseFeed:
        assignments = [
            BandAssignment(
                board,
                slot,
                self._layout.share(slot, band),
                shard,
                is_streamed=board in self._streamed,
            )
            for slot, board in enumerate(self._boards)
        ]
        vectors = self._layout.vectors(self._part(first, band))
        return _OwnVectorsFeed(self._session.master, assignments, vectors)

    def _too_few(self, error: BoardsLostError) -> BoardsLostError:
        """Return a job's error with the code's threshold."""
        split = self._layout.split
        return BoardsLostError(
            f"{str(error).partition('. ')[0]}. The {self._code.name} code needs "
            f"{split.threshold} of its {split.boards} boards. Check their power and link."
        )


class _OwnVectorsFeed(DenseFeed):
    """A pipeline's feed of dense rows, where each board has vectors of its own."""

    def __init__(self, master: Master, assignments: list[BandAssignment], vectors: Ints) -> None:
        super().__init__(master, assignments, vectors[0])
        self._feeds = {own: DenseFeed(master, [own], vectors[own.slot]) for own in assignments}

    def copy_time(self) -> float:
        return max(feed.copy_time() for feed in self._feeds.values())

    def send(self, job: int, assignment: BandAssignment, detail: int | None) -> None:
        self._feeds[assignment].send(job, assignment, detail or 0)  # None would await a broadcast.

    def ask(
        self, job: int, assignment: BandAssignment, request: RowRequest, has_vectors: bool
    ) -> None:
        self._feeds[assignment].ask(job, assignment, request, True)


def _check_room(board: BoardState, ram: int, needed: int, code: MatmulCode) -> None:
    """Raise CapacityError unless a board can hold `needed` bytes, in RAM or from flash."""
    room = largest_shard(board, ram)
    if needed > room:
        raise CapacityError(
            f"The {code.name} code puts {size(needed)} of X or more on each board, and board "
            f"{board} has room for {size(room)}. Add boards, give the code more blocks of X, or "
            "multiply X in blocks of rows."
        )
