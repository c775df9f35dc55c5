"""The serial line's kernels in viper.

One loop serves both plain and coded frames, to keep the code small: native code lies in the
system's memory, and is never freed.
"""

import micropython
from micropython import const

# Viper would look a module's attribute up at each use, so the protocol's bytes are repeated here.
_DELIMITER = const(0x19)  # A coded frame starts with the next value.
_LAST_MARKER = const(0x1F)
_RISKY = const(0x83)
_SAFE = const(0x7F)
_COLUMNS_AT = const(256)  # In `hamming.TABLES`.


@micropython.viper
def read(source: object, chunk: ptr8, room: int, poller: object, byte: object) -> int:
    """Copy the bytes that have come to `chunk`, as `portable_line.read` does."""
    last = ptr8(byte)
    count = 0
    while count < room:
        for _ in poller.ipoll(0):  # type: ignore[attr-defined]
            break
        else:
            break
        if not source.readinto(byte):  # type: ignore[attr-defined]
            break
        value = last[0]
        chunk[count] = value
        count += 1
        if value <= _LAST_MARKER and value >= _DELIMITER:
            break
    return count


@micropython.viper
def pack(frame: ptr8, out: ptr8, tables: ptr8, size: int, coded: int) -> int:
    """Write a frame as it travels, as `portable_line.pack` does."""
    out[0] = _DELIMITER + coded
    width = 7 - coded
    top = 0x80 | coded << 6
    end = (size | 7 * coded) + coded  # A coded frame is padded to whole words.
    at = 1
    held = bits = check = 0
    for index in range(end):
        byte = end - size
        if index < size:
            byte = frame[index]
        held |= byte << bits
        bits += 8
        if coded:
            row = (index & 7) << 5
            check ^= tables[row + (byte & 15)] ^ tables[row + 16 + (byte >> 4)]
            if index & 7 == 7:
                held |= check << bits
                bits += 8
                check = 0
        elif index + 1 == size:
            bits += 6  # Zeros, to fill the last byte.
        while bits >= width:
            byte = (held | top) & 0xFF
            if byte == _RISKY:
                byte = _SAFE
            out[at] = byte
            at += 1
            held >>= width
            bits -= width
    out[at] = _DELIMITER
    at += coded + 1
    out[at - 1] = _DELIMITER
    out[at] = _DELIMITER
    if at & 63:
        return at
    return at + 1


@micropython.viper
def unpack(
    data: ptr8, state: ptr32, frame: ptr8, word: ptr8, tables: ptr8, count: int, room: int
) -> object:
    """Add a line's bytes to a frame, as `portable_line.unpack` does."""
    coded = state[1]
    size = state[2]
    held = state[3]
    bits = state[4]
    for index in range(count):
        byte = data[index]
        if coded:
            if byte < 0x40:
                continue
            if byte < 0xC0:
                state[0] += 1
            byte &= 0x3F
        elif byte < _SAFE:
            continue
        elif byte == _SAFE:
            byte = _RISKY
        held |= (byte & 0x7F) << bits
        bits += 7 - coded
        if bits < 8:
            continue
        byte = held & 0xFF
        held >>= 8
        bits -= 8
        if not coded:
            if size < room:
                frame[size] = byte
                size += 1
            continue
        word[state[5]] = byte
        state[5] += 1
        if state[5] < 9:
            continue
        state[5] = 0
        syndrome = byte
        for i in range(8):
            syndrome ^= tables[(i << 5) + (word[i] & 15)] ^ tables[(i << 5) + 16 + (word[i] >> 4)]
        if syndrome & syndrome - 1:
            for i in range(64):
                if tables[_COLUMNS_AT + i] == syndrome:
                    word[i >> 3] ^= 1 << (i & 7)
                    state[0] += 1
        elif syndrome:  # A flip in the check itself.
            state[0] += 1
        for i in range(8):
            if size < room:
                frame[size] = word[i]
                size += 1
    state[2] = size
    state[3] = held
    state[4] = bits
    return None
