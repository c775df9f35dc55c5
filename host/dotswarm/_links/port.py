"""One board's serial port: a thread that reads it, feeds it, and reopens it when it fails."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import serial

from dotswarm._common.errors import LinkError

from .board_port import BoardPort
from .line_end import TICK_SECONDS, LineEnd
from .ports import close_port, is_present, open_port

_REOPEN_SECONDS = 0.2


class Port:
    """An open serial port to one board. Its own thread passes each frame received to `deliver`.

    If the port vanishes, `trouble` says so until its device is back, under any name.
    """

    def __init__(self, name: str, deliver: "Callable[[Port, bytes], None]") -> None:
        self.name = name
        self.trouble: LinkError | None = None
        self._deliver = deliver
        self._device = BoardPort(name)
        self._serial: serial.Serial | None = open_port(name, TICK_SECONDS)
        self.line = LineEnd(self._device.is_chips_own)  # Other threads only read its attributes.
        self._lock = threading.Lock()  # Protects the line, writing and closing.
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name=f"dotswarm {name}", daemon=True)
        self._thread.start()

    def send(self, frame: bytes) -> None:
        """Queue a frame for the board, and write as much as flow control allows."""
        with self._lock:
            self.line.send(frame)
            self._feed()

    def leave(self) -> None:
        """Start to put the line back to the rate at which other programs expect it."""
        with self._lock:
            self.line.leave()
            self._feed()

    def stop(self) -> None:
        """Ask the thread to close the port and end."""
        self._closing.set()

    def join(self) -> None:
        """Wait for the thread to end."""
        self._thread.join()

    def _serve(self) -> None:
        while not self._closing.is_set():
            try:
                port = self._serial or self._reopen()
                with self._lock:
                    self._feed()
                data = port.read(port.in_waiting or 1)
                with self._lock:
                    received = self.line.receive(data, time.monotonic())
                for frame in received:
                    self._deliver(self, frame)
            except (OSError, LinkError) as error:
                self.trouble = error if isinstance(error, LinkError) else self._gone()
                self._drop()
                self._closing.wait(_REOPEN_SECONDS)
        self._drop()

    def _reopen(self) -> serial.Serial:
        # Two bridges of one kind may swap names, so whatever has the old name is tried too.
        name = self._device.name if self._device.find() else self.name
        if not is_present(name):
            raise self._gone()
        port = open_port(name, TICK_SECONDS)
        self.name, self._serial, self.trouble = name, port, None
        return port

    def _gone(self) -> LinkError:
        return LinkError(
            f"The port {self.name} is gone; check the board's cable and power, and plug it in."
        )

    def _drop(self) -> None:
        with self._lock:
            if self._serial is not None:
                close_port(self._serial)
            self._serial = None
            self.line.restart()

    def _feed(self) -> None:
        if (port := self._serial) is None:
            return
        data = self.line.take(time.monotonic())
        if port.baudrate != self.line.port_baud:
            # Each system refuses a rate with an error of its own. That rate then fails its test.
            with suppress(Exception):
                port.baudrate = self.line.port_baud
        if data:
            with suppress(OSError):  # If the port is really gone, the next read says so.
                port.write(data)
