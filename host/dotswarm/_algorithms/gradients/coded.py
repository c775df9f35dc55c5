"""Samples on the boards, and the gradient of their loss without waiting for stragglers."""

from typing import Any

import numpy as np

from dotswarm._coding.decoder import Decoder
from dotswarm._coding.diagonal import Diagonal
from dotswarm._common.errors import CapacityError
from dotswarm._common.wording import size
from dotswarm._core.master import Master
from dotswarm._core.roster import Member, check_role
from dotswarm._core.shards import Lease, Shard
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, Ints
from dotswarm._products.feeds import BroadcastFeed, Holding, RowRequest, vector_entries
from dotswarm._products.job import Job, Terms
from dotswarm._products.loading import Free, Loader, window_for
from dotswarm._products.workers import JobError
from dotswarm_protocol import gradients, messages, slices

from .assignment import Assignment
from .samples import Samples

_MOST_RESCUES = 4
_CLUSTER = 16


class CodedGradient:
    def __init__(self, fleet: Fleet, samples: Samples, code: Any, progress: bool) -> None:
        self.elapsed = 0.0  # In gradients, on the fleet's clock.
        self._fleet, self._samples = fleet, samples
        self._leases: list[Lease] = []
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
                except JobError:
                    if not rescues_left:
                        raise
                    self.close()
                    self._place()
        self.elapsed += job.ended_at - job.started_at
        sums = job.decoder.evidence().solve()[0].reshape(len(w), -1).sum(axis=1)
        return self._samples.gradient(sums, self._assignment.drop)

    def close(self) -> None:
        while self._leases:
            self._leases.pop().close()

    def _job(self, model: Ints, shift: int, positive: int) -> Job:
        duties, (samples, table) = self._assignment.duties, self._leases
        holdings = {
            self._members[n]: Holding(n, duty.share, samples.shard, 0, duty.slot_work)
            for n, duty in duties.items()
        }
        sizes = {
            self._members[n]: (len(duty.blocks), len(duty.slots)) for n, duty in duties.items()
        }
        settings = shift, self._assignment.drop, positive
        feed = _Feed(self._master, holdings, model, table.shard, sizes, settings)
        terms = Terms(slices.BY_ROWS, 1, np.inf)
        return Job(self._master, Decoder(self._assignment.plan, 1), feed, terms)

    def _place(self) -> None:
        free = self._loader.survey()
        while True:
            for shards in self._lay_out(free):
                if (lease := self._loader.upload(shards)) is None:
                    break
                self._leases.append(lease)
            else:
                return
            self.close()
            free = self._loader.find_room()

    def _lay_out(self, free: Free) -> tuple[dict[Member, Shard], dict[Member, Shard]]:
        samples, self._members = self._samples, list(free)
        count, features = samples.entries.shape
        for member in free:
            check_role(member, "gradients")
        most = min(
            vector_entries(self._master, self._members),
            *(m.board.vector_entries // 2 for m in free),
        )
        if features > most:
            raise CapacityError(
                f"The samples have {features - 1:,} features, and these boards take {most - 1:,}. "
                "Drop some, or run SciPy's lsqr on a loaded matrix."
            )
        stragglers = min(2, len(free) // 2)
        default = Diagonal(min(len(free), _CLUSTER) - stragglers, stragglers)
        code = default if self._loader.is_auto else self._loader.code
        assignment = self._assignment = Assignment(code, len(free), count, features)
        blocks = [samples.block(number, assignment.blocks) for number in range(assignment.blocks)]
        shards, tables = {}, {}
        for place, duty in assignment.duties.items():
            member, table = self._members[place], samples.curve() + b"".join(duty.slots)
            tables[member] = Shard.of_bytes(table)
            data = b"".join(blocks[number] for number in duty.blocks)
            shards[member] = self._shard(member, data, free[member] - tables[member].size)
        return shards, tables

    def _shard(self, member: Member, data: bytes, ram: int) -> Shard:
        width = self._samples.width
        row_bytes = width * self._samples.entries.shape[1] + 2
        rows = len(data) // row_bytes
        shape = row_bytes // width, rows * (width == 1), rows * (width == 2)
        if messages.shard_bytes(*shape) <= ram:
            return Shard(*shape, data)
        # A board sizes its window's rows at two bytes a column, whatever their width.
        if window_for(ram) < 2 * shape[0]:
            raise CapacityError(
                f"Board {member} needs {size(len(data))} for its samples, and has "
                f"{size(max(0, ram))} free, too little even to stream them from flash. Close "
                "other matrices, drop features, or use boards with more memory (ram)."
            )
        if len(data) > member.free_flash():
            raise CapacityError(
                f"Board {member} needs {size(len(data))} for its samples, and has "
                f"{size(max(0, ram))} free, or {size(member.free_flash())} in flash. Add boards, "
                "or choose a lighter code or bits=8."
            )
        return Shard(*shape, data, window_for(ram))


class _Feed(BroadcastFeed):
    kind = gradients.DESCEND

    def __init__(
        self,
        master: Master,
        holdings: dict[Member, Holding],
        model: Ints,
        table: int,
        sizes: dict[Member, tuple[int, int]],
        settings: tuple[int, int, int],
    ) -> None:
        super().__init__(master, holdings, model[:, None])
        self._table, self._sizes, self._settings = table, sizes, settings

    def _fields(self, member: Member, request: RowRequest) -> tuple[int, ...]:
        # A sum's values are all ready at once, so its frames are full.
        values = messages.tail_room(messages.RESULT, self.frame_bytes) // 4
        shards = self.holdings[member].shard, self._table
        return *shards, len(self._parts), values, *self._sizes[member], *self._settings
