"""Finding serial ports, and opening them with errors that say what to do."""

import errno
import os
import platform
from contextlib import suppress

import serial
from serial.tools.list_ports import comports
from serial.tools.list_ports_common import ListPortInfo

from dotswarm._common.errors import LinkError
from dotswarm._common.wording import listed
from dotswarm_protocol import line

ESPRESSIF, _SILICON_LABS = 0x303A, 0x10C4
# Espressif's own USB, and the bridges on ESP32 boards: Silicon Labs, WCH and FTDI.
_VENDORS = {ESPRESSIF, _SILICON_LABS, 0x1A86, 0x0403}
# A maker's factory firmware shows the maker's own id: Seeed, Adafruit, Arduino and SparkFun.
_VENDORS |= {0x2886, 0x239A, 0x2341, 0x1B4F}


def usb_ports() -> list[ListPortInfo]:
    """Return the serial ports that are on USB, sorted by name."""
    return sorted(port for port in comports() if port.vid is not None)


def likely_ports() -> list[str]:
    """Return the ports that may have an ESP32 behind them, without opening any."""
    return [port.device for port in usb_ports() if port.vid in _VENDORS]


def identities() -> dict[str, str]:
    """Return the vendor, product and serial number of what is behind each USB port."""
    return {
        port.device: f"{port.vid:04x}:{port.pid or 0:04x}:{port.serial_number or ''}"
        for port in usb_ports()
    }


def is_present(name: str) -> bool:
    """Say whether there is a port of this name, without opening it."""
    return os.path.exists(name) or any(port.device == name for port in comports())


def open_port(name: str, read_seconds: float) -> serial.Serial:
    """Open a port exclusively, without resetting its board where that can be avoided.

    Raises:
        LinkError: It does not open. The message names the cause and the remedy.
    """
    port = serial.Serial(None, line.BAUD, timeout=read_seconds, write_timeout=1, exclusive=True)
    try:
        port.port = name
        # RTS without DTR resets the chip. Drivers raise both at once, except the CP210x's on
        # Windows. Elsewhere, opening with both low would itself pass through that state.
        if platform.system() == "Windows" and _is_cp210x(name):
            port.dtr = port.rts = False
            port.open()
            port.dtr = True
            port.rts = True
        else:
            port.open()
    except (OSError, ValueError) as error:
        port.close()
        raise LinkError(_explain(name, error)) from None
    return port


def close_port(port: serial.Serial) -> None:
    """Close a port without resetting its board."""
    # RTS without DTR resets the chip, and Windows would drop DTR first. A pty has neither line.
    with suppress(OSError):
        port.rts = False
        port.dtr = False
    with suppress(OSError):
        port.close()


def _is_cp210x(name: str) -> bool:
    return any(port.device == name.upper() and port.vid == _SILICON_LABS for port in usb_ports())


def _explain(name: str, error: Exception) -> str:
    # On Windows, pyserial keeps only the text of the cause, and "denied" means in use.
    code, text = getattr(error, "errno", None), str(error)
    if code in (errno.ENOENT, errno.ENODEV, errno.ENXIO) or "FileNotFoundError" in text:
        others = likely_ports()
        remedy = f"try {listed(others)}" if others else "plug the board in, with a data cable"
        return f"There is no serial port {name}; {remedy}."
    if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in text:
        return (
            f"The port {name} is in use; close the program that has it, such as a serial monitor."
        )
    if code in (errno.EACCES, errno.EPERM):
        return (
            f"You may not open {name}; join the group that owns it "
            "(sudo usermod -aG dialout $USER, or uucp on Arch) and log in again."
        )
    cause = os.strerror(code) if code else text
    return f"{name} does not open as a serial port ({cause}); check the name, or replug the board."
