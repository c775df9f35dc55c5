"""The products role: multiplies spans of a shard's rows by a job's vectors, a RESULT in each step.

This role owns the current job. The sparse, slices, gradients and faults roles work through it.
"""

from array import array
from struct import pack_into

from dotswarm_protocol import messages
from dotswarm_protocol.frames import CHECKSUM_BYTES, HEADER_BYTES, is_newer

from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ..interfaces import Handler, SlicedSteps
    from ..memory import Shard
    from ..node import Node

_RESULT = messages.FIELDS[messages.RESULT][:-1]  # The kernel `pack` writes the last field.
_LONGEST_DEAF_US = 50_000  # An unbroken job that waits longer at the gate lets frames in again.


class Products:
    """Serves VECTOR, RUN and STOP, and runs the steps of the current job."""

    name = "products"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._sums = array("i", range(messages.MAX_BATCH))  # The sum of each vector.
        # The faults role's hook: says whether so many multiply-accumulates may be done yet.
        # Its second argument is True for work that runs as viper, even beside machine code.
        self.gate: Callable[[int, bool], bool] | None = None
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
        # The job's shard, and a generator that yields what `step` returns.
        self.work: tuple[Shard, Iterator[int]] | None = None

    def step(self) -> int:
        """Advance the job by one step; return where the frame written ends, or 0."""
        work, node = self.work, self._node
        if work is not None:
            if work[0].ready:
                for end in work[1]:
                    if not (end or 0 < node.wake_in < _LONGEST_DEAF_US):
                        node.steps_first = False
                    return end
            self.work = None
        node.steps_first = False
        return 0

    def enter(self, job: int) -> bool:
        """Make `job` the current one, unless it is over or older; say whether it is."""
        memory = self._node.memory
        if job == memory.vectors_for:
            return job == self.job and not self._stopped
        if not is_newer(job, memory.vectors_for):
            return False
        self.reset()
        self.job = memory.vectors_for = job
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
        words = messages.unpack_words(tail) if len(tail) >= 4 else (0, rows)
        at = len(words)
        room = len(self._node.outbox) - messages.RESULT_VALUES_AT - CHECKSUM_BYTES
        while at > 1 and words[at - 2] < words[at - 1] <= rows:
            at -= 2
        if at or not 0 < 4 * values <= room:
            raise RefusalError(messages.MALFORMED, 0)
        return words

    def result(self, shard: "Shard", row: int, count: int) -> int:
        """Make a RESULT of the `count` int32 values in the outbox, and return where it ends."""
        self._node.begin(messages.RESULT)
        pack_into(_RESULT, self._node.outbox, HEADER_BYTES, self.job, row, shard.shuffle_id)
        return self._node.kernels.pack(self._node.outbox, messages.RESULT_VALUES_AT, count)

    def _rows(
        self, shard: "Shard", spans: "tuple[int, ...]", batch: int, frame_rows: int, joins: bool
    ) -> "Iterator[int]":
        """Multiply the spans' rows, and yield each RESULT's end, or 0 while `gate` holds it back.

        With `joins`, a span's narrow and wide rows share one frame.
        """
        # This is the inner loop of a job, and must not allocate.
        node, columns = self._node, shard.columns
        for span in range(0, len(spans), 2):
            first = row = spans[span]
            last = spans[span + 1]
            while row < last:
                end, width = row + frame_rows, 2
                if end > last:
                    end = last
                if row < shard.narrow_rows:
                    width = 1
                    if end > shard.narrow_rows:
                        end = shard.narrow_rows
                if width * (end - row) > 2 * shard.most_rows:
                    end = row + 2 * shard.most_rows // width
                work = (end - row) * columns * batch
                while self.gate is not None and not self.gate(work, False):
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
                if not joins or self.gate is not None or end == last:
                    yield self.result(shard, first, (end - first) * batch)
                    first = end

    def _vector(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        job, part, first = fields
        width, part = 1 if part & messages.AS_BYTES else 2, part & messages.PART_MASK
        vectors, count = self._node.memory.vectors, len(tail) // width
        if part >= messages.MAX_PARTS or first + count > len(vectors):
            raise RefusalError(messages.MALFORMED, 0)
        if self.enter(job) and not self._parts >> part & 1:
            self._node.kernels.widen(vectors, first, tail, count, width)
            self._parts |= 1 << part
        return False

    def _run(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        job, shard, batch, parts, frame_rows, order, wanted_slices = fields
        memory, kernels = self._node.memory, self._node.kernels
        stored, is_unbroken = memory.ready_shard(shard), parts & messages.UNBROKEN > 0
        width, parts = 1 if parts & messages.AS_BYTES else 2, parts & messages.PART_MASK
        rows, joins = stored.narrow_rows + stored.wide_rows, not frame_rows and batch == 1
        frame_rows = rows if joins else frame_rows
        entries = batch * stored.columns
        given = 0 if parts else width * entries
        spans = self.spans(tail[given:], rows, batch * frame_rows)
        if batch > messages.MAX_BATCH or entries > len(memory.vectors) or given > len(tail):
            raise RefusalError(messages.MALFORMED, 0)
        if order and self.sliced_steps is None:
            raise RefusalError(messages.UNSUPPORTED, 0)
        if not (self.enter_with_vectors(job, parts) if parts else self.enter(job)):
            return False
        if not parts:  # The tail has the vectors, as their only part.
            if not self._parts & 1:
                kernels.widen(memory.vectors, 0, tail, entries, width)
                self._parts |= 1
            if self._parts != 1:
                raise RefusalError(messages.NO_VECTOR, self._parts)
        kernels.add_up(memory.vectors, self._sums, stored.columns, batch)
        steps = self.sliced_steps and self.sliced_steps(
            stored, spans, batch, frame_rows, order, wanted_slices
        )
        self.work = stored, steps or self._rows(stored, spans, batch, frame_rows, joins)
        self._node.steps_first = is_unbroken
        return False

    def _stop(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        (job,) = fields
        if self.enter(job):
            self._stopped, self.work = True, None
        return False
