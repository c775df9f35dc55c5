"""The slices role: does a job a slice of columns at a time, and reports each partial sum."""

import struct
from array import array

from dotswarm_protocol import frames, messages, slices

from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..interfaces import Handler
    from ..memory import Shard
    from ..node import Node

_VALUES_AT = frames.HEADER_BYTES + struct.calcsize(messages.FIELDS[slices.PARTIAL])


class Slices:
    """Gives the products role the steps of a RUN that sends PARTIAL sums instead of RESULTs."""

    name = "slices"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._products: Any = node.role("products")
        self._products.sliced_steps = self._start
        self._one_sum = array("i", [0])
        # The faults role's hook. If the board leaves rows unfinished in this job, it returns a
        # function from a row and its count of slices to a bit for each slice that is finished.
        self.slice_filter: Callable[[], Callable[[int, int], int] | None] | None = None
        self.handlers: dict[int, Handler] = {}

    def reset(self) -> None:
        """Do nothing, as this role keeps nothing for a run."""
        pass

    def step(self) -> int:
        """Return 0, as this role has no steps of its own."""
        return 0

    def _start(
        self,
        shard: "Shard",
        spans: "tuple[int, ...]",
        batch: int,
        frame_rows: int,
        order: int,
        wanted: int,
    ) -> "Iterator[int] | None":
        """Return the steps of a RUN, or None if it is for whole rows in order."""
        finished = self.slice_filter() if self.slice_filter else None
        if order == slices.BY_ROWS and finished is None:
            return None
        count = slices.slice_count(shard.columns)
        masks = [1 << number for number in range(count) if wanted >> number & 1]
        room = messages.tail_room(slices.PARTIAL, len(self._node.outbox)) // (4 * batch)
        if order > slices.AT_RANDOM or not room or (order and not masks):
            raise RefusalError(messages.MALFORMED, 0)
        if order == slices.BY_ROWS:
            masks = [(1 << count) - 1]
        frame_rows = 1 if finished else min(frame_rows, room)
        return self._steps(shard, spans, batch, frame_rows, order, masks, finished)

    def _steps(
        self,
        shard: "Shard",
        spans: "tuple[int, ...]",
        batch: int,
        frame_rows: int,
        order: int,
        masks: "list[int]",
        finished: "Callable[[int, int], int] | None",
    ) -> "Iterator[int]":
        """Work through the spans' slices in `order`, and yield the end of each PARTIAL, or 0."""
        node, count = self._node, slices.slice_count(shard.columns)
        starts = [slices.slice_start(shard.columns, count, n) for n in range(count + 1)]
        vectors = memoryview(node.memory.vectors)
        sums = [
            sum(vectors[at + starts[n] : at + starts[n + 1]])
            for at in range(0, batch * shard.columns, shard.columns)
            for n in range(count)
        ]
        pieces = [(spans[i + 1] - spans[i] - 1) // frame_rows + 1 for i in range(0, len(spans), 2)]
        total = sum(pieces) * len(masks)
        seed = node.address + self._products.job
        for turn in range(total):
            index = _shuffled(turn, total, seed) if order == slices.AT_RANDOM else turn
            number, piece = divmod(index, sum(pieces))
            span = 0
            while piece >= pieces[span]:
                piece, span = piece - pieces[span], span + 1
            row = spans[2 * span] + piece * frame_rows
            rows = min(frame_rows, spans[2 * span + 1] - row)
            mask = masks[number] & finished(row, count) if finished else masks[number]
            chosen = [n for n in range(count) if mask >> n & 1]
            work = rows * batch * sum(starts[n + 1] - starts[n] for n in chosen)
            while self._products.gate is not None and not self._products.gate(work, False):
                yield 0
            node.begin(slices.PARTIAL)
            fields = self._products.job, row, shard.shuffle_id, mask, turn == total - 1
            messages.pack(node.outbox, slices.PARTIAL, fields)
            at = _VALUES_AT
            for vector in range(batch):
                for one in range(row, row + rows):
                    self._sum(shard, one, vector, chosen, starts, sums[vector * count :], at)
                    at += 4
            yield at

    def _sum(
        self,
        shard: "Shard",
        row: int,
        vector: int,
        chosen: "list[int]",
        starts: "list[int]",
        sums: "list[int]",
        at: int,
    ) -> None:
        """Write one row's sum over the chosen slices into the outbox, at `at`."""
        node, width, total = self._node, 1 if row < shard.narrow_rows else 2, 0
        for n in chosen:
            self._one_sum[0] = sums[n]
            node.kernels.multiply(
                node.memory.arena,
                node.memory.vectors,
                node.outbox,
                self._one_sum,
                shard.row_at(row, 1) + width * starts[n],
                vector * shard.columns + starts[n],
                at,
                1,
                starts[n + 1] - starts[n],
                width,
                1,
            )
            total += struct.unpack_from("<i", node.outbox, at)[0]
        struct.pack_into("<i", node.outbox, at, (total + 2**31 & 2**32 - 1) - 2**31)


def _shuffled(index: int, total: int, seed: int) -> int:
    """Return element `index` of a seeded permutation of `range(total)`, without storing it."""
    bits = 1
    while 1 << bits < total:
        bits += 1
    while True:
        # Each step permutes all numbers of so many bits. Those beyond the total go round again.
        for shift in (0, 7, 14):
            index = index * 437 + (seed >> shift & 0xFFFF) & (1 << bits) - 1
            index ^= index >> (bits + 1) // 2
        if index < total:
            return index
