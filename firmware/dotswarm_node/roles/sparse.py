"""The sparse role: products of sparse rows with the entries of the vector that they use."""

import struct

from dotswarm_protocol import messages, sparse

from ..kernels.families import family
from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..interfaces import Handler, SparseKernels
    from ..memory import Shard
    from ..node import Node


class Sparse:
    """Serves ENTRIES and RUN_SPARSE. The products role must be listed before it."""

    name = "sparse"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._products: Any = node.role("products")
        self.kernels: SparseKernels = family(node.kernels, "sparse")
        self._parts = bytearray(sparse.MAX_PARTS // 8)  # A bit for each part that has come.
        self.handlers: dict[int, Handler] = {
            sparse.ENTRIES: self._entries,
            sparse.RUN_SPARSE: self._run,
        }
        self.reset()

    def reset(self) -> None:
        """Forget the current job, so that the ENTRIES with its vector must come again."""
        self._job = -1

    def step(self) -> int:
        """Return 0, as this role has no steps of its own."""
        return 0

    def _enter(self, job: int) -> bool:
        if not self._products.enter(job):
            return False
        if job != self._job:
            self._job, self._parts[:] = job, bytes(len(self._parts))
        return True

    def _open(self, number: int) -> "tuple[Shard, tuple[int, ...]]":
        """Return a shard and its header, if what that describes lies inside it."""
        shard = self._node.memory.ready_shard(number)
        if shard.size >= sparse.HEADER_BYTES:
            header = struct.unpack_from(sparse.HEADER, self._node.memory.arena, shard.at)
            if header[3] in (1, 2) and sparse.offsets(*header)[3] <= shard.size:
                return shard, header
        raise RefusalError(messages.MALFORMED, 0)

    def _entries(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        job, shard, part, first = fields
        if shard not in self._node.memory.shards:
            return False  # The RUN_SPARSE that follows gets the refusal.
        stored, header = self._open(shard)
        if part >= sparse.MAX_PARTS or 2 * first + len(tail) > 2 * header[2]:
            raise RefusalError(messages.MALFORMED, 0)
        if self._enter(job):
            at = stored.at + sparse.offsets(*header)[2] + 2 * first
            piece = self._node.memory.arena[at : at + len(tail)]
            piece[:] = tail
            self._parts[part >> 3] |= 1 << (part & 7)
        return False

    def _run(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        job, shard, parts, frame_rows = fields
        stored, header = self._open(shard)
        spans = self._products.spans(tail, header[0], frame_rows)
        if parts > sparse.MAX_PARTS:
            raise RefusalError(messages.MALFORMED, 0)
        if not self._enter(job):
            return False
        for first in range(parts):
            if not self._has(first):
                nearby = range(min(sparse.REPORTED_PARTS, parts - first))
                have = sum(self._has(first + n) << n for n in nearby)
                raise RefusalError(messages.NO_VECTOR, first << sparse.REPORTED_PARTS | have)
        self._products.work = (
            stored,
            self._rows(stored, header, sparse.offsets(*header), spans, frame_rows),
        )
        return False

    def _has(self, part: int) -> int:
        return self._parts[part >> 3] >> (part & 7) & 1

    def _rows(
        self,
        shard: "Shard",
        header: "tuple[int, ...]",
        offsets: "tuple[int, ...]",
        spans: "tuple[int, ...]",
        frame_rows: int,
    ) -> "Iterator[int]":
        # This is the inner loop of a job, and must not allocate.
        node, products = self._node, self._products
        for span in range(0, len(spans), 2):
            row = spans[span]
            while row < spans[span + 1]:
                rows = min(frame_rows, spans[span + 1] - row)
                while products.gate and not products.gate(self._work(shard, row, rows), True):
                    yield 0
                self.kernels.multiply(
                    node.memory.arena,
                    node.outbox,
                    shard.at + sparse.HEADER_BYTES + 4 * row,
                    shard.at + offsets[0],
                    shard.at + offsets[1],
                    shard.at + offsets[2],
                    messages.RESULT_VALUES_AT,
                    rows,
                    header[1],
                    header[2],
                    header[3],
                )
                yield products.result(shard, row, rows)
                row += rows

    def _work(self, shard: "Shard", row: int, rows: int) -> int:
        """Return the cost of some rows, in multiply-accumulates of the dense viper kernel."""
        arena, at = self._node.memory.arena, shard.at + sparse.HEADER_BYTES + 4 * row
        first, end = (struct.unpack_from("<I", arena, at + 4 * n)[0] for n in (0, rows))
        return sparse.ENTRY_COST * (end - first + rows)
