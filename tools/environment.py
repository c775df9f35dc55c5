"""Makes the checkout's own virtual environment, with nothing but Python."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STUBS = VENV / "micropython-stubs"
PINNED = ROOT / "tools/pinned.txt"

_OLDEST_PYTHON = 3, 11


def prepare(for_checks: bool) -> None:
    """Install the project into .venv, unless it is up to date.

    For the checks, first install every package at the version in tools/pinned.txt.
    """
    if sys.version_info < _OLDEST_PYTHON:
        sys.exit("dotswarm needs Python 3.11 or later. Run this with a newer one.")
    import tomllib

    text = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    state = hashlib.sha256(f"{ROOT}{text}".encode() + PINNED.read_bytes()).hexdigest()
    project = ["--editable", f"{ROOT}[flash,micropython,networks,plot,rv32,serve]"]
    steps = {"project": project}
    if for_checks:
        stubs = tomllib.loads(text)["dependency-groups"]["stubs"]
        steps = {
            "pinned": ["--no-deps", "--requirement", str(PINNED)],
            "project": ["--no-build-isolation", *project],  # The build backend is pinned too.
            "stubs": ["--upgrade", "--target", str(STUBS), *stubs],
        }

    if not PYTHON.exists() or not any(VENV.glob("*.installed")):
        _run([sys.executable, "-m", "venv", "--clear", str(VENV)], "make .venv")
    for name, arguments in steps.items():
        stamp = VENV / f"{name}.installed"
        if not stamp.exists() or stamp.read_text() != state:
            print(f"Installing into .venv: {name}", file=sys.stderr)
            pip = [str(PYTHON), "-m", "pip", "--disable-pip-version-check", "--quiet"]
            _run([*pip, "install", *arguments], f"install {name}")
            stamp.write_text(state)


def hand_over(*arguments: str) -> None:
    """Replace this process by the environment's Python, run with these arguments."""
    if os.name == "nt":  # There, exec does not wait for the new program.
        sys.exit(subprocess.call([PYTHON, *arguments]))
    os.execv(PYTHON, [str(PYTHON), *arguments])


def _run(command: list[str], purpose: str) -> None:
    """Run a command, and show its output only if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout)
        sys.exit(f"Could not {purpose}; the lines above say why.")
