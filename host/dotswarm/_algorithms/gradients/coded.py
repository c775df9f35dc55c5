"""Samples on the boards, and the gradient of their loss without waiting for stragglers."""

from typing import Any

import numpy as np

from dotswarm._coding.decoder import Decoder
from dotswarm._coding.diagonal import Diagonal
from dotswarm._common.errors import BoardsLostError, CapacityError
from dotswarm._common.wording import size
from dotswarm._core.master import Master
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.shards import Shard, ShardHandle
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, Ints
from dotswarm._products.feeds import BandAssignment, BroadcastFeed, RowRequest, vector_entries
from dotswarm._products.job import Job, JobOptions
from dotswarm._products.loading import Free, Loader, window_for
from dotswarm_protocol import gradients, messages, slices

from .assignment import GradientPlan
from .samples import FixedPointSamples

_MOST_RESCUES = 4
_CLUSTER = 16


class CodedGradient:
    def __init__(self, fleet: Fleet, samples: FixedPointSamples, code: Any, progress: bool) -> None:
        self.elapsed = 0.0  # In gradients, on the fleet's clock.
        self._fleet, self._samples = fleet, samples
        self._handles: list[ShardHandle] = []
        with fleet.turn() as backend:
            self._master = backend.master
            self._loader = Loader(backend, code, None, progress)
            self._place()
            backend.loaded()

    def __call__(self, w: Floats, positive: int) -> Floats:
        """`positive` is the class that counts as 1."""
        model, shift = self._samples.model(w)
        with self._fleet.turn() as backend:
            for rescues_left in range(_MOST_RESCUES, -1, -1):
                job = self._job(model, shift, positive if self._samples.classes else -1)
                try:
                    backend.run(job)
                    break
                except BoardsLostError:
                    if not rescues_left:
                        raise
                    self.close()
                    self._place()
        self.elapsed += job.ended_at - job.started_at
        sums = job.decoder.evidence().solve()[0].reshape(len(w), -1).sum(axis=1)
        return self._samples.gradient(sums, self._gradient_plan.drop)

    def close(self) -> None:
        while self._handles:
            self._handles.pop().close()

    def _job(self, model: Ints, shift: int, positive: int) -> Job:
        shares, (samples, table) = self._gradient_plan.shares, self._handles
        assignments = {
            self._boards[n]: BandAssignment(n, share.share, samples.shard, 0, share.longest_sum)
            for n, share in shares.items()
        }
        sizes = {
            self._boards[n]: (len(share.blocks), len(share.sum_specs))
            for n, share in shares.items()
        }
        settings = shift, self._gradient_plan.drop, positive
        feed = _Feed(self._master, assignments, model, table.shard, sizes, settings)
        options = JobOptions(slices.BY_ROWS, 1, np.inf)
        return Job(self._master, Decoder(self._gradient_plan.plan, 1), feed, options)

    def _place(self) -> None:
        free = self._loader.survey()
        while True:
            for shards in self._lay_out(free):
                if (handle := self._loader.upload(shards)) is None:
                    break
                self._handles.append(handle)
            else:
                return
            self.close()
            free = self._loader.find_room()

    def _lay_out(self, free: Free) -> tuple[dict[BoardState, Shard], dict[BoardState, Shard]]:
        samples, self._boards = self._samples, list(free)
        count, features = samples.entries.shape
        for board in free:
            check_role(board, "gradients")
        most = min(
            vector_entries(self._master, self._boards),
            *(b.info.vector_entries // 2 for b in free),
        )
        if features > most:
            raise CapacityError(
                f"The samples have {features - 1:,} features, and these boards take {most - 1:,}. "
                "Drop some, or run SciPy's lsqr on a loaded matrix."
            )
        stragglers = min(2, len(free) // 2)
        default = Diagonal(min(len(free), _CLUSTER) - stragglers, stragglers)
        code = default if self._loader.is_auto else self._loader.code
        plan = self._gradient_plan = GradientPlan(code, len(free), count, features)
        blocks = [samples.block(number, plan.blocks) for number in range(plan.blocks)]
        shards, tables = {}, {}
        for slot, share in plan.shares.items():
            board, table = self._boards[slot], samples.curve() + b"".join(share.sum_specs)
            tables[board] = Shard.of_bytes(table)
            data = b"".join(blocks[number] for number in share.blocks)
            shards[board] = self._shard(board, data, free[board] - tables[board].size)
        return shards, tables

    def _shard(self, board: BoardState, data: bytes, ram: int) -> Shard:
        width = self._samples.width
        row_bytes = width * self._samples.entries.shape[1] + 2
        rows = len(data) // row_bytes
        shape = row_bytes // width, rows * (width == 1), rows * (width == 2)
        if messages.shard_bytes(*shape) <= ram:
            return Shard(*shape, data)
        # A board sizes its window's rows at two bytes a column, whatever their width.
        if window_for(ram) < 2 * shape[0]:
            raise CapacityError(
                f"Board {board} needs {size(len(data))} for its samples, and has "
                f"{size(max(0, ram))} free, too little even to stream them from flash. Close "
                "other matrices, drop features, or use boards with more memory (ram)."
            )
        if len(data) > board.free_flash():
            raise CapacityError(
                f"Board {board} needs {size(len(data))} for its samples, and has "
                f"{size(max(0, ram))} free, or {size(board.free_flash())} in flash. Add boards, "
                "or choose a lighter code or bits=8."
            )
        return Shard(*shape, data, window_for(ram))


class _Feed(BroadcastFeed):
    kind = gradients.DESCEND

    def __init__(
        self,
        master: Master,
        assignments: dict[BoardState, BandAssignment],
        model: Ints,
        table: int,
        sizes: dict[BoardState, tuple[int, int]],
        settings: tuple[int, int, int],
    ) -> None:
        super().__init__(master, assignments, model[:, None])
        self._table, self._sizes, self._settings = table, sizes, settings

    def _fields(self, board: BoardState, request: RowRequest) -> tuple[int, ...]:
        # A sum's values are all ready at once, so its frames are full.
        values = messages.tail_room(messages.RESULT, self.frame_bytes) // 4
        shards = self.assignments[board].shard, self._table
        return *shards, len(self._parts), values, *self._sizes[board], *self._settings
