"""Frames on a serial line that is shared with the REPL, boot text and logs, and that may flip bits.

A plain frame travels seven bits to a byte, with the top bit set, between two delimiters. The REPL
runs none of that, and ASCII text is told from it even in mid-frame. A coded frame is Hamming
words, six bits to a byte with the top two set, so that no single flip makes a control character.

A board's input ring holds 259 bytes, and overflows silently. So the host ends each chunk of its
stream with a marker, the board echoes each marker as it reads it, and at most `CHUNKS` are
unanswered. An echo also answers all markers before it.

The line starts at `BAUD`. A rate frame asks for another rate: the board sends the frame back, and
changes its rate after it has echoed the next marker. It returns to `BAUD` by itself when it has
read no marker for `SILENCE_MS`. Earlier firmware skips a rate frame that is as short as noise.
"""

from array import array

from . import frames, hamming

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

BAUD = 115200
MAX_BAUD = 2_000_000  # A UART that runs on a 40 MHz crystal reaches 2,500,000.
SILENCE_MS = 1000
# A rate frame: a zero, which starts no other frame, this version, and the rate. Any padding and a
# CRC-32 follow.
RATE_FRAME = "<BBI"
RATE_VERSION = 1
FRAME_BYTES = 512  # Sending so many takes 51 ms, during which a board hears no STOP.

FLIP = 0x18  # From a board: it has met one flip, or a frame that it could not mend.
DELIMITER = 0x19
CODED = 0x1A  # Starts a coded frame.
FIRST_MARKER = 0x1C
MARKERS = 4
CHUNKS = MARKERS - 1
CHUNK_BYTES = 85  # With its marker.


def packed_room(frame_bytes: int) -> int:
    """Return the most bytes that `packing.pack` writes for a frame of this size."""
    return 12 * (frame_bytes // 8 + 1) + 4


class Unpacker:
    """Recovers frames from a serial line's bytes, and skips any text between them."""

    def __init__(self, frame_bytes: int) -> None:
        self.frame = memoryview(bytearray(frame_bytes + 8))
        self.was_coded = False  # Whether the last intact frame was coded.
        self.counts = [0, 0]  # Flipped bits that were corrected, and frames that were lost.
        self._word = bytearray(hamming.WORD_BYTES)
        # The kernel's state: 0 flips not yet in `counts`, 1 whether this frame is coded, 2 its
        # length so far, 3 the bits left over, 4 their count, 5 the bytes in `_word`.
        self._state = array("i", [0] * 6)

    def add(self, unpack: "Callable[..., None]", data: "bytes | bytearray", count: int) -> None:
        """Take the line's next `count` bytes, with `packing.unpack` or a faster version of it.

        Only the last of them may be a delimiter, and then `end` must follow.
        """
        state, frame = self._state, self.frame
        unpack(data, state, frame, self._word, hamming.TABLES, count, len(frame))
        if state[0]:
            self.counts[0] += state[0]
            state[0] = 0

    def end(self, delimiter: int) -> int:
        """Take a DELIMITER or a CODED. Return the length of the intact frame that it ends, or 0."""
        state = self._state
        coded, size = state[1], state[2]
        state[1] = delimiter == CODED
        state[2] = state[3] = state[4] = state[5] = 0
        if coded and size:
            size -= self.frame[size - 1]
        if size <= 0:
            return 0
        if not frames.is_intact(self.frame[:size]):
            self.counts[1] += size > frames.HEADER_BYTES  # Less may be text beyond ASCII.
            return 0
        self.was_coded = coded > 0
        return size
