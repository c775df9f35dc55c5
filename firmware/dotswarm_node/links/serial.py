"""The link over USB, on the REPL's own line. Ctrl-C still stops the board, for `flash`."""

import select
import sys

from dotswarm_protocol import hamming, line

from ..kernels.families import family

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interfaces import Kernels

_WAIT_MS = 5  # Short, since a packet on a gateway's radio does not end this wait.
_FLIP = bytes([line.FLIP])


class SerialLink:
    """A `Link` over standard input and output, in the encoding of `dotswarm_protocol.line`."""

    connections = 1

    def __init__(self, frame_bytes: int) -> None:
        self.outbox = memoryview(bytearray(frame_bytes))
        self._packed = bytearray(line.packed_room(frame_bytes))
        self._unpacker = line.Unpacker(frame_bytes)
        self._reported = 0  # How many of the line's errors the host has been told of.
        self._byte = bytearray(1)
        self._chunk = bytearray(line.CHUNK_BYTES)
        # The text streams would translate line ends.
        self._input: Any = sys.stdin.buffer
        self._output: Any = sys.stdout.buffer
        self._poller = select.poll()
        self._poller.register(self._input, select.POLLIN)

    def start(self, kernels: "Kernels") -> "list[int]":
        """Load the line's kernels. Return the list that counts bits corrected and frames lost."""
        self._kernels = family(kernels, "line")
        self._read = self._kernels.read
        if kernels.NAME == "machine":
            try:
                from ..kernels.machine_read import read

                self._read = read
            except ImportError as error:
                print("dotswarm: no machine code for the line:", error)
        return self._unpacker.counts

    def set_will(self, frame: bytes) -> None:
        """Ignore the last will, as no broker is there to deliver it."""

    def ready(self) -> bool:
        """Say that the outbox may be written, which is always so: `send` blocks."""
        return True

    def send(self, size: int) -> None:
        """Send the outbox's frame, with error correction if the host's last frame had it."""
        packed, coded = self._packed, self._unpacker.was_coded
        self._output.write(
            packed, self._kernels.pack(self.outbox, packed, hamming.TABLES, size, coded)
        )

    def receive(self) -> "memoryview | None":
        """Read the bytes that have come, echo any marker, and return a frame if one is complete."""
        unpacker, chunk = self._unpacker, self._chunk
        while count := self._read(self._input, chunk, len(chunk), self._poller, self._byte):
            unpacker.add(self._kernels.unpack, chunk, count)
            last, size, counts = chunk[count - 1], 0, unpacker.counts
            if line.DELIMITER <= last <= line.CODED:
                size = unpacker.end(last)
            while self._reported < counts[0] + counts[1]:
                self._reported += 1
                self._output.write(_FLIP)
            if size:
                return unpacker.frame[:size]
            if 0 <= last - line.FIRST_MARKER < line.MARKERS:
                self._output.write(chunk, count - 1, 1)
                break  # So that a steady stream cannot hold up the board's own work.
        return None

    def wait(self) -> None:
        """Sleep until the link may have something to do, or for a short while."""
        self._poller.ipoll(_WAIT_MS)  # Unlike `poll`, this allocates nothing.


def open_link(settings: "dict[str, Any]", address: int) -> SerialLink:
    """Open the link that these settings describe."""
    return SerialLink(settings.get("frame_bytes", line.FRAME_BYTES))
