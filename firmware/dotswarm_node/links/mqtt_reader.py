"""Cuts the broker's byte stream into packets, in one fixed buffer."""

import errno

from .mqtt_packets import PUBLISH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from socket import socket


class PacketReader:
    """Reads MQTT packets from a non-blocking stream, and skips any that outgrow its buffer."""

    def __init__(self, size: int) -> None:
        """Make a reader for packets of up to `size` bytes, which must be under 16 kB."""
        # `_cut` may look two bytes beyond what has come.
        self._padded = memoryview(bytearray(size + 2))
        self._buffer = self._padded[:size]
        self.kind = 0  # The first byte of the last packet.
        self.reset()

    def is_drained(self) -> bool:
        """Say whether the buffer is empty: no byte was read beyond the last packet."""
        return not self._end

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
        """Return the body of the packet at `start`, or None if some of it has yet to come."""
        buffer, at = self._padded, start + 2
        end = buffer[start + 1]
        if end > 127:  # A length of three or four bytes is misread, but still as too large.
            end += buffer[at] - 1 << 7
            at += 1
        end += at
        if end == self._end:
            self.next_at = self._end = 0
        elif end < self._end:
            self.next_at = end
        else:
            self._keep(start)
            return None
        self.kind = buffer[start]
        if self.kind == PUBLISH and end - at >= 2:
            at += (buffer[at] << 8 | buffer[at + 1]) + 2
        return buffer[at:end]

    def _keep(self, start: int) -> None:
        """Move the beginning of a packet to the buffer's start, or skip a packet too large."""
        held, length = self._end - start, 0
        for n in range(1, held):
            length |= (self._buffer[start + n] & 127) << 7 * (n - 1)
            if self._buffer[start + n] < 128:
                if n + 1 + length > len(self._buffer):
                    self._skip, held = n + 1 + length - held, 0
                elif n > 2:  # A small length, spelt with needless bytes.
                    raise OSError(errno.EINVAL)
                break
            if n == 4:
                raise OSError(errno.EINVAL)
        if start:
            # Assigning to a slice of the buffer itself makes MicroPython copy all that follows.
            self._buffer[:held][:] = self._buffer[start : start + held]
        self.next_at, self._end = 0, held
