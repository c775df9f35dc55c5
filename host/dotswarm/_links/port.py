"""One board's serial port: a thread that reads it, feeds it, and reopens it when it fails."""

import threading
import time
from collections.abc import Callable

import serial

from dotswarm._common.errors import LinkError
from dotswarm_protocol import air, line, packing

from .flow_control import FlowControl
from .meter import Meter
from .ports import close_port, open_port

_READ_SECONDS = 0.05
_REOPEN_SECONDS = 0.2
_LINE_CHARACTERS = 200


class Port:
    """An open serial port to one board. Its own thread passes each frame received to `deliver`."""

    def __init__(self, name: str, deliver: "Callable[[Port, bytes], None]") -> None:
        self.name = name
        self.answered = False  # The board has echoed a marker, so it runs our firmware.
        self.last_text = ""  # The last line that the board printed.
        self.trouble: LinkError | None = None
        self.meter = Meter()
        self._deliver = deliver
        self._serial: serial.Serial | None = open_port(name, _READ_SECONDS)
        self._lock = threading.Lock()  # Protects the flow control, writing and closing.
        self._flow_control = FlowControl()
        self._unpacker = line.Unpacker(air.FRAME_BYTES)
        self._text = ""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name=f"dotswarm {name}", daemon=True)
        self._thread.start()

    def send(self, frame: bytes) -> None:
        """Queue a frame for the board, and write as much as flow control allows."""
        with self._lock:
            data = packing.packed(frame, self.meter.coded)
            self.meter.note(len(data), 0)
            self._flow_control.add(data)
            self._feed()

    def idle(self) -> bool:
        """Say whether the board has confirmed every queued byte, or has stopped reading."""
        return self._flow_control.idle()

    def stop(self) -> None:
        """Ask the thread to close the port and end."""
        self._closing.set()

    def join(self) -> None:
        """Wait for the thread to end."""
        self._thread.join()

    def _serve(self) -> None:
        while not self._closing.is_set():
            try:
                if self._serial is None:
                    self._serial, self.trouble = open_port(self.name, _READ_SECONDS), None
                with self._lock:
                    self._feed()
                self._digest(self._serial.read(self._serial.in_waiting or 1))
            except (OSError, LinkError) as error:
                self._drop(error)
                self._closing.wait(_REOPEN_SECONDS)
        self._drop(None)

    def _drop(self, error: Exception | None) -> None:
        if isinstance(error, LinkError):
            self.trouble = error
        with self._lock:
            if self._serial is not None:
                close_port(self._serial)
            self._serial, self._flow_control = None, FlowControl()

    def _feed(self) -> None:
        if self._serial is not None and (data := self._flow_control.take(time.monotonic())):
            try:
                self._serial.write(data)
            except OSError:
                return  # If the port is really gone, the next read says so.

    def _digest(self, data: bytes) -> None:
        """Sort received bytes into frames, echoed markers and printed text."""
        flips = data.count(line.FLIP) - sum(self._unpacker.counts)
        for byte in data:
            if 0 <= byte - line.FIRST_MARKER < line.MARKERS:
                with self._lock:
                    self._flow_control.echo(byte, time.monotonic())
                    self.answered = self.answered or not self._flow_control.stalled
            elif byte == ord("\n"):
                self.last_text, self._text = self._text.strip() or self.last_text, ""
            elif 32 <= byte < 127 and len(self._text) < _LINE_CHARACTERS:
                self._text += chr(byte)
        for frame in packing.unpacked(self._unpacker, data):
            self._deliver(self, frame)
        with self._lock:
            self.meter.note(len(data), flips + sum(self._unpacker.counts))
