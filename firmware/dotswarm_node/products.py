"""The products role: multiplies spans of a shard's rows by a job's vectors, a frame a step."""

import struct
from array import array

from dotswarm_protocol import messages
from dotswarm_protocol.frames import HEADER_BYTES, is_newer

from .refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .interfaces import Handler
    from .memory import Shard
    from .node import Node


class Products:
    name = "products"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._sums = array("i", range(messages.MAX_BATCH))  # Of each vector's entries.
        self._batch = 0
        self._frame_rows = 0
        self._spans: tuple[int, ...] = ()  # First row, end row, first row, ...
        self._span = 0
        self._row = 0
        self.handlers: dict[int, Handler] = {
            messages.VECTOR: self._vector,
            messages.RUN: self._run,
            messages.STOP: self._stop,
        }
        self.reset()

    def reset(self) -> None:
        self._job = -1
        self._stopped = False
        self._parts = 0  # A bit for each part of the vectors that has come.
        self._shard: Shard | None = None  # None when there is nothing to do.

    def step(self) -> int:
        # This is the inner loop of a job, and must not allocate.
        shard = self._shard
        if shard is None or not shard.ready:
            return 0
        node, row, columns = self._node, self._row, shard.columns
        end = min(row + self._frame_rows, self._spans[self._span + 1])
        width = 2
        if row < shard.narrow_rows:
            width, end = 1, min(end, shard.narrow_rows)

        node.begin(messages.RESULT)
        struct.pack_into(
            messages.FIELDS[messages.RESULT], node.outbox, HEADER_BYTES, self._job, row
        )
        at = messages.RESULT_VALUES_AT
        for vector in range(self._batch):
            node.kernels.multiply(
                node.memory.arena,
                node.memory.vectors,
                node.outbox,
                shard.row_at(row),
                vector * columns,
                at,
                end - row,
                columns,
                width,
                self._sums[vector],
            )
            at += 4 * (end - row)

        self._row = end
        if end == self._spans[self._span + 1]:
            self._span += 2
            if self._span < len(self._spans):
                self._row = self._spans[self._span]
            else:
                self._shard = None
        return node.kernels.seal(node.outbox, at)

    def _enter(self, job: int) -> bool:
        """Make `job` the current one, unless it is over or older; say whether it is."""
        if job == self._node.memory.vectors_for:
            return job == self._job and not self._stopped
        if not is_newer(job, self._node.memory.vectors_for):
            return False
        self.reset()
        self._job = self._node.memory.vectors_for = job
        return True

    def _vector(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        job, part, first = fields
        vectors, count = self._node.memory.vectors, len(tail) // 2
        if part >= messages.MAX_PARTS or first + count > len(vectors):
            raise RefusalError(messages.MALFORMED, 0)
        if self._enter(job) and not self._parts >> part & 1:
            self._node.kernels.widen(vectors, first, tail, count)
            self._parts |= 1 << part
        return False

    def _run(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        job, number, batch, parts, frame_rows = fields
        memory, spans = self._node.memory, messages.unpack_words(tail)
        shard = memory.shards.get(number)
        if shard is None or not shard.ready:
            raise RefusalError(messages.NO_SHARD, 0)
        # Kernels check no bounds, so everything that they index by is checked here.
        if not (
            0 < batch <= messages.MAX_BATCH
            and 0 < parts <= messages.MAX_PARTS
            and batch * shard.columns <= len(memory.vectors)
            and 0 < 4 * batch * frame_rows
            <= messages.tail_room(messages.RESULT, len(self._node.outbox))
            and _are_spans(spans, shard.narrow_rows + shard.wide_rows)
        ):  # fmt: skip
            raise RefusalError(messages.MALFORMED, 0)
        if not self._enter(job):
            return False
        if self._parts != (1 << parts) - 1:
            raise RefusalError(messages.NO_VECTOR, self._parts)
        vectors = memoryview(memory.vectors)
        for vector in range(batch):
            self._sums[vector] = sum(vectors[vector * shard.columns : (vector + 1) * shard.columns])
        self._shard, self._batch, self._frame_rows = shard, batch, frame_rows
        self._spans, self._span, self._row = spans, 0, spans[0]
        return False

    def _stop(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        if self._enter(fields[0]):
            self._stopped, self._shard = True, None
        return False


def _are_spans(words: "tuple[int, ...]", rows: int) -> bool:
    if not words or len(words) % 2:
        return False
    return all(words[i] < words[i + 1] <= rows for i in range(0, len(words), 2))
