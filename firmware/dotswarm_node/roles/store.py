"""The store role: receives shards into RAM, lets the host read them, and frees them."""

from binascii import crc32

from dotswarm_protocol import messages

from ..memory import Shard
from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..interfaces import Handler
    from ..node import Node


class Store:
    """Serves RELEASE, ALLOCATE, WRITE, COMMIT and READ."""

    name = "store"

    def __init__(self, node: "Node") -> None:
        self._memory = node.memory
        self._room = messages.tail_room(messages.REPLY, len(node.outbox))
        self._is_short = node.platform.is_short
        self._released = 0  # No shard up to this number may be allocated again.
        self.handlers: dict[int, Handler] = {
            messages.RELEASE: self._release,
            messages.ALLOCATE: self._allocate,
            messages.WRITE: self._write,
            messages.COMMIT: self._commit,
            messages.READ: self._read,
        }

    def reset(self) -> None:
        """Drop every shard."""
        self._released, self._memory.vectors_for = 0, -1
        for number in list(self._memory.shards):
            self._memory.drop(number)

    def step(self) -> int:
        """Return 0, as this role has no steps of its own."""
        return 0

    def _release(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, newest = fields
        keep = messages.unpack_words(tail)
        self._released = max(self._released, newest)
        for number in list(self._memory.shards):
            if number <= newest and number not in keep:
                self._memory.drop(number)
        return True

    def check_number(self, number: int) -> None:
        """Refuse a shard number that has been released. A request that comes late may name one."""
        if number <= self._released:
            raise RefusalError(messages.NO_SHARD, 0)

    def check_shape(self, number: int, shape: "tuple[int, ...]") -> None:
        """Refuse a new shard's number or shape if invalid, and drop any shard of that number.

        The shape is the columns, the narrow rows and the wide rows.
        """
        self.check_number(number)
        if not 0 < shape[0] <= len(self._memory.vectors) or not shape[1] + shape[2]:
            raise RefusalError(messages.MALFORMED, 0)
        if number in self._memory.shards:
            self._memory.drop(number)
        if self._is_short(len(self._memory.shards) + 1):
            raise RefusalError(messages.NO_MEMORY, 0)

    def _allocate(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, shard, columns, narrow_rows, wide_rows = fields
        if shard not in self._memory.shards:
            self.check_shape(shard, (columns, narrow_rows, wide_rows))
            if not self._memory.add(shard, Shard(columns, narrow_rows, wide_rows)):
                raise RefusalError(messages.NO_MEMORY, 0)
        return True

    def _write(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, shard, offset = fields
        stored = self._find(shard)
        end = offset + len(tail)
        if end > stored.size:
            raise RefusalError(messages.MALFORMED, 0)
        if not stored.ready:
            # Assigning to a slice of the arena itself makes MicroPython copy all that follows.
            self._memory.arena[stored.at + offset : stored.at + end][:] = tail
        return True

    def _commit(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, shard, size, checksum = fields
        stored = self._find(shard)
        if crc32(self._memory.arena[stored.at : stored.at + min(size, stored.size)]) != checksum:
            raise RefusalError(messages.DAMAGED, 0)
        stored.ready = True
        return True

    def _read(self, fields: "tuple[int, ...]", tail: memoryview) -> memoryview:
        _, shard, offset, count = fields
        stored = self._find(shard)
        if not 0 < count <= min(self._room, stored.size - offset):
            raise RefusalError(messages.MALFORMED, 0)
        return self._memory.arena[stored.at + offset : stored.at + offset + count]

    def _find(self, number: int) -> Shard:
        stored = self._memory.shards.get(number)
        if stored is None:
            raise RefusalError(messages.NO_SHARD, 0)
        return stored
