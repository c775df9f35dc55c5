"""Writes integers in the forms that `rice` reads: as varints, and with their sign folded in."""


def varint(number: int) -> bytes:
    """Write a non-negative number seven bits to a byte, lowest first."""
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def fold(number: int) -> int:
    """Map 0, -1, 1, -2 and so on to 0, 1, 2, 3."""
    return 2 * number if number >= 0 else -2 * number - 1
