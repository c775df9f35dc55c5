"""Frames on a serial line that is shared with the REPL, boot text and logs.

A frame travels seven bits to a byte, with the top bit set, between two delimiters. The REPL
ignores every byte that this uses, and text cannot be taken for a frame, even inside one.

A board's input ring holds 259 bytes, and overflows silently. So the host ends each chunk of its
stream with a marker, the board echoes each marker as it reads it, and at most `CHUNKS` are
unanswered. An echo also answers all markers before it.
"""

BAUD = 115200
FRAME_BYTES = 512  # 51 ms of the line, during which a board cannot stop.

DELIMITER = 0x19
FIRST_MARKER = 0x1C
MARKERS = 4
CHUNKS = MARKERS - 1
CHUNK_BYTES = 85  # With its marker.


def packed_room(frame_bytes: int) -> int:
    """Return the most bytes that `pack` writes for a frame of this size."""
    return (8 * frame_bytes + 6) // 7 + 3


def pack(frame: "bytes | memoryview", size: int, out: bytearray) -> int:
    """Write the first `size` bytes of a frame to `out` as they travel; return their length."""
    out[0] = DELIMITER
    at, held, bits = 1, 0, 0
    for index in range(size):
        held |= frame[index] << bits
        bits += 8
        while bits >= 7:
            out[at] = held & 0x7F | 0x80
            at += 1
            held >>= 7
            bits -= 7
    if bits:
        out[at] = held | 0x80
        at += 1
    out[at] = out[at + 1] = DELIMITER
    # The C3's and C6's USB can hold back a write that ends on a 64-byte boundary.
    return at + 1 if (at + 1) % 64 else at + 2


class Unpacker:
    def __init__(self, frame_bytes: int) -> None:
        self.frame = memoryview(bytearray(frame_bytes))
        self._size = self._held = self._bits = 0

    def feed(self, byte: int) -> int:
        """Take the line's next byte. If that ends a frame, return its length, and otherwise 0."""
        if byte & 0x80:
            self._held |= (byte & 0x7F) << self._bits
            self._bits += 7
            if self._bits >= 8:
                if self._size < len(self.frame):
                    self.frame[self._size] = self._held & 0xFF
                    self._size += 1  # A longer frame is cut short, and fails its checksum.
                self._held >>= 8
                self._bits -= 8
        elif byte == DELIMITER:
            size, self._size, self._held, self._bits = self._size, 0, 0, 0
            return size
        return 0
