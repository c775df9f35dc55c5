"""Runs esptool. It is a subprocess and never imported, because it is under the GPL."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from dotswarm._common.errors import BoardError, Error

from .chips import Chip, recognise

_BAUDS = 460800, 115200  # Some cables and bridges manage only the second.
_IDENTIFY_SECONDS, _WRITE_SECONDS = 90, 900


def identify(port: str) -> Chip:
    """Ask the bootloader on a port which chip it is, or raise BoardError."""
    report, problem = _run(["--port", port, "flash-id"], _IDENTIFY_SECONDS)
    if problem:
        raise BoardError(
            f"Neither MicroPython nor an ESP32's bootloader answers on {port} ({problem}); hold "
            "the board's BOOT button while you plug it in, and run flash again."
        )
    return recognise(report, port)


def install(port: str, chip: Chip, image: Path) -> None:
    """Erase the whole flash, and write an image. esptool checks what it wrote by hash."""
    name = chip.family.name.lower().replace("-", "")
    for baud in _BAUDS:
        arguments = ["--chip", name, "--port", port, "--baud", str(baud), "write-flash"]
        arguments += ["--erase-all", hex(chip.family.offset), str(image.absolute())]
        if not (problem := _run(arguments, _WRITE_SECONDS)[1]):
            return
    raise BoardError(
        f"esptool could not write to {port} ({problem}); try another cable or USB port, and run "
        "flash again."
    )


def _run(arguments: list[str], seconds: float) -> tuple[str, str | None]:
    """Return what esptool printed, and its complaint if it failed."""
    if find_spec("esptool") is None:
        raise Error("Installing MicroPython on a board needs esptool; run: pip install esptool")
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "esptool", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "NO_COLOR": "1", "COLUMNS": "500", "PYTHONIOENCODING": "utf-8"},
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return "", "it did not finish"
    output = done.stdout.decode(errors="replace")
    if not done.returncode:
        return output, None
    complaints = re.findall(r"error occurred: *(.+)", output) or output.strip().splitlines()
    return output, complaints[-1].strip().rstrip(".") if complaints else "it said nothing"
