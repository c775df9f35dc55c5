"""The board's working memory, allocated once: an arena of shards, and the current job's vectors."""

from array import array

from dotswarm_protocol import messages

from .refusal import RefusalError

VECTOR_ENTRIES = 2048


class Shard:
    """The record of a shard: where its bytes lie in the arena, and their shape as a matrix.

    There are `narrow_rows` of 8-bit entries, and then `wide_rows` of 16-bit ones. In memory the
    wide rows come first, which keeps them aligned.
    """

    most_rows = 0xFFFF  # The most wide rows in one call of `row_at`, or half the narrow.
    shuffle_id = 0  # The shuffle that its rows come from. As a class default, it takes no heap.

    def __init__(self, columns: int, narrow_rows: int, wide_rows: int) -> None:
        self.at = 0
        self.columns = columns
        self.narrow_rows = narrow_rows
        self.wide_rows = wide_rows
        self.size = messages.shard_bytes(columns, narrow_rows, wide_rows)
        self.ready = False  # Committed, and not yet dropped.

    def row_at(self, row: int, count: int) -> int:
        """Return where `count` rows of one width start in the arena."""
        if row < self.narrow_rows:
            return self.at + (2 * self.wide_rows + row) * self.columns
        return self.at + 2 * (row - self.narrow_rows) * self.columns


class Memory:
    """The arena with its shards, and the vectors that one job at a time uses.

    Shards lie end to end from the start of the arena, so its free space is one piece.
    """

    def __init__(self, arena_bytes: int) -> None:
        self.arena = memoryview(bytearray(arena_bytes & ~3))
        self.vectors = array("i", range(VECTOR_ENTRIES))  # A range needs no temporary buffer.
        self.vectors_for = -1  # The number of the newest job or data that used the vectors.
        self.shards: dict[int, Shard] = {}
        self.used = 0

    def add(self, number: int, shard: Shard) -> bool:
        """Make room for a shard; return False if there is none."""
        if len(self.shards) >= messages.MAX_SHARDS or shard.size > len(self.arena) - self.used:
            return False
        self.shards[number], shard.at = shard, self.used
        self.used += shard.size
        return True

    def ready_shard(self, number: int) -> Shard:
        """Return a committed shard, or refuse the request with NO_SHARD."""
        shard = self.shards.get(number)
        if shard is None or not shard.ready:
            raise RefusalError(messages.NO_SHARD, 0)
        return shard

    def drop(self, number: int) -> None:
        """Free a shard, and move those after it down to close the gap."""
        gone = self.shards.pop(number)
        gone.ready = False
        end = self.used - gone.size
        self.arena[gone.at : end] = self.arena[gone.at + gone.size : self.used]
        self.used = end
        for shard in self.shards.values():
            if shard.at > gone.at:
                shard.at -= gone.size
