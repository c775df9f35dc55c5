"""The link over USB, on the REPL's own line.

Ctrl-C still stops the board, for `flash`, except while a host keeps the line's rate raised.
"""

import select
import struct
import sys
from time import sleep_us, ticks_diff, ticks_ms

import machine
import micropython

from dotswarm_protocol import hamming, line

from ..kernels.families import family

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interfaces import Kernels

_WAIT_MS = 5  # Short, since a packet on a gateway's radio does not end this wait.
_FLIP = bytes([line.FLIP])
_CTRL_C = 3
# Every write also goes to the UART, even on a chip's own USB, and one that finds the UART's 128
# bytes full sleeps until the next 10 ms tick. So a fast line is written in pieces, at its own pace.
_PIECE_BYTES = 63  # The USB of a C3 or C6 can hold back a write of 64.
_DRAIN_US = 12_000  # Those 128 bytes, at the lowest rate.


class SerialLink:
    """A `Link` over standard input and output, in the encoding of `dotswarm_protocol.line`."""

    connections = 1

    def __init__(self, frame_bytes: int) -> None:
        self.outbox = memoryview(bytearray(frame_bytes))
        self._packed = bytearray(line.packed_room(frame_bytes))
        self._unpacker = line.Unpacker(frame_bytes)
        self._reported = 0  # How many of the line's errors the host has been told of.
        self._baud = self._next_baud = line.BAUD
        self._heard_at = ticks_ms()  # When the last marker came.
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
        self._write(self.outbox, size)

    def receive(self) -> "memoryview | None":
        """Read the bytes that have come, echo any marker, and return a frame if one is complete."""
        unpacker, chunk = self._unpacker, self._chunk
        quiet_ms = ticks_diff(ticks_ms(), self._heard_at) if self._baud != line.BAUD else 0
        while count := self._read(self._input, chunk, len(chunk), self._poller, self._byte):
            unpacker.add(self._kernels.unpack, chunk, count)
            last, size, counts = chunk[count - 1], 0, unpacker.counts
            if line.DELIMITER <= last <= line.CODED:
                size = unpacker.end(last)
            while self._reported < counts[0] + counts[1]:
                self._reported += 1
                self._output.write(_FLIP)
            if size:
                if unpacker.frame[0]:
                    return unpacker.frame[:size]
                self._answer_rate_frame(size)
            elif 0 <= last - line.FIRST_MARKER < line.MARKERS:
                self._output.write(chunk, count - 1, 1)
                if self._next_baud != self._baud:
                    self._set_baud(self._next_baud)
                self._heard_at, quiet_ms = ticks_ms(), 0
                if count > 1:  # Lone markers pile up while a board is busy, and cost little.
                    break  # So that a steady stream cannot hold up the board's own work.
        if quiet_ms > line.SILENCE_MS:
            self._set_baud(line.BAUD)
        return None

    def wait(self) -> None:
        """Sleep until the link may have something to do, or for a short while."""
        self._poller.ipoll(_WAIT_MS)  # Unlike `poll`, this allocates nothing.

    def _write(self, frame: memoryview, size: int) -> None:
        packed = self._packed
        end = self._kernels.pack(frame, packed, hamming.TABLES, size, self._unpacker.was_coded)
        if self._baud == line.BAUD:
            self._output.write(packed, end)
            return
        for at in range(0, end, _PIECE_BYTES):
            count = min(_PIECE_BYTES, end - at)
            self._output.write(packed, at, count)
            sleep_us(count * 10_000_000 // self._baud)

    def _answer_rate_frame(self, size: int) -> None:
        frame = self._unpacker.frame
        _, version, baud = struct.unpack_from(line.RATE_FRAME, frame)
        # The chips with a DAC, the ESP32 and the S2, are those whose console has a clock of 1 MHz.
        most = line.BAUD if hasattr(machine, "DAC") else line.MAX_BAUD
        is_possible = line.BAUD <= baud <= most and size <= len(self.outbox)
        if version == line.RATE_VERSION and is_possible:
            self._next_baud = baud
            self._write(frame, size)

    def _set_baud(self, baud: int) -> None:
        sleep_us(_DRAIN_US)
        # Bytes at the wrong rate can read as Ctrl-C. That would leave a REPL that nobody can hear,
        # as even a soft reset keeps the rate.
        micropython.kbd_intr(-1)
        self._baud = self._next_baud = baud
        try:
            machine.UART(0, baud)
        except OSError:
            pass  # The port sets the rate, and then fails as the REPL's UART has no driver.
        if baud == line.BAUD:
            micropython.kbd_intr(_CTRL_C)


def open_link(settings: "dict[str, Any]", address: int) -> SerialLink:
    """Open the link that these settings describe."""
    return SerialLink(settings.get("frame_bytes", line.FRAME_BYTES))
