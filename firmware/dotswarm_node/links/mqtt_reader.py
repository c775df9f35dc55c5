"""Cuts the broker's byte stream into packets, in one fixed buffer."""

import errno

from .mqtt_packets import PUBLISH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from socket import socket


class PacketReader:
    """Reads MQTT packets from a non-blocking stream, and skips any that outgrow its buffer."""

    def __init__(self, size: int) -> None:
        self._buffer = memoryview(bytearray(size))
        self._size = size
        self.kind = 0  # The first byte of the last packet.
        self.reset()

    def reset(self) -> None:
        """Forget what has been read, for a new connection."""
        # Where the next packet starts, if bytes came after the last one. Otherwise 0.
        self.next_at = 0
        self._end = 0
        self._skip = 0  # What is still to come of a packet too large to hold.

    def read(self, stream: "socket") -> "memoryview | None":
        """Return the next packet's body, or a PUBLISH's payload; None if it has not all come.

        With nothing to read this allocates nothing. A stream that ended raises OSError.
        """
        if self.next_at:
            body = self._cut(self.next_at)
            if body is not None:
                return body
        count = stream.readinto(self._buffer[self._end :] if self._end else self._buffer)
        if count is None:
            return None
        if count == 0:
            raise OSError(errno.ECONNRESET)
        start = self._skip
        if start >= count:
            self._skip -= count
            return None
        self._skip = 0
        self._end += count
        return self._cut(start)

    def _cut(self, start: int) -> "memoryview | None":
        """Take out the packet at `start`. If it is not whole, move it to the buffer's start."""
        buffer, at, length = self._buffer, start + 1, 0
        while at < self._end:
            length |= (buffer[at] & 127) << 7 * (at - start - 1)
            at += 1
            if buffer[at - 1] < 128:
                break
            if at - start > 4:
                raise OSError(errno.EINVAL)
        else:
            self._keep(start, 0)
            return None
        end = at + length
        if end > self._end:
            self._keep(start, end)
            return None
        if end == self._end:
            self.next_at = self._end = 0
        else:
            self.next_at = end
        self.kind = buffer[start]
        if self.kind == PUBLISH and length >= 2:
            at += 2 + (buffer[at] << 8 | buffer[at + 1])
        return buffer[at:end]

    def _keep(self, start: int, end: int) -> None:
        """Make room for the rest of a packet, or skip it. `end` is 0 until its length has come."""
        held = self._end - start
        if end - start > self._size:
            self._skip, held = end - self._end, 0
        elif start:
            # Assigning to a slice of the buffer itself makes MicroPython copy all that follows.
            self._buffer[:held][:] = self._buffer[start : self._end]
        self.next_at, self._end = 0, held
