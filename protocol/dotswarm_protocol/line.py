"""Frames on a serial line that is shared with the REPL, boot text and logs, and that may flip bits.

A plain frame travels seven bits to a byte, with the top bit set, between two delimiters. The REPL
runs nothing of that, and text cannot be taken for a frame, even inside one. A coded frame is
Hamming words, six bits to a byte with the top two set, so no single flip makes a byte a control.

A board's input ring holds 259 bytes, and overflows silently. So the host ends each chunk of its
stream with a marker, the board echoes each marker as it reads it, and at most `CHUNKS` are
unanswered. An echo also answers all markers before it.
"""

from . import frames, hamming

BAUD = 115200
FRAME_BYTES = 512  # 51 ms of the line, during which a board cannot stop.

FLIP = 0x18  # From a board: it has met one flip, or a frame that it could not mend.
DELIMITER = 0x19
CODED = 0x1A  # Starts a coded frame.
FIRST_MARKER = 0x1C
MARKERS = 4
CHUNKS = MARKERS - 1
CHUNK_BYTES = 85  # With its marker.

# _RISKY is one flip from Ctrl-C, so _SAFE travels instead.
_RISKY, _SAFE = 0x83, 0x7F


def packed_room(frame_bytes: int) -> int:
    """Return the most bytes that `pack` writes for a frame of this size."""
    return 12 * (frame_bytes // 8 + 1) + 4


def pack(frame: "bytes | memoryview", size: int, out: bytearray, coded: bool = False) -> int:
    """Write the first `size` bytes of a frame to `out` as they travel; return their length."""
    at = _pack_coded(frame, size, out) if coded else _pack_plain(frame, size, out)
    out[at] = out[at + 1] = DELIMITER
    # The C3's and C6's USB can hold back a write that ends on a 64-byte boundary.
    return at + 1 if (at + 1) % 64 else at + 2


def _pack_plain(frame: "bytes | memoryview", size: int, out: bytearray) -> int:
    out[0] = DELIMITER
    at, held, bits = 1, 0, 0
    for index in range(size):
        held |= frame[index] << bits
        bits += 8
        while bits >= 7 or (bits > 0 and index == size - 1):
            byte = held & 0x7F | 0x80
            out[at] = _SAFE if byte == _RISKY else byte
            at += 1
            held >>= 7
            bits -= 7
    return at


def _pack_coded(frame: "bytes | memoryview", size: int, out: bytearray) -> int:
    """Write a frame as Hamming words. The last is padded with its count of padding, 1 to 8."""
    out[0], at, word = CODED, 1, bytearray(hamming.WORD_BYTES)
    for start in range(0, size + 1, 8):
        for i in range(8):
            word[i] = frame[start + i] if start + i < size else 8 - size % 8
        word[8] = hamming.check_of(word)
        for i in range(0, hamming.WORD_BYTES, 3):
            held = word[i] | word[i + 1] << 8 | word[i + 2] << 16
            for j in range(4):
                out[at + j] = held >> 6 * j & 0x3F | 0xC0
            at += 4
    out[at] = DELIMITER  # One more, so that a flip there does not hold the frame back.
    return at + 1


class Unpacker:
    """Recovers frames from a serial line's bytes, and skips any text between them."""

    def __init__(self, frame_bytes: int) -> None:
        self.frame = memoryview(bytearray(frame_bytes + 8))
        self.was_coded = False  # Whether the last intact frame was coded.
        self.counts = [0, 0]  # Flips that were corrected, and frames that were beyond that.
        self._word = bytearray(hamming.WORD_BYTES)
        self._coded = False
        self._size = self._held = self._bits = self._filled = 0

    def feed(self, byte: int) -> int:
        """Take the line's next byte. If that ends an intact frame, return its length, or else 0."""
        if byte >= 0x40 and self._coded:
            self.counts[0] += byte < 0xC0
            self._take_coded(byte & 0x3F)
        elif byte >= _SAFE:
            self._held |= ((_RISKY if byte == _SAFE else byte) & 0x7F) << self._bits
            self._bits += 7
            if self._bits >= 8:
                self._add(self._held & 0xFF)
                self._held >>= 8
                self._bits -= 8
        elif byte in (DELIMITER, CODED):
            size, coded, self._coded = self._size, self._coded, byte == CODED
            self._size = self._held = self._bits = self._filled = 0
            size -= self.frame[size - 1] if coded and size else 0
            if size > frames.HEADER_BYTES and frames.is_intact(self.frame[:size]):
                self.was_coded = coded
                return size
            self.counts[1] += size > frames.HEADER_BYTES  # Less is text that was not ASCII.
        return 0

    def _add(self, byte: int) -> None:
        if self._size < len(self.frame):
            self.frame[self._size] = byte
            self._size += 1  # A longer frame is cut short, and fails its checksum.

    def _take_coded(self, six: int) -> None:
        self._held |= six << self._bits
        self._bits += 6
        if self._bits >= 8:
            self._word[self._filled] = self._held & 0xFF
            self._held, self._bits, self._filled = self._held >> 8, self._bits - 8, self._filled + 1
        if self._filled == hamming.WORD_BYTES:
            self._filled = 0
            self.counts[0] += hamming.correct(self._word) == 1
            for i in range(8):
                self._add(self._word[i])
