"""Finding serial ports, and opening them with errors that say what to do."""

import errno
import os
from contextlib import suppress

import serial
from serial.tools.list_ports import comports
from serial.tools.list_ports_common import ListPortInfo

from dotswarm._common.errors import LinkError
from dotswarm._common.wording import listed
from dotswarm_protocol import line

ESPRESSIF = 0x303A
# Espressif's own USB, and the bridges on ESP32 boards: Silicon Labs, WCH and FTDI.
_VENDORS = {ESPRESSIF, 0x10C4, 0x1A86, 0x0403}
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


def open_port(name: str, read_seconds: float) -> serial.Serial:
    """Open a port exclusively, or raise a LinkError that names the cause and the remedy."""
    try:
        return serial.Serial(name, line.BAUD, timeout=read_seconds, write_timeout=1, exclusive=True)
    except (OSError, ValueError) as error:
        raise LinkError(_explain(name, error)) from None


def close_port(port: serial.Serial) -> None:
    """Close a port without resetting its board."""
    # RTS without DTR resets the chip, and Windows would drop DTR first. A pty has neither line.
    with suppress(OSError):
        port.rts = False
        port.dtr = False
    with suppress(OSError):
        port.close()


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
