"""Follows a board's serial port while the board changes between MicroPython and its bootloader.

On a chip's own USB, each of the two can be another USB device, with another name.
"""

import os
import time

from serial.tools.list_ports_common import ListPortInfo

from dotswarm._links import ports

_RETURN_SECONDS = 10
_POLL_SECONDS = 0.1


class BoardPort:
    """The port of one board. `name` is the last name under which it was seen."""

    def __init__(self, name: str) -> None:
        self.name = name
        present = ports.usb_ports()
        self._own = next((port for port in present if _is_called(port, name)), None)
        self._others = {_key(port) for port in present if port is not self._own}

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
