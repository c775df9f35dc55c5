"""Finds MicroPython and Mosquitto: on PATH, else conda-forge's builds in the user's cache."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from dotswarm._common.errors import LinkError
from dotswarm._settings.folders import cache_folder

from .compiler import architecture, can_run_firmware

_FETCH_SECONDS = 600
_PROBE = "import sys; i = sys.implementation; print(i.version[0], i.version[1], i._mpy)"


@dataclass(frozen=True)
class MicroPython:
    """A MicroPython executable, and its architecture for machine code, if it has one."""

    path: str
    arch: str | None


@cache
def micropython() -> MicroPython:
    """Return a MicroPython that can run the firmware, fetching one if PATH has none."""
    found = _probe(shutil.which("micropython"))
    found = found or _probe(_fetch("micropython", "1.29.*", "MicroPython 1.29"))
    if found is None:
        raise LinkError(f"The MicroPython in {cache_folder()} does not run. Delete that folder.")
    return found


@cache
def mosquitto() -> str:
    """Return the path of Mosquitto 2 or later, fetching it if none is installed."""
    # Its installers put it in folders that are often not on a user's PATH.
    usual = ["/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin", r"C:\Program Files\mosquitto"]
    path = shutil.which("mosquitto") or shutil.which("mosquitto", path=os.pathsep.join(usual))
    if path and re.search(r"version (?![01]\.)\d", _output(path, "-h")):
        return path
    return _fetch("mosquitto", ">=2", "Mosquitto 2")


def _probe(path: str | None) -> MicroPython | None:
    words = re.fullmatch(r"(\d+) (\d+) (\d+)\s*", _output(path, "-c", _PROBE)) if path else None
    if path is None or words is None:
        return None
    major, minor, mpy = map(int, words.groups())
    if not can_run_firmware((major, minor), mpy):
        return None
    return MicroPython(path, architecture(mpy))


def _output(*command: str) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")


def _fetch(name: str, versions: str, title: str) -> str:
    folder = cache_folder() / title.lower().replace(" ", "-")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / "complete").exists():
                _install(folder, f"{name} {versions}", title)
    except OSError as error:
        raise LinkError(
            f"Cannot keep {title} in {folder.parent}: {error.strerror}. "
            "Set DOTSWARM_CACHE to a folder that you can write to."
        ) from None
    search_path = os.pathsep.join(str(folder / part) for part in ("bin", "sbin", "Library/bin"))
    if (path := shutil.which(name, path=search_path)) is None:
        raise LinkError(f"{folder} has lost its {name}. Delete that folder, and try again.")
    return path


def _install(folder: Path, spec: str, title: str) -> None:
    if find_spec("rattler") is None:
        raise LinkError(
            f"{title} is not on PATH. Install it, or let dotswarm fetch it from conda-forge: "
            "pip install py-rattler."
        )
    print(f"Fetching {title} from conda-forge, once.", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-P", str(Path(__file__).with_name("conda.py")), str(folder), spec]
    try:
        subprocess.run(command, capture_output=True, text=True, timeout=_FETCH_SECONDS, check=True)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        lines = error.stderr.strip().splitlines() if isinstance(error.stderr, str) else []
        raise LinkError(
            f"{title} is not on PATH, and fetching it from conda-forge failed "
            f"({lines[-1] if lines else 'no answer'}). Check the network, or install it yourself."
        ) from None
    (folder / "complete").touch()
