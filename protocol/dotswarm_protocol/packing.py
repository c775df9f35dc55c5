"""Turns frames into a serial line's bytes and back, in plain Python. `line` describes the bytes.

The host uses this module. `pack` and `unpack` also define a board's kernels, so both take
`hamming.TABLES`, which only the faster versions read.
"""

from . import hamming, line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

# _RISKY is one flip from Ctrl-C, so _SAFE travels instead.
_RISKY, _SAFE = 0x83, 0x7F
_DELIMITER, _CODED = bytes([line.DELIMITER]), bytes([line.CODED])


def packed(frame: bytes, coded: bool = False) -> bytes:
    """Return a frame as it travels."""
    out = bytearray(line.packed_room(len(frame)))
    return bytes(out[: pack(frame, out, hamming.TABLES, len(frame), coded)])


def unpacked(unpacker: line.Unpacker, data: bytes) -> "list[bytes]":
    """Give an unpacker the line's next bytes, and return the intact frames that they end."""
    found, start = [], 0
    for piece in data.replace(_CODED, _DELIMITER).split(_DELIMITER):
        unpacker.add(unpack, piece, len(piece))
        start += len(piece) + 1
        if start <= len(data) and (size := unpacker.end(data[start - 1])):
            found.append(bytes(unpacker.frame[:size]))
    return found


def pack(frame: "bytes | memoryview", out: bytearray, tables: bytes, size: int, coded: int) -> int:
    """Write the first `size` bytes of a frame to `out` as they travel; return their length."""
    at = _pack_coded(frame, size, out) if coded else _pack_plain(frame, size, out)
    out[at] = out[at + 1] = line.DELIMITER
    # The C3's and C6's USB can hold back a write that ends on a 64-byte boundary.
    return at + 1 if (at + 1) % 64 else at + 2


def _pack_plain(frame: "bytes | memoryview", size: int, out: bytearray) -> int:
    out[0] = line.DELIMITER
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
    out[0], at, word = line.CODED, 1, bytearray(hamming.WORD_BYTES)
    for start in range(0, size + 1, 8):
        for i in range(8):
            word[i] = frame[start + i] if start + i < size else 8 - size % 8
        word[8] = hamming.check_of(word)
        for i in range(0, hamming.WORD_BYTES, 3):
            held = word[i] | word[i + 1] << 8 | word[i + 2] << 16
            for j in range(4):
                out[at + j] = held >> 6 * j & 0x3F | 0xC0
            at += 4
    out[at] = line.DELIMITER  # One more, so that a flip there does not hold the frame back.
    return at + 1


def unpack(
    data: "bytes | bytearray",
    state: "array[int]",
    frame: memoryview,
    word: bytearray,
    tables: bytes,
    count: int,
    room: int,
) -> None:
    """Add the bits in the first `count` bytes of `data` to a frame, and skip all other bytes.

    `line.Unpacker` describes `state`. A frame of over `room` bytes is cut short, and so fails its
    checksum.
    """
    flips, coded, size, held, bits, filled = state
    lowest, width, mask = (0x40, 6, 0x3F) if coded else (_SAFE, 7, 0x7F)
    for byte in data[:count]:
        if byte < lowest:
            continue
        if coded:
            flips += byte < 0xC0
        elif byte == _SAFE:
            byte = _RISKY
        held |= (byte & mask) << bits
        bits += width
        if bits < 8:
            continue
        if coded:
            word[filled] = held & 0xFF
            filled = (filled + 1) % hamming.WORD_BYTES
            if not filled:
                flips += hamming.correct(word) == 1
                taken = min(8, room - size)
                frame[size : size + taken] = word[:taken]
                size += taken
        elif size < room:
            frame[size] = held & 0xFF
            size += 1
        held >>= 8
        bits -= 8
    state[0], state[2], state[3], state[4], state[5] = flips, size, held, bits, filled
