"""The mixer role: changes a shard's parity rows in place, for a coded shuffle.

The host multicasts some rows, in parts. A table, which is another shard, says which of them to add
to which wide row, and with what weight. Until every part has come, the shard's shuffle id is TORN.
"""

import struct

from dotswarm_protocol import frames, messages, mixing

from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interfaces import Handler
    from ..memory import Shard
    from ..node import Node


class Mixer:
    """Serves SHUFFLE, MIX and SETTLE. The products role must be listed before it."""

    name = "mixer"

    def __init__(self, node: "Node") -> None:
        self._memory = node.memory
        self._products: Any = node.role("products")
        self._have = bytearray()  # A bit for each part that has been added.
        self._shuffle_id = self._part_entries = self._count = 0
        self.handlers: dict[int, Handler] = {
            mixing.SHUFFLE: self._shuffle,
            mixing.MIX: self._mix,
            mixing.SETTLE: self._settle,
        }
        self.reset()

    def reset(self) -> None:
        """Abandon the shuffle in progress."""
        self._exchange = -1
        self._shards: tuple[Shard, Shard] | None = None  # The rows and the table, until settled.

    def step(self) -> int:
        """Return 0, as this role has no steps of its own."""
        return 0

    def _shuffle(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, exchange, shard, table, table_entries, old_id, new_id, parts, part_entries = fields
        if not frames.is_newer(exchange, self._exchange):
            return True
        rows, weights = self._memory.ready_shard(shard), self._memory.ready_shard(table)
        if rows.shuffle_id != old_id:
            raise RefusalError(messages.DAMAGED, 0)
        in_ram = rows.size == messages.shard_bytes(rows.columns, rows.narrow_rows, rows.wide_rows)
        if not (
            in_ram
            and part_entries
            and parts <= mixing.MAX_PARTS
            and table_entries * mixing.ENTRY_BYTES <= weights.size
        ):
            raise RefusalError(messages.MALFORMED, 0)
        self._have = bytearray((parts + 7) // 8)
        self._exchange, self._shards, self._count = exchange, (rows, weights), table_entries
        self._shuffle_id, self._part_entries = new_id, part_entries
        rows.shuffle_id, self._products.work = mixing.TORN, None
        return True

    def _entry(self, table: "Shard", index: int) -> "tuple[int, ...]":
        at = table.at + mixing.ENTRY_BYTES * index
        return struct.unpack_from(mixing.ENTRY, self._memory.arena, at)

    def _mix(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        exchange, part = fields
        if exchange != self._exchange or self._shards is None or self._has(part):
            return False
        shard, table = self._shards
        if not (shard.ready and table.ready):
            return False
        self._have[part >> 3] |= 1 << (part & 7)
        first, columns = part * self._part_entries, shard.columns
        end = first + len(tail) // 2
        low, high = 0, self._count
        while low < high:
            middle = (low + high) // 2
            if self._entry(table, middle)[0] < first // columns:
                low = middle + 1
            else:
                high = middle
        for index in range(low, self._count):
            source, row, weight = self._entry(table, index)
            start, stop = max(first, source * columns), min(end, (source + 1) * columns)
            if start >= stop or row >= shard.wide_rows:
                break
            at = shard.at + 2 * (row * columns + start - source * columns)
            for offset in range(0, stop - start, 64):  # Short pieces spare the heap.
                count = min(64, stop - start - offset)
                old = struct.unpack_from(f"<{count}H", self._memory.arena, at + 2 * offset)
                added = struct.unpack_from(f"<{count}h", tail, 2 * (start - first + offset))
                new = [old[i] + weight * added[i] & 0xFFFF for i in range(count)]
                struct.pack_into(f"<{count}H", self._memory.arena, at + 2 * offset, *new)
        return False

    def _has(self, part: int) -> bool:
        return part >> 3 >= len(self._have) or self._have[part >> 3] >> (part & 7) & 1 > 0

    def _settle(self, fields: "tuple[int, ...]", tail: memoryview) -> "bool | bytes":
        _, exchange = fields
        if exchange != self._exchange:
            raise RefusalError(messages.NO_SHARD, 0)
        if self._shards is None:
            return True
        shard, table = self._shards
        if not (shard.ready and table.ready):
            raise RefusalError(messages.NO_SHARD, 0)
        lacking: list[int] = []
        for index in range(self._count):
            start = self._entry(table, index)[0] * shard.columns
            last = (start + shard.columns - 1) // self._part_entries
            for part in range(start // self._part_entries, last + 1):
                if (
                    not self._has(part)
                    and part not in lacking[-20:]
                    and len(lacking) < mixing.MAX_ASKED
                ):
                    lacking.append(part)
        if lacking:
            return struct.pack(f"<{len(lacking)}H", *lacking)
        shard.shuffle_id, self._shards, self._have = self._shuffle_id, None, bytearray()
        return True
