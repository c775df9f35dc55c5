"""An rv32:// board's file system: the compiled firmware, and the emulator's flash for shards."""

import errno
import io
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from dotswarm._simulation.emulator.files import Files
from dotswarm_node.roles.shard_cache import FOLDER, SPARE_BYTES

from .processor import Call, Chip

_IS_FOLDER = 0x7FFFFFFF  # As in port/mailbox.h.


class FileSystem:
    """Serves the calls of port/files.c. Only the folder of shards can be changed."""

    def __init__(self, fixed: dict[str, bytes], shards: Files) -> None:
        self._fixed = fixed
        self._shards = shards
        self._folders = {FOLDER, *(str(up) for path in fixed for up in PurePosixPath(path).parents)}
        self._handles = count()
        self._open_files: dict[int, Any] = {}

    def answer(self, chip: Chip, call: int, a: int, b: int, c: int) -> int:
        """Do what a chip asks, and return the answer, or a negative errno."""
        try:
            match call:
                case Call.OPEN:
                    return self._open(chip.text(a), chip.text(b))
                case Call.READ:
                    return int(self._file(a).readinto(chip.memory(b, c)))
                case Call.WRITE:
                    self._file(a).write(chip.memory(b, c))
                    return c
                case Call.SEEK:
                    self._file(a).seek(b)
                case Call.FLUSH if a in self._open_files:  # A file may be closed twice.
                    (self._open_files.pop(a) if b else self._file(a)).flush()
                case Call.STAT:
                    return self._stat(chip.text(a))
                case Call.LIST:
                    name = "".join(self._names(chip.text(a))[b : b + 1]).encode()
                    chip.memory(c, len(name))[:] = name
                    return len(name)
                case Call.RENAME:
                    old = self._shard_name(chip.text(a), must_exist=True)
                    self._shards.rename(old, self._shard_name(chip.text(b), must_exist=False))
                case Call.REMOVE:
                    self._shards.remove(self._shard_name(chip.text(a), must_exist=True))
                case Call.FREE_FLASH:
                    return self._shards.free() + SPARE_BYTES
        except OSError as error:
            return -(error.errno or errno.EIO)
        return 0

    def _open(self, path: str, mode: str) -> int:
        if path in self._fixed and mode.startswith("r"):
            file: Any = io.BytesIO(self._fixed[path])
        else:
            file = self._shards.open(self._shard_name(path, mode.startswith("r")), mode)
        self._open_files[handle := next(self._handles)] = file
        return handle

    def _file(self, handle: int) -> Any:
        if handle not in self._open_files:
            raise OSError(errno.EBADF, "closed")
        return self._open_files[handle]

    def _stat(self, path: str) -> int:
        if path in self._folders:
            return _IS_FOLDER
        if path in self._fixed:
            return len(self._fixed[path])
        return len(self._shards.contents[self._shard_name(path, must_exist=True)])

    def _names(self, folder: str) -> list[str]:
        if folder == FOLDER:
            return sorted(self._shards.contents)
        paths = map(PurePosixPath, sorted({*self._fixed, *self._folders} - {"."}))
        return [path.name for path in paths if path.parent == PurePosixPath(folder.lstrip("/"))]

    def _shard_name(self, path: str, must_exist: bool) -> str:
        folder, _, name = path.partition("/")
        if folder != FOLDER or (must_exist and name not in self._shards.contents):
            raise OSError(errno.ENOENT if must_exist else errno.EROFS, path)
        return name
