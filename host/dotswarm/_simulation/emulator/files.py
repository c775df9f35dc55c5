"""A virtual board's flash. Files survive a restart, but writes that were not flushed are lost."""

import io
from collections.abc import Callable
from typing import Any

from dotswarm_protocol import storing

# Seconds a byte: assumptions.
WRITE_TIME, READ_TIME = 1 / 100e3, 1 / 2e6


class Files:
    """An in-memory file system, which reports the time of reads and writes to `spend`."""

    def __init__(self, capacity: int) -> None:
        self.contents: dict[str, bytearray] = {}
        self.spend: Callable[[float], None] = lambda seconds: None
        self._capacity = capacity

    def sizes(self) -> dict[str, int]:
        """Return each file's size, by name."""
        return {name: len(data) for name, data in self.contents.items()}

    def names(self) -> list[str]:
        """Return the files' names."""
        return list(self.contents)

    def size(self, name: str) -> int:
        """Return a file's size, or -1 if there is no such file."""
        return len(self.contents[name]) if name in self.contents else -1

    def free(self) -> int:
        """Return the free bytes, counting the blocks that each file takes on a board."""
        return (
            self._capacity
            + storing.BLOCK_BYTES
            - sum(map(storing.footprint, self.sizes().values()))
        )

    def open(self, name: str, mode: str) -> "_File":
        """Open a file: "wb" empties it, and "ab" creates it if need be."""
        if mode == "wb" or (mode == "ab" and name not in self.contents):
            self.contents[name] = bytearray()
        if name not in self.contents:
            raise FileNotFoundError(name)
        return _File(self.contents[name], self.spend)

    def rename(self, old: str, new: str) -> None:
        """Rename a file, replacing any that has the new name."""
        self.contents[new] = self.contents.pop(old)

    def remove(self, name: str) -> None:
        """Delete a file."""
        del self.contents[name]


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
        self._spend(self._unflushed.write(data) * WRITE_TIME)

    def flush(self) -> None:
        """Append the buffered bytes to the file."""
        self._data += self._unflushed.getvalue()
        self._unflushed = io.BytesIO()

    close = flush

    def seek(self, at: int) -> None:
        """Set the offset for `readinto`."""
        self._at = at

    def read(self, size: int) -> bytes:
        """Return the next `size` bytes, or as many as are left."""
        self._at += size
        return bytes(self._data[self._at - size : self._at])

    def readinto(self, buffer: memoryview) -> int:
        """Fill a buffer from the current offset; return the number of bytes read."""
        data = self._data[self._at : self._at + len(buffer)]
        buffer[: len(data)] = data
        self._at += len(data)
        self._spend(len(data) * READ_TIME)
        return len(data)
