"""The files that make up the firmware on a board, by their paths. docs/boards.md lists them."""

import tempfile
from functools import cache
from hashlib import sha256
from pathlib import Path

from dotswarm_protocol import updating

from .compiler import compile_firmware

LIBRARY = "lib/"
MAIN_FILE = "main.py"
MAIN = b"from dotswarm_node.board import main\n\nmain()  # Ctrl-C stops it.\n"
LAUNCHER_FILE = "dotswarm_launcher.mpy"
STATE_FILE = f"{updating.FOLDER}/state"  # It exists while an update is under way.
# Few names, since a board keeps each for good.
UPDATABLE_MAIN = (
    f"""\
try:
    open("{STATE_FILE}").close()
except OSError:
    pass
else:  # An update is under way.
    __import__("dotswarm_launcher").run()
""".encode()
    + MAIN
)
# A hash of the firmware, which tells two of a version apart.
BUILD_FILE = "lib/dotswarm_node/build"
_BUILD_BYTES = 8
_LAUNCHER_MODULE = "lib/dotswarm_node/updates/launcher.mpy"


def board_files(arch: str | None, is_updatable: bool) -> dict[str, bytes]:
    """Return all that `flash` puts on a board but its settings and its sensor; main.py is last."""
    if not is_updatable:
        return _compiled(arch) | {MAIN_FILE: MAIN}
    launcher = _compiled(arch)[_LAUNCHER_MODULE]
    return update_files(arch) | {LAUNCHER_FILE: launcher, MAIN_FILE: UPDATABLE_MAIN}


def update_files(arch: str | None) -> dict[str, bytes]:
    """Return the files that an update of the firmware replaces."""
    return with_build(_compiled(arch))


def with_build(files: dict[str, bytes]) -> dict[str, bytes]:
    """Add the file with their hash to a firmware's files."""
    return files | {
        BUILD_FILE: sha256(repr(sorted(files.items())).encode()).digest()[:_BUILD_BYTES]
    }


@cache
def _compiled(arch: str | None) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        compile_firmware(Path(folder, LIBRARY), arch)
        compiled = sorted(Path(folder).rglob("*.mpy"))
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in compiled}
