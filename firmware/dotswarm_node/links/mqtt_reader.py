"""Cuts the broker's byte stream into packets, in one fixed buffer."""

import errno

TYPE_CHECKING = False
if TYPE_CHECKING:
    from socket import socket


class PacketReader:
    """Reads MQTT packets from a non-blocking stream, and skips any that outgrow its buffer."""

    def __init__(self, size: int) -> None:
        self._buffer = memoryview(bytearray(size))
        self.reset()

    def reset(self) -> None:
        """Forget what has been read, for a new connection."""
        self._start = 0
        self._end = 0
        self._skip = 0  # What is still to come of a packet too large to hold.

    def read(self, stream: "socket") -> "tuple[int, memoryview] | None":
        """Return the next packet's first byte and body, or None if it has not all come.

        With nothing to read this allocates nothing. A stream that ended raises OSError.
        """
        packet = self._cut()
        if packet is None and self._fill(stream):
            packet = self._cut()
        return packet

    def has_packet(self) -> bool:
        """Say whether `read` can go on without another byte from the stream."""
        return self._start < self._end and 0 < self._measure()[1] <= self._end

    def _fill(self, stream: "socket") -> bool:
        buffer, held = self._buffer, self._end - self._start
        if held and self._start:
            buffer[:held] = buffer[self._start : self._end]
        self._start, self._end = 0, held
        count = stream.readinto(buffer[held:] if held else buffer)
        if count is None:
            return False
        if count == 0:
            raise OSError(errno.ECONNRESET)
        self._end += count
        self._start = min(self._skip, count)
        self._skip -= self._start
        return True

    def _cut(self) -> "tuple[int, memoryview] | None":
        if self._start == self._end:
            return None
        start = self._start
        body, end = self._measure()
        if end - start > len(self._buffer):
            self._skip, self._start = end - self._end, self._end
        elif 0 < end <= self._end:
            self._start = end
            return self._buffer[start], self._buffer[body:end]
        return None

    def _measure(self) -> "tuple[int, int]":
        """Return where the next packet's body starts and ends; zeros until its length has come."""
        length = shift = 0
        for at in range(self._start + 1, self._end):
            length |= (self._buffer[at] & 127) << shift
            if self._buffer[at] < 128:
                return at + 1, at + 1 + length
            shift += 7
            if shift > 21:
                raise OSError(errno.EINVAL)
        return 0, 0
