"""Copies the firmware to a board, changing only what differs.

main.py is removed first and written last, so a board never boots a mix of two versions: one that
was interrupted boots to its REPL, and the next run finishes the work.
"""

import hashlib
import json
from collections.abc import Callable
from itertools import count
from pathlib import PurePosixPath

from dotswarm._common.errors import BoardError
from dotswarm._common.progress import progress
from dotswarm_protocol import updating

from .compiler import PACKAGES
from .config import VERSION, Config, is_sound
from .layout import LAUNCHER_FILE, LIBRARY, MAIN, MAIN_FILE, UPDATABLE_MAIN, board_files
from .repl import Repl

CONFIG_FILE = "dotswarm.json"
# Not in the root folder: littlefs rereads that folder's log for every path, and each copy would
# lengthen it.
SCRATCH_FOLDER = "dotswarm_new"
SCRATCH_FILE = f"{SCRATCH_FOLDER}/part"
_MOST_CONFIG_BYTES = 16384
_PIECE_BYTES = 4096

_HELPERS = """\
import binascii, hashlib, os
def hashes(path):
    try:
        folder = os.stat(path)[0] & 0x4000
    except OSError:
        return {}
    found = {}
    if folder:
        for name in os.listdir(path):
            found.update(hashes(path + "/" + name))
    else:
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while block := file.read(512):
                digest.update(block)
        found[path] = binascii.hexlify(digest.digest()).decode()
    return found
def make(folders):
    for folder in folders:
        try:
            os.mkdir(folder)
        except OSError:
            pass
"""


def read_config(repl: Repl, note: Callable[[str], None]) -> Config:
    """Return the configuration on a board, or an empty one if it has none that can be used."""
    data = read_file(repl, CONFIG_FILE, _MOST_CONFIG_BYTES)
    try:
        config = json.loads(data)
        version = config["version"]
    except (ValueError, TypeError, KeyError):
        config, version = {}, VERSION
    if version != VERSION:
        raise BoardError(
            f"The board on {repl.port} has a configuration of version {version}, from a later "
            "dotswarm; upgrade this one, or start afresh with --erase."
        )
    if is_sound(config):
        return dict(config)
    if data:
        note(f"{repl.port}: its settings are damaged, and are now {_set_aside(repl, CONFIG_FILE)}.")
    return {}


def read_file(repl: Repl, path: str, most_bytes: int) -> bytes:
    """Return a board's file, or nothing if it is missing. Reading stops after `most_bytes`."""
    data = b""
    while len(data) < most_bytes and not len(data) % _PIECE_BYTES:
        piece = repl.evaluate(
            f"try:\n with open({path!r}, 'rb') as f:\n"
            f"  f.seek({len(data)}); print(f.read({_PIECE_BYTES}))\n"
            "except OSError: print(b'')"
        )
        if not piece:
            break
        data += piece
    return data


def deploy(
    repl: Repl,
    arch: str | None,
    config: Config,
    files: dict[str, bytes],
    note: Callable[[str], None],
) -> list[str]:
    """Put the firmware, its configuration and the user's own `files` on a board.

    Files of another version of the firmware are removed, and so is any unfinished update. Return
    the paths whose contents differed.
    """
    is_updatable = "update_key" in config
    wanted = {CONFIG_FILE: json.dumps(config, sort_keys=True, ensure_ascii=False).encode()}
    wanted |= files | board_files(arch, is_updatable)
    repl.run(_HELPERS)
    present: dict[str, str] = {}
    for path in (
        CONFIG_FILE,
        MAIN_FILE,
        SCRATCH_FILE,
        LAUNCHER_FILE,
        updating.FOLDER,
        *files,
        *(LIBRARY + name for name in PACKAGES),
    ):
        present |= repl.evaluate(f"print(hashes({path!r}))")
    stale = sorted(present.keys() - wanted.keys())
    changed = [path for path, data in wanted.items() if present.get(path) != _hash(data)]
    if not changed and not stale:
        return []

    if present.get(MAIN_FILE) in (_hash(MAIN), _hash(UPDATABLE_MAIN)):
        repl.run(f"os.remove({MAIN_FILE!r})")
    elif MAIN_FILE in present:
        note(f"{repl.port}: its own main.py is now {_set_aside(repl, MAIN_FILE)}.")
    for path in stale:
        repl.run(f"os.remove({path!r})")
    folders = [SCRATCH_FOLDER, updating.FOLDER] if is_updatable else [SCRATCH_FOLDER]
    repl.run(f"make({folders!r})")
    paths = list(dict.fromkeys([*changed, MAIN_FILE]))
    with progress("Copying", sum(len(wanted[path]) for path in paths), in_bytes=True) as advance:
        for path in paths:
            _copy(repl, path, wanted[path])
            advance(len(wanted[path]))
    return changed


def _set_aside(repl: Repl, path: str) -> str:
    """Rename a file on the board to an unused name, and return that name."""
    taken = repl.evaluate("import os; print(os.listdir())")
    name = next(name for n in count(1) if (name := path.replace(".", f"_old{n}.")) not in taken)
    repl.run(f"os.rename({path!r}, {name!r})")
    return name


def _copy(repl: Repl, path: str, data: bytes) -> None:
    """Write a file under a temporary name, check its hash, and then rename it."""
    repl.write(SCRATCH_FILE, data)
    if repl.evaluate(f"print(hashes({SCRATCH_FILE!r}))").get(SCRATCH_FILE) != _hash(data):
        raise BoardError(
            f"{path} arrived damaged on {repl.port}; try another cable, and run flash again."
        )
    folders = [str(folder) for folder in reversed(PurePosixPath(path).parents)][1:]
    repl.run(f"make({folders!r})\nos.rename({SCRATCH_FILE!r}, {path!r})")


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
