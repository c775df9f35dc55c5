"""A (72, 64) Hamming code in Hsiao's form: it corrects one flip in a word, and detects two."""

WORD_BYTES = 9  # Eight of data, then their check.
_COLUMNS_AT = 256


def _tables() -> bytes:
    # The check that each data bit gives. All have odd weight, as the check's own bits do.
    columns = [n for weight in (3, 5) for n in range(256) if bin(n).count("1") == weight][:64]
    checks = bytearray(_COLUMNS_AT)
    for index in range(_COLUMNS_AT):
        for bit in range(4):
            checks[index] ^= columns[index // 16 * 4 + bit] * (index >> bit & 1)
    return bytes(checks) + bytes(columns)


# The check that each value of each of a word's 16 nibbles gives, and then that of each data bit.
TABLES = _tables()


def check_of(word: bytearray) -> int:
    """Return the check byte of a word's eight data bytes."""
    check = 0
    for i in range(8):
        check ^= TABLES[32 * i + (word[i] & 15)] ^ TABLES[32 * i + 16 + (word[i] >> 4)]
    return check


def correct(word: bytearray) -> int:
    """Mend a word in place. Return 0 if it was right, 1 if it is now, and 2 if it cannot be."""
    syndrome = check_of(word) ^ word[8]
    if not syndrome & syndrome - 1:
        return int(syndrome > 0)
    bit = TABLES.find(bytes([syndrome]), _COLUMNS_AT) - _COLUMNS_AT
    if bit < 0:
        return 2
    word[bit >> 3] ^= 1 << (bit & 7)
    return 1
