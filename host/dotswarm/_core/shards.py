"""Shards: the blocks of bytes that the host puts on boards."""

import math
import weakref
from dataclasses import dataclass
from functools import partial

from dotswarm_protocol import messages

from .backend import Backend


@dataclass(frozen=True)
class Shard:
    """Whatever `data` leaves of it is room for the board's own use."""

    columns: int
    narrow_rows: int
    wide_rows: int
    data: bytes
    window: int = 0  # If it streams from flash: its bytes of RAM.

    @classmethod
    def of_bytes(cls, data: bytes, size: int = 0) -> "Shard":
        """Bytes that are no dense matrix travel as rows of four. `size` may add room after them."""
        return cls(4, math.ceil((size or len(data)) / 4), 0, data)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.columns, self.narrow_rows, self.wide_rows

    @property
    def size(self) -> int:
        return messages.shard_bytes(*self.shape)


class ShardHandle:
    """A shard's number, taken before its upload. Closing or dropping it frees the shard."""

    def __init__(self, backend: Backend) -> None:
        self.shard = next(backend.master.shard_numbers)
        release = partial(backend.master.release, self.shard)
        self.close = weakref.finalize(self, backend.post, release)
