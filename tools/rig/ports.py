"""USB serial ports that come and go, made of ptys.

A pty has no vendor id, and neither DTR nor RTS. `attach` gives a process both: pyserial then lists
the rig's ports in place of the computer's, and every change of a line reaches the port's board.
"""

import fcntl
import json
import os
import struct
import termios
import tty
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import serial
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

FOLDER_VARIABLE = "RIG_PORTS"
DTR, RTS = termios.TIOCM_DTR, termios.TIOCM_RTS
OPENED = 0x80  # Marks the state of the lines that comes from opening the port.


class Identity(NamedTuple):
    """What a USB device tells the computer about itself."""

    vid: int
    pid: int
    serial_number: str | None


class Port:
    """One appearance of a USB device, as the serial port `name` in the USB socket `location`."""

    def __init__(self, name: str, identity: Identity, location: str) -> None:
        self.identity = identity
        self.board_end, self._host_end = os.openpty()
        tty.setraw(self._host_end)
        os.set_blocking(self.board_end, False)
        self._name = name
        self._log = _log_of(Path(name).parent, self._host_end)
        self._log.write_bytes(b"")
        self._seen = 0
        os.symlink(os.ttyname(self._host_end), name)
        Path(f"{name}.new").write_text(json.dumps({**identity._asdict(), "location": location}))
        os.replace(f"{name}.new", f"{name}.usb")

    def line_changes(self) -> bytes:
        """Return each state of DTR and RTS that the host has set since the last call."""
        changes = self._log.read_bytes()[self._seen :]
        self._seen += len(changes)
        return changes

    def remove(self) -> None:
        """Take the port away, also from a program that has it open."""
        for path in (f"{self._name}.usb", self._name, self._log):
            os.remove(path)
        os.close(self.board_end)
        os.close(self._host_end)


def attach(folder: Path, patch: Callable[[Any, str, Any], None] = setattr) -> None:
    """Make this process see the ports in `folder` as USB ports. `patch` sets an attribute."""
    ioctl, open_port, close_port = fcntl.ioctl, serial.Serial.open, serial.Serial.close

    def record(descriptor: int, lines: int) -> None:
        with suppress(OSError):  # It is no port of the rig's, or has vanished.
            log = os.open(_log_of(folder, descriptor), os.O_WRONLY | os.O_APPEND)
            os.write(log, bytes([lines]))
            os.close(log)

    def control(descriptor: int, request: int, *arguments: Any) -> Any:
        if request not in (termios.TIOCMGET, termios.TIOCMSET, termios.TIOCMBIS, termios.TIOCMBIC):
            return ioctl(descriptor, request, *arguments)
        try:
            history = _log_of(folder, descriptor).read_bytes()
        except OSError:
            return ioctl(descriptor, request, *arguments)
        (given,) = struct.unpack("I", arguments[0])
        lines = history[-1] & (DTR | RTS) if history else 0
        if request == termios.TIOCMSET:
            record(descriptor, given & (DTR | RTS))
        elif request != termios.TIOCMGET:
            record(descriptor, lines | given if request == termios.TIOCMBIS else lines & ~given)
        return struct.pack("I", lines)

    def opening(port: serial.Serial) -> None:
        open_port(port)
        record(port.fileno(), OPENED | (DTR if port.dtr else 0) | (RTS if port.rts else 0))

    def closing(port: serial.Serial) -> None:
        if port.is_open:
            record(port.fileno(), 0)  # The system drops both lines.
        close_port(port)

    patch(fcntl, "ioctl", control)
    patch(serial.Serial, "open", opening)
    patch(serial.Serial, "close", closing)
    patch(list_ports, "comports", lambda *_, **__: _listed(folder))


def _listed(folder: Path) -> list[ListPortInfo]:
    found = []
    for path in folder.glob("*.usb"):
        with suppress(FileNotFoundError):
            port = ListPortInfo(str(path.with_suffix("")), skip_link_detection=True)
            vars(port).update(json.loads(path.read_text()))
            found.append(port)
    return found


def _log_of(folder: Path, descriptor: int) -> Path:
    """Return the file that holds the states of a pty's lines, a byte for each."""
    return folder / f"{Path(os.ttyname(descriptor)).name}.lines"
