"""A (72, 64) Hamming code in Hsiao's form: it corrects one flip in a word, and detects two."""

WORD_BYTES = 9  # Eight of data, then their check.


def _weight(byte: int) -> int:
    return bin(byte).count("1")


# The check that each data bit gives. All have odd weight, as the check's own bits do.
_COLUMNS = bytes(
    [n for n in range(256) if _weight(n) == 3] + [n for n in range(256) if _weight(n) == 5][:8]
)


def _nibble_checks() -> bytes:
    table = bytearray(256)
    for index in range(256):
        for bit in range(4):
            table[index] ^= _COLUMNS[index // 16 * 4 + bit] * (index >> bit & 1)
    return bytes(table)


_CHECKS = _nibble_checks()


def check_of(word: bytearray) -> int:
    """Return the check byte of a word's eight data bytes."""
    check = 0
    for i in range(8):
        check ^= _CHECKS[32 * i + (word[i] & 15)] ^ _CHECKS[32 * i + 16 + (word[i] >> 4)]
    return check


def correct(word: bytearray) -> int:
    """Mend a word in place. Return 0 if it was right, 1 if it is now, and 2 if it cannot be."""
    syndrome = check_of(word) ^ word[8]
    if not syndrome & syndrome - 1:
        return int(syndrome > 0)
    bit = _COLUMNS.find(bytes([syndrome]))
    if bit < 0:
        return 2
    word[bit >> 3] ^= 1 << (bit & 7)
    return 1
