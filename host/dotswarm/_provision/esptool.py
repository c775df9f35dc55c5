"""Runs esptool. It is a subprocess and never imported, because it is under the GPL."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from dotswarm._common.errors import BoardError, Error
from dotswarm._links.board_port import BoardPort

from .chips import Chip, recognise

_BAUDS = 460800, 115200  # Some cables and bridges manage only the second.
_IDENTIFY_SECONDS, _WRITE_SECONDS = 90, 900
# After BOOT was held, a reset over the chip's own USB leads back to the bootloader, and only the
# watchdog's gets out. A C6 has none that is safe. This is what to run before that reset: on an S3
# it clears FORCE_DOWNLOAD_BOOT, by which MicroPython hands over to the bootloader.
_BEFORE_WATCHDOG = {"ESP32-C3": ["read-mac"], "ESP32-S3": ["write-mem", "0x6000812C", "0", "1"]}


def identify(port: BoardPort) -> Chip:
    """Start the bootloader on a port, and ask it which chip it is, or raise BoardError.

    The chip stays in its bootloader, since each reset can make its port vanish.
    """
    arguments = ["--after", "no-reset", "flash-id"]
    report, problem = _run(port, arguments, _IDENTIFY_SECONDS)
    if problem and port.await_return():  # The bootloader has started, as another USB device.
        report, problem = _run(port, arguments, _IDENTIFY_SECONDS)
    if problem:
        raise BoardError(
            f"No ESP32's bootloader answers on {port.name} ({problem}); hold the board's BOOT "
            "button while you plug it in, and run flash again."
        )
    try:
        return recognise(report, port.name)
    except BoardError:
        release(port)
        raise


def install(port: BoardPort, chip: Chip, image: Path) -> None:
    """Erase the whole flash, write an image, and start it. esptool checks what it wrote by hash."""
    name = chip.family.name.lower().replace("-", "")
    command = _BEFORE_WATCHDOG.get(chip.family.name) if chip.on_own_usb else None
    for baud in _BAUDS:
        arguments = ["--chip", name, "--baud", str(baud)]
        arguments += ["--after", "no-reset" if command else "hard-reset", "write-flash"]
        arguments += ["--erase-all", hex(chip.family.offset), str(image.absolute())]
        if not (problem := _run(port, arguments, _WRITE_SECONDS)[1]):
            break
        port.await_return()
    else:
        raise BoardError(
            f"esptool could not write to {port.name} ({problem}); try another cable or USB port, "
            "and run flash again."
        )
    if command:  # It may well fail as the port vanishes. Only MicroPython's answer tells.
        _run(port, ["--chip", name, "--after", "watchdog-reset", *command], _IDENTIFY_SECONDS)


def release(port: BoardPort) -> None:
    """Undo `identify`: let the chip run its old program, unless BOOT started its bootloader."""
    _run(port, ["--after", "hard-reset", "read-mac"], _IDENTIFY_SECONDS)


def _run(port: BoardPort, arguments: list[str], seconds: float) -> tuple[str, str | None]:
    """Return what esptool printed, and its complaint if it failed."""
    if find_spec("esptool") is None:
        raise Error("Installing MicroPython on a board needs esptool; run: pip install esptool")
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "esptool", "--port", port.name, *arguments],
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
