"""The link over USB, on the REPL's own line. Ctrl-C still stops the board, for `flash`."""

import select
import sys

from dotswarm_protocol import line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WAIT_MS = 5  # Short, as a gateway's radio cannot end the wait.
_FLIP = bytes([line.FLIP])


class SerialLink:
    connections = 1

    def __init__(self, frame_bytes: int) -> None:
        self.outbox = memoryview(bytearray(frame_bytes))
        self._packed = bytearray(line.packed_room(frame_bytes))
        self._unpacker = line.Unpacker(frame_bytes)
        self.counts = self._unpacker.counts
        self._reported = 0  # Of those.
        self._byte = bytearray(1)
        # The text streams would translate line ends.
        self._input: Any = sys.stdin.buffer
        self._output: Any = sys.stdout.buffer
        self._poller = select.poll()
        self._poller.register(self._input, select.POLLIN)

    def set_will(self, frame: bytes) -> None:
        pass  # There is no one to deliver it.

    def ready(self) -> bool:
        return True

    def send(self, size: int) -> None:
        self._output.write(
            self._packed, line.pack(self.outbox, size, self._packed, self._unpacker.was_coded)
        )

    def receive(self) -> "memoryview | None":
        # A read blocks until its buffer is full, and a poll promises only one byte.
        while self._readable(0) and self._input.readinto(self._byte):
            byte = self._byte[0]
            if 0 <= byte - line.FIRST_MARKER < line.MARKERS:
                self._output.write(self._byte)
                return None  # So that a steady stream cannot hold up the board's own work.
            size = self._unpacker.feed(byte)
            if self._reported < self.counts[0] + self.counts[1]:
                self._reported += 1
                self._output.write(_FLIP)
            if size:
                return self._unpacker.frame[:size]
        return None

    def wait(self) -> None:
        self._readable(_WAIT_MS)

    def _readable(self, timeout_ms: int) -> bool:
        for _ in self._poller.ipoll(timeout_ms):  # Unlike `poll`, this allocates nothing.
            return True
        return False


def open_link(settings: "dict[str, Any]", address: int) -> SerialLink:
    return SerialLink(settings.get("frame_bytes", line.FRAME_BYTES))
