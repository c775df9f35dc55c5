"""An rv32:// board's flash: the partition on which littlefs keeps its firmware and its shards."""

import ctypes
import mmap
import os
from pathlib import PurePosixPath

from dotswarm._provision.deploy import SCRATCH_FILE, SCRATCH_FOLDER
from dotswarm._simulation.emulator.files import ERASE_TIME, PROGRAM_TIME
from dotswarm_protocol.storing import BLOCK_BYTES

# Seconds for each read of the block device, and for each byte of it. Both are assumptions.
READ_TIME, READ_BYTE_TIME = 40e-6, 1 / 10e6
_SPARE_BYTES = 1 << 20  # With the default room for shards, that makes a 4 MB chip's 2 MB.


class Flash:
    """One board's partition, which outlasts its restarts, and the counts of its use.

    The chip's own littlefs works on it. `install` and `read_file` use a copy of littlefs that runs
    on the host: hold the processor's lock for them, and call `install` only before a boot.
    """

    def __init__(self, littlefs: ctypes.CDLL, shard_bytes: int) -> None:
        """Make a blank partition with room for the firmware, and for so many bytes of shards."""
        self.size = max(2 * _SPARE_BYTES, _SPARE_BYTES + shard_bytes) // BLOCK_BYTES * BLOCK_BYTES
        self.bytes = mmap.mmap(-1, self.size, access=mmap.ACCESS_COPY)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.bytes))
        self.reads = self.writes = 0  # By the chip. An erasure counts as a write.
        self.is_blank = True
        self._littlefs = littlefs

    def install(self, files: dict[str, bytes], folders: tuple[str, ...] = ()) -> None:
        """Put files in place as `dotswarm flash` does, so that the folders' logs are as long."""
        self._mount()
        self._call("make_folder", SCRATCH_FOLDER)
        for path, data in files.items():
            self._call("transfer", SCRATCH_FILE, data, len(data), True)
            for folder in reversed(PurePosixPath(path).parents[:-1]):
                self._call("make_folder", str(folder))
            self._call("rename", SCRATCH_FILE, path)
        for name in folders:
            self._call("make_folder", name)

    def read_file(self, path: str) -> bytes:
        """Return a file's contents, or raise OSError."""
        self._mount()
        buffer = ctypes.create_string_buffer(self.size)
        size = self._call("transfer", path, buffer, self.size, False)
        return ctypes.string_at(buffer, size)

    def has_file(self, path: str) -> bool:
        """Say whether a file exists."""
        self._mount()
        try:
            self._call("transfer", path, ctypes.create_string_buffer(1), 1, False)
        except FileNotFoundError:
            return False
        return True

    def program(self, at: int, data: bytes) -> float:
        """Write bytes, which as on a chip can only clear bits. Return the seconds that it takes."""
        self.writes += 1
        old = int.from_bytes(self.bytes[at : at + len(data)])
        self.bytes[at : at + len(data)] = (old & int.from_bytes(data)).to_bytes(len(data))
        return len(data) * PROGRAM_TIME

    def erase(self, at: int) -> float:
        """Set every bit of the block that starts here. Return the seconds that it takes."""
        self.writes += 1
        self.bytes[at : at + BLOCK_BYTES] = b"\xff" * BLOCK_BYTES
        return ERASE_TIME

    def _mount(self) -> None:
        self._call("open", ctypes.c_void_p(self.address), self.size, self.is_blank)
        self.is_blank = False

    def _call(self, name: str, *arguments: object) -> int:
        """Call a function of port/volume.c."""
        plain = (each.encode() if isinstance(each, str) else each for each in arguments)
        answer: int = getattr(self._littlefs, f"volume_{name}")(*plain)
        if answer < 0:
            raise OSError(-answer, os.strerror(-answer))
        return answer
