"""The storage role: keeps shards in flash, named by their content, and streams large ones.

A file's hash is checked whenever the file is attached, which makes a shard of it. So a file that is
unfinished, torn or corrupted is never used.
"""

import struct
from hashlib import sha256

from dotswarm_protocol import messages, storing

from ..memory import Shard
from ..refusal import RefusalError
from .shard_cache import ShardCache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

    from ..interfaces import Handler
    from ..memory import Memory
    from ..node import Node

_FLUSH_BYTES = 8192  # Each flush costs a block's erasure, and bounds what a power cut loses.
_STEP_BYTES = 4096


class StreamedShard(Shard):
    """A shard that stays in flash. Its rows are read into a window of the arena as needed."""

    def __init__(self, shape: "tuple[int, ...]", window: int, memory: "Memory") -> None:
        super().__init__(*shape)
        self.size, self.most_rows = window, window // (2 * self.columns)
        self._memory, self._held = memory, (0, 0)
        self.file: Any = None

    def row_at(self, row: int, count: int) -> int:
        """Read rows into the window, unless they are there, and return where it starts."""
        if self._held != (row, count):
            self.file.seek(super().row_at(row, count) - self.at)
            size = count * self.columns * (1 if row < self.narrow_rows else 2)
            self.file.readinto(self._memory.arena[self.at : self.at + size])
            self._held = row, count
        return self.at


class Storage:
    """Serves OPEN, APPEND and ATTACH. The store role must be listed before it."""

    name = "storage"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._store: Any = node.role("store")
        setting = node.config.get
        self._cache = ShardCache(
            setting("files"),
            setting("flash", storing.DEFAULT_BYTES),
            setting("quick_mount", ""),
            storing.UPDATE_SPARE_BYTES if setting("update_key") else storing.SPARE_BYTES,
        )
        node.flash = self._cache.capacity
        node.rest = self._cache.save_order
        self._streams: list[tuple[StreamedShard, bytes]] = []
        self._file: Any = None  # The file of the last OPEN, until it is attached.
        self._digest = b""
        self._work: Generator[int, None, None] | None = None
        self._ticket = self._length = self._written = 0
        self.handlers: dict[int, Handler] = {
            storing.OPEN: self._open,
            storing.APPEND: self._append,
            storing.ATTACH: self._attach,
        }
        self.reset()

    def reset(self) -> None:
        """Abandon the file that is being written or attached."""
        self._close()
        self._number, self._attaching, self._work = -1, -1, None

    def step(self) -> int:
        """Read and hash the next piece of a file being attached. At its end, write the REPLY."""
        if self._work is None:
            return 0
        status = next(self._work)
        if status < 0:
            self._node.wake_in = 1
            return 0
        self._work, self._attaching = None, -1
        return self._node.write(messages.REPLY, (self._ticket, storing.ATTACH, status, 0))

    def _close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            try:
                file.close()
            except OSError:
                pass  # The hash at ATTACH shows whether anything was lost.

    def _open(self, fields: "tuple[int, ...]", digest: memoryview) -> bytes:
        _, shard, length = fields
        self._store.check_number(shard)
        if len(digest) != storing.DIGEST_BYTES or shard < self._number:
            raise RefusalError(messages.MALFORMED, 0)
        if shard > self._number:
            self.reset()
            for stream in [stream for stream in self._streams if not stream[0].ready]:
                stream[0].file.close()
                self._streams.remove(stream)
            self._digest, in_use = bytes(digest), [stream[1] for stream in self._streams]
            try:
                self._file, self._written = self._cache.open(self._digest, length, in_use)
            except OSError:
                raise RefusalError(messages.NO_FLASH, 0) from None
            self._number, self._length = shard, length
        return struct.pack("<I", self._written)

    def _append(self, fields: "tuple[int, ...]", tail: memoryview) -> bool:
        _, shard, offset = fields
        end = offset + len(tail)
        if shard != self._number or end > self._length:
            raise RefusalError(messages.NO_SHARD, 0)
        if offset == self._written < end:
            try:
                self._file.write(tail)
                self._written = end
                if offset // _FLUSH_BYTES != end // _FLUSH_BYTES:
                    self._file.flush()
            except OSError:
                self.reset()
                raise RefusalError(messages.NO_FLASH, 0) from None
        return end <= self._written  # An APPEND after a gap gets no REPLY, so the host resends it.

    def _attach(self, fields: "tuple[int, ...]", digest: memoryview) -> bool:
        ticket, shard, window, columns, narrow_rows, wide_rows = fields
        shape, memory = (columns, narrow_rows, wide_rows), self._node.memory
        if shard in memory.shards and memory.shards[shard].ready:
            return True
        if shard != self._number or self._written != self._length or self._file is None:
            raise RefusalError(messages.NO_SHARD, 0)
        if shard != self._attaching:
            self._store.check_shape(shard, shape)
            size = messages.shard_bytes(*shape)
            if self._length > size or (window and (window & 3 or window < 2 * columns)):
                raise RefusalError(messages.MALFORMED, 0)
            # Added now and not in a step, or a RELEASE that came first would miss it.
            stored = StreamedShard(shape, window, memory) if window else Shard(*shape)
            if not memory.add(shard, stored):
                raise RefusalError(messages.NO_MEMORY, 0)
            self._attaching, self._work = shard, self._load(shard, stored, window, bytes(digest))
        self._ticket = ticket
        return False

    def _load(
        self, number: int, shard: Shard, window: int, digest: bytes
    ) -> "Generator[int, None, None]":
        """Fill a shard from a file and check its hash. Yield -1 between steps, then a status."""
        memory, file, status = self._node.memory, self._file, messages.DAMAGED
        try:
            file.flush()
            file.seek(0)
            hashed, step = sha256(), min(window or _STEP_BYTES, _STEP_BYTES)
            for offset in range(0, self._length, step):
                if memory.shards.get(number) is shard:
                    at = shard.at + (0 if window else offset)
                    piece = memory.arena[at : at + min(step, self._length - offset)]
                    hashed.update(piece[: file.readinto(piece)])
                    yield -1
            if memory.shards.get(number) is not shard:
                status = messages.NO_SHARD
            elif hashed.digest()[: storing.DIGEST_BYTES] == digest:
                status, shard.ready = messages.OK, True
                if isinstance(shard, StreamedShard):
                    shard.file, self._file = file, None
                    self._streams.append((shard, self._digest))
        except OSError:
            pass
        self._close()
        if status != messages.OK and number in memory.shards:
            memory.drop(number)
        if status == messages.DAMAGED:
            self._cache.remove(self._digest)
            self._number = -1
        yield status
