"""Shards: the blocks of bytes that the host puts on boards."""

import math
import weakref
from dataclasses import dataclass
from functools import partial

from dotswarm_protocol import messages

from .backend import Backend


@dataclass(frozen=True)
class Shard:
    """What one board stores: rows of 8-bit entries (narrow), and rows of 16-bit entries (wide).

    If `data` is shorter than those rows, the rest is working space for the board.
    """

    columns: int
    narrow_rows: int
    wide_rows: int
    data: bytes
    window: int = 0  # The bytes of RAM through which it streams from flash, or 0 if it is in RAM.

    @classmethod
    def of_bytes(cls, data: bytes, size: int = 0) -> "Shard":
        """Wrap any bytes as a shard, in rows of four. A larger `size` adds room after them."""
        return cls(4, math.ceil((size or len(data)) / 4), 0, data)

    @property
    def shape(self) -> dict[str, int]:
        """The shard's columns and row counts, as fields for the ALLOCATE and ATTACH messages."""
        return {
            "columns": self.columns,
            "narrow_rows": self.narrow_rows,
            "wide_rows": self.wide_rows,
        }

    @property
    def size(self) -> int:
        """The bytes that the whole shard takes on a board."""
        return messages.shard_bytes(self.columns, self.narrow_rows, self.wide_rows)


class ShardHandle:
    """The number under which boards hold the shards of one upload.

    Calling `close`, or dropping the handle, frees those shards.
    """

    def __init__(self, backend: Backend) -> None:
        self.shard = next(backend.master.shard_numbers)
        release = partial(backend.master.release, self.shard)
        self.close = weakref.finalize(self, backend.post, release)
