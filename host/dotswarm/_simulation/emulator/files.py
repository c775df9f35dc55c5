"""A virtual board's flash. Files survive a restart, but writes that were not flushed are lost."""

import io
from collections.abc import Callable
from typing import Any

from dotswarm_protocol import logs, storing

# Assumptions, in seconds: for erasing a block, and for writing a byte. Together they are 100 kB/s.
ERASE_TIME, PROGRAM_TIME = 0.03, 0.7e-3 / 256
# What littlefs's reads of the flash take on rv32://: for a byte of a file, and to find a file.
_READ_TIME, _LOOKUP_TIME = 1 / 2.4e6, 0.004


class Files:
    """An in-memory file system, which reports the time of its work to `spend`."""

    def __init__(self, capacity: int) -> None:
        self.contents: dict[str, bytearray] = {}
        self.spend: Callable[[float], None] = lambda seconds: None
        self.backup = memoryview(bytearray(logs.BACKUP_BYTES))  # With the board's log.
        self._capacity = capacity

    @property
    def found(self) -> dict[str, int]:
        """Each file's size, by name."""
        return {name: len(data) for name, data in self.contents.items()}

    @property
    def free(self) -> int:
        """The free bytes, counting the blocks that each file takes on a board."""
        return (
            self._capacity + storing.BLOCK_BYTES - sum(map(storing.footprint, self.found.values()))
        )

    def open(self, name: str, mode: str) -> "_File":
        """Open a file: "wb" empties it, and "a+b" creates it if need be."""
        if mode == "wb" or (mode == "a+b" and name not in self.contents):
            self.contents[name] = bytearray()
        return _File(self._find(name), self.spend)

    def remove(self, name: str) -> None:
        """Delete a file."""
        self._find(name)
        del self.contents[name]

    def _find(self, name: str) -> bytearray:
        if name not in self.contents:
            raise FileNotFoundError(name)
        self.spend(_LOOKUP_TIME)
        return self.contents[name]


class _File:
    """An open file, with the methods that the firmware uses. Writes append, once flushed."""

    def __init__(self, data: bytearray, spend: Callable[[float], None]) -> None:
        self._data = data
        self._spend = spend
        self._unflushed = io.BytesIO()
        self._at = 0

    def __enter__(self) -> "_File":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def write(self, data: Any) -> None:
        """Buffer bytes until the next flush."""
        block, pending = storing.BLOCK_BYTES, self._unflushed.tell()
        start = len(self._data) + pending
        end = start + self._unflushed.write(data)
        if not pending:  # littlefs first copies an unfinished block to a new one.
            start -= start % block
        erasures = -start // block - -end // block
        # It also reads back all that it writes.
        self._spend(erasures * ERASE_TIME + (end - start) * (PROGRAM_TIME + _READ_TIME))

    def flush(self) -> None:
        """Append the buffered bytes to the file."""
        self._data += self._unflushed.getvalue()
        self._unflushed = io.BytesIO()

    close = flush

    def seek(self, at: int, whence: int = io.SEEK_SET) -> int:
        """Set the offset for reading, from the start or from the end, and return it."""
        self._at = at + (len(self._data) if whence == io.SEEK_END else 0)
        return self._at

    def read(self, size: int) -> bytes:
        """Return the next `size` bytes, or as many as are left."""
        self._at += size
        return bytes(self._data[self._at - size : self._at])

    def readinto(self, target: Any) -> int:
        """Fill a buffer from the current offset; return the number of bytes read."""
        buffer = memoryview(target).cast("B")
        data = self._data[self._at : self._at + len(buffer)]
        buffer[: len(data)] = data
        self._at += len(data)
        self._spend(len(data) * _READ_TIME)
        return len(data)
