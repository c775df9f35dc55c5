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

_OLDEST_PYTHON = 3, 11


def prepare(for_checks: bool) -> None:
    """Install the project, and the checking tools if asked, unless they are up to date."""
    if sys.version_info < _OLDEST_PYTHON:
        sys.exit("dotswarm needs Python 3.11 or later. Run this with a newer one.")
    import tomllib

    text = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    groups = tomllib.loads(text)["dependency-groups"]
    state = hashlib.sha256(f"{ROOT}{text}".encode()).hexdigest()
    steps = {"project": ["--editable", f"{ROOT}[flash,micropython,plot]"]}
    if for_checks:
        steps["check"] = groups["check"]
        steps["stubs"] = ["--upgrade", "--target", str(STUBS), *groups["stubs"]]

    if not PYTHON.exists() or not (VENV / "project.installed").exists():
        _run([sys.executable, "-m", "venv", "--clear", str(VENV)], "make .venv")
    for name, arguments in steps.items():
        stamp = VENV / f"{name}.installed"
        if not stamp.exists() or stamp.read_text() != state:
            print(f"Installing into .venv: {name}", file=sys.stderr)
            pip = [str(PYTHON), "-m", "pip", "--disable-pip-version-check", "--quiet"]
            _run([*pip, "install", *arguments], f"install {name}")
            stamp.write_text(state)


def hand_over(*arguments: str) -> None:
    """Go on in the environment's Python."""
    if os.name == "nt":  # There, exec does not wait for the new program.
        sys.exit(subprocess.call([PYTHON, *arguments]))
    os.execv(PYTHON, [str(PYTHON), *arguments])


def _run(command: list[str], purpose: str) -> None:
    if subprocess.call(command, stdout=sys.stderr):
        sys.exit(f"Could not {purpose}; the lines above say why.")
