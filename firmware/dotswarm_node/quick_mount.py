"""A second mount of a board's files, which makes booting several times faster.

The port's own mount reads flash 32 bytes at a time, up to thousands of times for one import. Larger
reads need larger buffers, for each open file too, so the second mount lasts only for the boot. It
cannot write, so the port's own stays valid. A board unloads this module once it has booted.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_POINT = "/.fw"
_READ_BYTES = 256


def begin() -> str:
    """Have imports use the second mount. Return its path, or "" if there is no littlefs."""
    try:
        from flashbdev import bdev

        vfs: Any = __import__("vfs")  # Its stubs are wrong.
        vfs.mount(vfs.VfsLfs2(bdev, readsize=_READ_BYTES), _POINT, readonly=True)
    except (ImportError, OSError):
        return ""
    sys.path[:] = [path if path == ".frozen" else _POINT + path for path in sys.path]
    package: Any = sys.modules["dotswarm_node"]
    package.__path__ = _POINT + "/" + package.__path__.lstrip("/")
    return _POINT


def end() -> None:
    """Put the port's own mount in the second's place, since packages remember where they are."""
    vfs: Any = __import__("vfs")
    vfs.umount(_POINT)
    vfs.mount(vfs.mount()[-1][0], _POINT)  # The root is listed last.
