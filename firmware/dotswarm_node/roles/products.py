"""The products role: multiplies spans of a shard's rows by a job's vectors, a frame a step.

This role owns the current job. The sparse, slices, gradients and faults roles work through it.
"""

import struct
from array import array

from dotswarm_protocol import messages
from dotswarm_protocol.frames import HEADER_BYTES, is_newer

from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ..interfaces import Handler, SlicedSteps
    from ..memory import Shard
    from ..node import Node


class Products:
    """Serves VECTOR, RUN and STOP, and runs the steps of the current job."""

    name = "products"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._sums = array("i", range(messages.MAX_BATCH))  # The sum of each vector.
        # The faults role's hook: says whether so many multiply-accumulates may be done yet.
        self.gate: Callable[[int], bool] | None = None
        self.sliced_steps: SlicedSteps | None = None  # The slices role's hook.
        self.handlers: dict[int, Handler] = {
            messages.VECTOR: self._vector,
            messages.RUN: self._run,
            messages.STOP: self._stop,
        }
        self.reset()

    def reset(self) -> None:
        """Forget the current job."""
        self.job = -1
        self._stopped = False
        self._parts = 0  # A bit for each part of the vectors that has come.
        # The job's shard, and a generator that yields the length of each step's frame.
        self.work: tuple[Shard, Iterator[int]] | None = None

    def step(self) -> int:
        """Advance the job by one step; return the length of the frame written, or 0."""
        if self.work is not None and self.work[0].ready:
            for size in self.work[1]:
                return size
        self.work = None
        return 0

    def enter(self, job: int) -> bool:
        """Make `job` the current one, unless it is over or older; say whether it is."""
        if job == self._node.memory.vectors_for:
            return job == self.job and not self._stopped
        if not is_newer(job, self._node.memory.vectors_for):
            return False
        self.reset()
        self.job = self._node.memory.vectors_for = job
        return True

    def enter_with_vectors(self, job: int, parts: int) -> bool:
        """Enter a job as `enter` does, but refuse if any part of its vectors has not come."""
        if not 0 < parts <= messages.MAX_PARTS:
            raise RefusalError(messages.MALFORMED, 0)
        if not self.enter(job):
            return False
        if self._parts != (1 << parts) - 1:
            raise RefusalError(messages.NO_VECTOR, self._parts)
        return True

    def spans(self, tail: memoryview, rows: int, values: int) -> "tuple[int, ...]":
        """Return a request's spans of rows, as starts and ends in turn; by default, all rows.

        Kernels check no bounds, so this refuses spans beyond `rows`, and more `values` than fit a
        frame.
        """
        words = messages.unpack_words(tail) or (0, rows)
        if not (
            len(words) % 2 == 0
            and all(words[i] < words[i + 1] <= rows for i in range(0, len(words), 2))
            and 0 < 4 * values <= messages.tail_room(messages.RESULT, len(self._node.outbox))
        ):
            raise RefusalError(messages.MALFORMED, 0)
        return words

    def result(self, shard: "Shard", row: int, count: int) -> int:
        """Make a frame of the `count` int32 values that are in the outbox, and return its size."""
        node, fields = self._node, messages.FIELDS[messages.RESULT]
        node.begin(messages.RESULT)
        struct.pack_into(fields, node.outbox, HEADER_BYTES, self.job, row, shard.shuffle_id, 0)
        end = node.kernels.pack(node.outbox, messages.RESULT_VALUES_AT, count)
        return node.kernels.seal(node.outbox, end)

    def _rows(
        self, shard: "Shard", spans: "tuple[int, ...]", batch: int, frame_rows: int, joins: bool
    ) -> "Iterator[int]":
        """Multiply the spans' rows, and yield each RESULT's length, or 0 while the gate is shut.

        With `joins`, a span's narrow and wide rows share one frame.
        """
        # This is the inner loop of a job, and must not allocate.
        node, columns = self._node, shard.columns
        for span in range(0, len(spans), 2):
            first = row = spans[span]
            while row < spans[span + 1]:
                end, width = min(row + frame_rows, spans[span + 1]), 2
                if row < shard.narrow_rows:
                    end, width = min(end, shard.narrow_rows), 1
                while self.gate is not None and not self.gate((end - row) * columns * batch):
                    yield 0
                node.kernels.multiply(
                    node.memory.arena,
                    node.memory.vectors,
                    node.outbox,
                    self._sums,
                    shard.row_at(row, end - row),
                    0,
                    messages.RESULT_VALUES_AT + 4 * (row - first),
                    end - row,
                    columns,
                    width,
                    batch,
                )
                row = end
                # While it waits at the gate, a reply could overwrite the outbox.
                if not joins or self.gate is not None or end == spans[span + 1]:
                    yield self.result(shard, first, (end - first) * batch)
                    first = end

    def _vector(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        job, part, first = fields
        vectors, count = self._node.memory.vectors, len(tail) // 2
        if part >= messages.MAX_PARTS or first + count > len(vectors):
            raise RefusalError(messages.MALFORMED, 0)
        if self.enter(job) and not self._parts >> part & 1:
            self._node.kernels.widen(vectors, first, tail, count)
            self._parts |= 1 << part
        return False

    def _run(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        job, shard, batch, parts, frame_rows, order, wanted_slices = fields
        memory = self._node.memory
        stored = memory.ready_shard(shard)
        rows, joins = stored.narrow_rows + stored.wide_rows, not frame_rows and batch == 1
        frame_rows = rows if joins else frame_rows
        given = 0 if parts else 2 * batch * stored.columns
        spans = self.spans(tail[given:], rows, batch * frame_rows)
        if (
            batch > messages.MAX_BATCH
            or batch * stored.columns > len(memory.vectors)
            or given > len(tail)
        ):
            raise RefusalError(messages.MALFORMED, 0)
        if order and self.sliced_steps is None:
            raise RefusalError(messages.UNSUPPORTED, 0)
        if given:
            self._vector((job, 0, 0), tail[:given])
        if not self.enter_with_vectors(job, parts or 1):
            return False
        vectors, frame_rows = memoryview(memory.vectors), min(frame_rows, stored.most_rows)
        for vector in range(batch):
            first = vector * stored.columns
            self._sums[vector] = sum(vectors[first : first + stored.columns])
        steps = self.sliced_steps and self.sliced_steps(
            stored, spans, batch, frame_rows, order, wanted_slices
        )
        self.work = stored, steps or self._rows(stored, spans, batch, frame_rows, joins)
        return False

    def _stop(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        (job,) = fields
        if self.enter(job):
            self._stopped, self.work = True, None
        return False
