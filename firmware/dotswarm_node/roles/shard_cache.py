"""Keeps shards as files in flash, and evicts the least recently used when it is full.

Each look-up in a folder makes littlefs read that folder's whole log. So the files are listed once,
at boot, into an index in RAM, and a load opens one file, once.
"""

import errno
import os
import struct

from dotswarm_protocol import storing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = "dotswarm_shards"
# littlefs now and then compacts a folder's log, which takes seconds if the folder has 48 files.
SUBFOLDERS = 8
_ORDER = "order"  # A file of the names, separated by spaces, the least recently used first.
_NAME_BYTES = 2 * storing.DIGEST_BYTES
_ENTRY = "<12sI"  # In the index: a file's digest, and the length that it has or is to have.
_ENTRY_BYTES = 16
_IS_FOLDER = 0x4000


class _Files:
    """The files of shards on a board's file system. The emulator passes a substitute.

    A shard's file is in the subfolder for its name. Release 0.1.0 had it in the folder itself.
    """

    def __init__(self, quick_mount: str, spare: int) -> None:
        """Make any missing folder, and note each file's length and the free bytes."""
        folders = [f"{quick_mount}/{FOLDER}" if quick_mount else FOLDER]
        try:
            os.stat(f"{folders[0]}/{SUBFOLDERS - 1}")
        except OSError:
            for number in range(-1, SUBFOLDERS):
                try:
                    os.mkdir(FOLDER if number < 0 else f"{FOLDER}/{number}")
                except OSError:
                    pass  # It exists, or else listing it will fail.
        self.found: dict[str, int] = {}
        entry: Any
        for folder in folders:
            for entry in os.ilistdir(folder):
                path = f"{folder}/{entry[0]}"
                if entry[1] == _IS_FOLDER:
                    folders.append(path)
                else:  # MicroPython's unix port lists no lengths.
                    self.found[entry[0]] = entry[3] if entry[3:] else os.stat(path)[6]
        facts = os.statvfs(folders[0])
        self.free = facts[1] * facts[4] - spare  # What shards may still take.

    def open(self, name: str, mode: str) -> "Any":
        """Open a file."""
        return self._apply(open, name, mode)

    def remove(self, name: str) -> None:
        """Delete a file."""
        self._apply(os.remove, name)

    def _apply(self, action: "Any", name: str, *more: str) -> "Any":
        if len(name) == _NAME_BYTES:
            try:
                return action(f"{FOLDER}/{int(name[0], 16) % SUBFOLDERS}/{name}", *more)
            except OSError:
                pass
        return action(f"{FOLDER}/{name}", *more)


class ShardCache:
    """The files of shards, by digest, within `capacity` bytes.

    A file may be the beginning of its shard, or damaged. Only its hash shows that it is whole.
    """

    def __init__(self, files: "Any", quota: int, quick_mount: str, spare: int) -> None:
        # The least recently used comes first. A list of names would not fit a full heap.
        self._index = bytearray(_ENTRY_BYTES * storing.MAX_FILES)
        self._end = self._used = self.capacity = 0
        try:
            files = self._files = files or _Files(quick_mount, spare)
            found = files.found
            while found:
                name, length = found.popitem()
                if name.endswith(".part"):  # An unfinished file of release 0.1.0.
                    files.remove(name)
                elif (
                    len(name) == _NAME_BYTES
                    and not name.strip("0123456789abcdef")
                    and self._end < len(self._index)
                ):
                    self._add(bytes.fromhex(name), length)
            found.clear()  # This frees its table.
            self.capacity = max(0, min(quota, files.free + self._used))
            unlisted = self._end
            with files.open(_ORDER, "rb") as file:
                while text := file.read(_NAME_BYTES + 1):
                    digest = bytes.fromhex(text[:_NAME_BYTES].decode())
                    if (length := self._take(digest)) >= 0:
                        self._add(digest, length)
                        unlisted -= _ENTRY_BYTES
            # Files that the order lacks have come since it was saved, so they go last.
            for _ in range(0, unlisted, _ENTRY_BYTES):
                digest = bytes(self._index[: storing.DIGEST_BYTES])
                self._add(digest, self._take(digest))
        except (OSError, ValueError):
            pass  # A board without a file system still computes, and the order is only a hint.
        self._is_saved = True

    def open(self, digest: bytes, length: int, in_use: "list[bytes]") -> "tuple[Any, int]":
        """Start, resume or find a file, evicting others that are not `in_use` to make room.

        Return it, open for reading and if it is short for appending, and the bytes that it has.
        Raise OSError if it cannot fit.
        """
        room = self.capacity - storing.footprint(length)
        if room < 0:
            raise OSError(errno.ENOMEM)
        known, file, at = self._take(digest), None, 0
        try:
            while known != length and (self._used > room or self._end == len(self._index)):
                if at == self._end:
                    raise OSError(errno.ENOMEM)
                oldest = struct.unpack_from(_ENTRY, self._index, at)[0]
                if oldest in in_use:
                    at += _ENTRY_BYTES
                else:
                    self.remove(oldest)
            # Merely opening a file for appending costs a write.
            for mode in ("rb", "a+b") if known == length else ("a+b",):
                file = self._files.open(digest.hex(), mode)
                held = file.seek(0, 2)
                if held == length or (held < length and mode != "rb"):
                    self._add(digest, length)
                    return file, held
                file.close()
            raise OSError(errno.EINVAL)
        except OSError:
            self.remove(digest)
            raise

    def remove(self, digest: bytes) -> None:
        """Delete a file, if it is there."""
        self._take(digest)
        try:
            self._files.remove(digest.hex())
        except OSError:
            pass

    def save_order(self) -> None:
        """Write the order of use to flash, if it has changed, so that it outlasts a restart."""
        if not self._is_saved:
            self._is_saved = True
            try:
                with self._files.open(_ORDER, "wb") as file:
                    for at in range(0, self._end, _ENTRY_BYTES):
                        digest = struct.unpack_from(_ENTRY, self._index, at)[0]
                        file.write(digest.hex().encode() + b" ")
            except OSError:
                pass

    def _add(self, digest: bytes, length: int) -> None:
        """Enter a file in the index, as the most recently used."""
        struct.pack_into(_ENTRY, self._index, self._end, digest, length)
        self._end += _ENTRY_BYTES
        self._used += storing.footprint(length)
        self._is_saved = False

    def _take(self, digest: bytes) -> int:
        """Take a file out of the index. Return its length, or -1 if it was not there."""
        index, end = self._index, self._end
        at = index.find(digest, 0, end)
        while at > 0 and at % _ENTRY_BYTES:
            at = index.find(digest, at + 1, end)
        if at < 0:
            return -1
        length: int = struct.unpack_from(_ENTRY, index, at)[1]
        view = memoryview(index)
        view[at : end - _ENTRY_BYTES] = view[at + _ENTRY_BYTES : end]
        self._end -= _ENTRY_BYTES
        self._used -= storing.footprint(length)
        return length
