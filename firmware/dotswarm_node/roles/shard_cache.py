"""Keeps shards as files in flash, and evicts the least recently used when it is full."""

import errno
import os

from dotswarm_protocol import storing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = "dotswarm_shards"
_PARTIAL = ".part"
_ORDER = "order"
SPARE_BYTES = 131072  # Left for `flash` to upgrade the firmware, and for the file system itself.


class _Files:
    """The folder of shards on a board's file system. The emulator passes a substitute."""

    def __init__(self) -> None:
        if FOLDER not in os.listdir():
            os.mkdir(FOLDER)

    def sizes(self) -> "dict[str, int]":
        """Return each file's length, by name."""
        return {name: os.stat(f"{FOLDER}/{name}")[6] for name in os.listdir(FOLDER)}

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
            self.capacity = max(0, min(quota, self._files.free() + sum(self._sizes().values())))
        except OSError:
            self.capacity = 0  # A board without a usable file system still computes.

    def begin(self, name: str, length: int, in_use: "list[str]") -> "tuple[Any, int]":
        """Start or resume a file, evicting others that are not `in_use` to make room.

        Return the file to append to (None if it is already whole), and the bytes that it has. Raise
        OSError if it cannot fit.
        """
        if storing.footprint(length) > self.capacity:
            raise OSError(errno.ENOMEM)
        lengths = self._files.sizes()
        if lengths.get(name) == length:
            return None, length
        if name in lengths or lengths.get(name + _PARTIAL, 0) > length:
            self.remove(name)
        sizes, order = self._sizes(), self._order()
        sizes[name + _PARTIAL] = storing.footprint(length)
        unused = [other for other in sizes if other not in in_use and other != name + _PARTIAL]
        unused.sort(key=lambda other: order.index(other) if other in order else -1)
        while sum(sizes.values()) > self.capacity or len(sizes) > storing.MAX_FILES:
            if not unused:
                raise OSError(errno.ENOMEM)
            self._files.remove(unused[0])
            del sizes[unused.pop(0)]
        written = self._files.sizes().get(name + _PARTIAL, 0)
        return self._files.open(name + _PARTIAL, "ab"), written

    def open(self, name: str) -> "Any":
        """Open a file for reading, whether it is committed or partial."""
        return self._files.open(name if name in self._files.sizes() else name + _PARTIAL, "rb")

    def commit(self, name: str) -> None:
        """Give a checked file its final name, and mark it as the most recently used."""
        if name not in self._files.sizes():
            self._files.rename(name + _PARTIAL, name)
        order, present = self._order(), self._files.sizes()
        if order[-1:] != [name]:
            order = [other for other in order if other in present and other != name] + [name]
            with self._files.open(_ORDER, "wb") as file:
                file.write(" ".join(order).encode())

    def remove(self, name: str) -> None:
        """Delete a file, whether it is committed or partial."""
        for other in self._files.sizes():
            if other in (name, name + _PARTIAL):
                self._files.remove(other)

    def _sizes(self) -> "dict[str, int]":
        sizes = self._files.sizes()
        return {name: storing.footprint(sizes[name]) for name in sizes if name != _ORDER}

    def _order(self) -> "list[str]":
        """Return the files' names, the least recently used first."""
        try:
            with self._files.open(_ORDER, "rb") as file:
                return file.read().decode().split()
        except (OSError, ValueError):
            return []  # It is only a hint.
