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
    """A `Link` over standard input and output, in the encoding of `dotswarm_protocol.line`."""

    connections = 1

    def __init__(self, frame_bytes: int) -> None:
        self.outbox = memoryview(bytearray(frame_bytes))
        self._packed = bytearray(line.packed_room(frame_bytes))
        self._unpacker = line.Unpacker(frame_bytes)
        self.counts = self._unpacker.counts
        self._reported = 0  # How many of those errors the host has been told of.
        self._byte = bytearray(1)
        # The text streams would translate line ends.
        self._input: Any = sys.stdin.buffer
        self._output: Any = sys.stdout.buffer
        self._poller = select.poll()
        self._poller.register(self._input, select.POLLIN)

    def set_will(self, frame: bytes) -> None:
        """Ignore the last will, as no broker is there to deliver it."""

    def ready(self) -> bool:
        """Say that the outbox may be written, which is always so: `send` blocks."""
        return True

    def send(self, size: int) -> None:
        """Send the outbox's frame, with error correction if the host's last frame had it."""
        self._output.write(
            self._packed, line.pack(self.outbox, size, self._packed, self._unpacker.was_coded)
        )

    def receive(self) -> "memoryview | None":
        """Read the bytes that have come, echo any marker, and return a frame if one is complete."""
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
        """Sleep until the link may have something to do, or for a short while."""
        self._readable(_WAIT_MS)

    def _readable(self, timeout_ms: int) -> bool:
        for _ in self._poller.ipoll(timeout_ms):  # Unlike `poll`, this allocates nothing.
            return True
        return False


def open_link(settings: "dict[str, Any]", address: int) -> SerialLink:
    """Open the link that these settings describe."""
    return SerialLink(settings.get("frame_bytes", line.FRAME_BYTES))
