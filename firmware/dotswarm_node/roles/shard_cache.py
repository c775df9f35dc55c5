"""Keeps shards as files in flash, and evicts the least recently used when it is full.

Names are read one at a time, since a list of them all would not fit a full heap.
"""

import errno
import os

from dotswarm_protocol import storing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

FOLDER = "dotswarm_shards"
_PARTIAL = ".part"
_ORDER = "order"  # A file of the names, separated by spaces, the least recently used first.
_NAME_BYTES = 2 * storing.DIGEST_BYTES
SPARE_BYTES = 131072  # Left for `flash` to upgrade the firmware, and for the file system itself.


class _Files:
    """The folder of shards on a board's file system. The emulator passes a substitute."""

    def __init__(self) -> None:
        if FOLDER not in os.listdir():
            os.mkdir(FOLDER)

    def names(self) -> "Iterable[str]":
        """Yield the files' names. The folder must not change meanwhile."""
        return (entry[0] for entry in os.ilistdir(FOLDER))

    def size(self, name: str) -> int:
        """Return a file's length, or -1 if there is no such file."""
        try:
            return os.stat(f"{FOLDER}/{name}")[6]
        except OSError:
            return -1

    def free(self) -> int:
        """Return the bytes of flash that shards may still take."""
        facts = os.statvfs(FOLDER)
        return facts[1] * facts[4] - SPARE_BYTES

    def open(self, name: str, mode: str) -> "Any":
        """Open a file in the folder."""
        return open(f"{FOLDER}/{name}", mode)

    def rename(self, old: str, new: str) -> None:
        """Rename a file in the folder."""
        os.rename(f"{FOLDER}/{old}", f"{FOLDER}/{new}")

    def remove(self, name: str) -> None:
        """Delete a file in the folder."""
        os.remove(f"{FOLDER}/{name}")


class ShardCache:
    """The files of shards, within `capacity` bytes. A file is partial until it is committed."""

    def __init__(self, files: "Any", quota: int) -> None:
        try:
            self._files = files or _Files()
            self.capacity = max(0, min(quota, self._files.free() + self._usage("")[1]))
        except OSError:
            self.capacity = 0  # A board without a usable file system still computes.

    def begin(self, name: str, length: int, in_use: "list[str]") -> "tuple[Any, int]":
        """Start or resume a file, evicting others that are not `in_use` to make room.

        Return the file to append to (None if it is already whole), and the bytes that it has. Raise
        OSError if it cannot fit.
        """
        room = self.capacity - storing.footprint(length)
        if room < 0 or not self.capacity:
            raise OSError(errno.ENOMEM)
        files, partial = self._files, name + _PARTIAL
        if files.size(name) == length:
            return None, length
        if files.size(name) >= 0 or files.size(partial) > length:
            self.remove(name)
        while True:
            count, used = self._usage(partial)
            if used <= room and count < storing.MAX_FILES:
                written = max(0, files.size(partial))
                return files.open(partial, "ab"), written
            oldest = self._oldest([partial, _ORDER] + in_use)
            if not oldest:
                raise OSError(errno.ENOMEM)
            files.remove(oldest)

    def open(self, name: str) -> "Any":
        """Open a file for reading, whether it is committed or partial."""
        return self._files.open(name if self._files.size(name) >= 0 else name + _PARTIAL, "rb")

    def commit(self, name: str) -> None:
        """Give a checked file its final name, and mark it as the most recently used."""
        if self._files.size(name) < 0:
            self._files.rename(name + _PARTIAL, name)
        last = ""
        for other in self._order():
            last = other
        if last != name:
            with self._files.open(_ORDER + _PARTIAL, "wb") as file:
                for other in self._order():
                    if other != name and self._files.size(other) >= 0:
                        file.write(other.encode() + b" ")
                file.write(name.encode())
            self._files.rename(_ORDER + _PARTIAL, _ORDER)

    def remove(self, name: str) -> None:
        """Delete a file, whether it is committed or partial."""
        for other in (name, name + _PARTIAL):
            if self._files.size(other) >= 0:
                self._files.remove(other)

    def _usage(self, left_out: str) -> "tuple[int, int]":
        """Return the count of shards' files, and the flash that they take."""
        count = used = 0
        for name in self._files.names():
            if name not in (_ORDER, left_out):
                count, used = count + 1, used + storing.footprint(self._files.size(name))
        return count, used

    def _oldest(self, kept: "list[str]") -> str:
        """Return the file to evict, or "". Those that were never committed go first."""
        oldest, lowest = "", storing.MAX_FILES
        for name in self._files.names():
            if name not in kept:
                rank = -1
                for index, other in enumerate(self._order()):  # No break: the end closes the file.
                    if other == name:
                        rank = index
                if rank < lowest or not oldest:
                    oldest, lowest = name, rank
        return oldest

    def _order(self) -> "Iterable[str]":
        """Yield the files' names, the least recently used first."""
        try:
            with self._files.open(_ORDER, "rb") as file:
                while entry := file.read(_NAME_BYTES + 1):
                    yield entry[:_NAME_BYTES].decode()
        except (OSError, ValueError):
            pass  # The order only guides eviction, so a missing or damaged file does no harm.
