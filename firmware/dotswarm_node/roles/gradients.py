"""The gradients role: computes weighted sums of the gradients of its blocks of samples.

The job's vector is the model. One sum at a time is accumulated in the vectors, just after the
model, and a repeated request resumes it.
"""

import struct

from dotswarm_protocol import gradients, messages

from ..kernels.families import family
from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..interfaces import Handler
    from ..memory import Shard
    from ..node import Node

_STEP_ENTRIES = 4096


class Gradients:
    """Serves DESCEND. The products role, which runs its steps, must be listed before it."""

    name = "gradients"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._products: Any = node.role("products")
        self.kernels = family(node.kernels, "gradients")
        self.handlers: dict[int, Handler] = {gradients.DESCEND: self._descend}
        self.reset()

    def reset(self) -> None:
        """Forget the sum in progress."""
        self._sum_of = -1, -1  # The job, and the offset of the header, of the sum in progress.
        self._row = 0  # The next row to add to that sum.

    def step(self) -> int:
        """Return 0, as this role has no steps of its own."""
        return 0

    def _descend(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        job, shard, table, parts, frame_values, blocks, sums, shift, drop, positive = fields
        memory = self._node.memory
        samples, weights = memory.ready_shard(shard), memory.ready_shard(table)
        spans = self._products.spans(tail, sums * samples.columns, frame_values)
        if not (
            blocks
            and (samples.narrow_rows + samples.wide_rows) % blocks == 0
            and not (samples.narrow_rows and samples.wide_rows)
            and 0 < 2 * _features(samples) <= len(memory.vectors)
            and _header_at(sums, blocks) <= weights.size
            and shift <= 15
            and drop <= 30
        ):
            raise RefusalError(messages.MALFORMED, 0)
        if self._products.enter_with_vectors(job, parts):
            arithmetic = shift, drop, positive
            steps = self._work(samples, weights, spans, frame_values, blocks, sums, arithmetic)
            self._products.work = samples, steps
        return False

    def _work(
        self,
        shard: "Shard",
        table: "Shard",
        spans: "tuple[int, ...]",
        frame_values: int,
        blocks: int,
        sums: int,
        arithmetic: "tuple[int, int, int]",
    ) -> "Iterator[int]":
        """Compute each sum that the spans touch, and yield the RESULTs with its values."""
        node, arena, start = self._node, self._node.memory.arena, 0
        for sum_index in range(sums):
            at = _header_at(sum_index, blocks)
            if not table.ready:
                return
            first, count = struct.unpack_from(gradients.SUM_HEADER, arena, table.at + at)
            if first + count > _features(shard):
                return
            sums_at = _features(shard) + first - start
            for span in range(0, len(spans), 2):
                low, high = max(spans[span], start), min(spans[span + 1], start + count)
                if low < high:
                    yield from self._add_up(shard, table, at, first, count, blocks, arithmetic)
                for index in range(low, high, frame_values):
                    if not table.ready:
                        return
                    out_at, end = messages.RESULT_VALUES_AT, min(index + frame_values, high)
                    for i in range(index, end):
                        struct.pack_into(
                            "<i", node.outbox, out_at, node.memory.vectors[sums_at + i]
                        )
                        out_at += 4
                    yield self._products.result(shard, index, end - index)
            start += count

    def _add_up(
        self,
        shard: "Shard",
        table: "Shard",
        header_at: int,
        first: int,
        count: int,
        blocks: int,
        arithmetic: "tuple[int, int, int]",
    ) -> "Iterator[int]":
        """Accumulate one sum in the vectors, a few rows a step, from wherever it had got to."""
        shift, drop, positive = arithmetic
        memory, features = self._node.memory, _features(shard)
        rows = shard.narrow_rows + shard.wide_rows
        block_rows = rows // blocks
        if self._sum_of != (self._products.job, header_at):
            self._sum_of, self._row = (self._products.job, header_at), 0
            for i in range(features, 2 * features):
                memory.vectors[i] = 0
        while self._row < rows and table.ready:
            block, done = divmod(self._row, block_rows)
            at = table.at + header_at + gradients.SUM_HEADER_BYTES + 2 * block
            taken = block_rows - done
            (weight,) = struct.unpack_from("<h", memory.arena, at)
            if not weight:
                self._row += taken
                continue
            taken = min(taken, shard.most_rows, _STEP_ENTRIES // features)
            gate = self._products.gate
            if gate is None or gate(gradients.ENTRY_COST * taken * (features + count), True):
                self.kernels.accumulate(
                    memory.arena,
                    memory.vectors,
                    shard.row_at(self._row, taken),
                    taken,
                    features,
                    1 if shard.narrow_rows else 2,
                    table.at,
                    first,
                    count,
                    weight,
                    shift,
                    drop,
                    positive,
                )
                self._row += taken
                self._node.wake_in = 1
            yield 0


def _header_at(sum_index: int, blocks: int) -> int:
    """Return where in the table a sum's header starts."""
    return gradients.CURVE_BYTES + sum_index * (gradients.SUM_HEADER_BYTES + 2 * blocks)


def _features(shard: "Shard") -> int:
    """Return the count of a sample's entries, without its 16-bit target."""
    return shard.columns - (2 if shard.narrow_rows else 1)
