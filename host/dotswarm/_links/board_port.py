"""Follows a board's serial port when it vanishes, and comes back under another name.

That happens when a board is replugged. On a chip's own USB, MicroPython and the bootloader can also
be two USB devices.
"""

import os
import time

from serial.tools.list_ports_common import ListPortInfo

from . import ports

_RETURN_SECONDS = 10
_POLL_SECONDS = 0.1
# Espressif's products: the USB-Serial/JTAG of a C3, C6 or S3, and MicroPython's USB on an S3.
_CHIPS_OWN_USB = 0x1001, 0x4001


class BoardPort:
    """The port of one board. `name` is the last name under which it was seen."""

    def __init__(self, name: str) -> None:
        self.name = name
        present = ports.usb_ports()
        self._own = next((port for port in present if _is_called(port, name)), None)
        self._others = {_key(port) for port in present if port is not self._own}

    @property
    def is_chips_own(self) -> bool:
        """Whether the port is an ESP32's own USB, and not a bridge to its UART."""
        own = self._own
        return own is not None and own.vid == ports.ESPRESSIF and own.pid in _CHIPS_OWN_USB

    def find(self) -> bool:
        """Bring `name` up to date, and say whether the port is there now."""
        if (own := self._own) is None:
            return True  # It is not on USB, so its name cannot change.
        found = [
            port
            for port in ports.usb_ports()
            if _key(port) not in self._others and _may_be_one_board(port, own)
        ]
        found = [port for port in found if _key(port) == _key(own)] or found
        if len(found) != 1:
            return False
        self._own = found[0]
        if not _is_called(self._own, self.name):
            self.name = self._own.device
        return True

    def await_return(self) -> bool:
        """If the port has gone or become another device, wait for it. Say whether it came back."""
        if self._own is None or _key(self._own) in map(_key, ports.usb_ports()):
            return False
        deadline = time.monotonic() + _RETURN_SECONDS
        while not self.find():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True


def _key(port: ListPortInfo) -> tuple[object, ...]:
    return port.device, port.vid, port.pid, port.serial_number


def _is_called(port: ListPortInfo, name: str) -> bool:
    """Say whether `name` is the port's, a link to it, or its twin on macOS."""
    return os.path.realpath(port.device) == os.path.realpath(name.replace("/dev/tty.", "/dev/cu."))


def _may_be_one_board(new: ListPortInfo, old: ListPortInfo) -> bool:
    """Tell a board that has come back from one that was plugged in meanwhile."""
    # Both of an ESP32's own USB devices have a serial number that starts with its MAC address.
    macs = {(port.serial_number or "").replace(":", "").lower()[:12] for port in (new, old)}
    if len(macs) == 1 and len(macs.pop()) == 12:
        return True
    if new.location and old.location:
        return new.location.partition(":")[0] == old.location.partition(":")[0]  # The USB socket.
    return new.vid in (old.vid, ports.ESPRESSIF)
