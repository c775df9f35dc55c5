"""Compressed floats: what the codecs share. docs/compression.md has the format.

All of it works on bit patterns and integers, so that a board and the host get the same bits.
"""

# A payload's first byte.
RAW = 0
RICE = 1
BITZIP = 2

# By a float's bytes: the bits of its exponent, and of its fraction.
FIELD_BITS = {4: (8, 23), 8: (11, 52)}


class DamageError(ValueError):
    """The bytes are not what an encoder wrote."""


def bit_length(number: int) -> int:
    """Return the bits that a non-negative integer needs, as `int.bit_length` does."""
    return len(bin(number)) - 2 if number else 0  # A board's integers lack the method.


def least_exponent(width: int) -> int:
    """Return the power of 2 of which every finite float of `width` bytes is a multiple."""
    exponent_bits, fraction_bits = FIELD_BITS[width]
    return 2 - (1 << exponent_bits - 1) - fraction_bits


def from_bits(bits: int, width: int) -> "int | None":
    """Return a float as a multiple of 2^least_exponent, or None if it is not finite."""
    exponent_bits, fraction_bits = FIELD_BITS[width]
    exponent = bits >> fraction_bits & (1 << exponent_bits) - 1
    if exponent == (1 << exponent_bits) - 1:
        return None
    whole = bits & (1 << fraction_bits) - 1
    if exponent:
        whole = (whole | 1 << fraction_bits) << exponent - 1
    return -whole if bits >> 8 * width - 1 else whole


def to_bits(whole: int, exponent: int, width: int) -> int:
    """Return the bits of the float nearest to whole × 2^exponent, with ties to even."""
    exponent_bits, fraction_bits = FIELD_BITS[width]
    sign, size = (whole < 0) << 8 * width - 1, abs(whole)
    if not size:
        return 0
    lowest = max(least_exponent(width), exponent + bit_length(size) - fraction_bits - 1)
    if lowest <= exponent:
        size <<= exponent - lowest
    else:
        dropped = lowest - exponent
        size = size + (1 << dropped - 1) - 1 + (size >> dropped & 1) >> dropped
    bits = (lowest - least_exponent(width) << fraction_bits) + size
    return sign | min(bits, (1 << exponent_bits) - 1 << fraction_bits)


def words(data: "bytes | memoryview", width: int) -> "list[int]":
    """Split bytes into little-endian unsigned integers of `width` bytes."""
    return [int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)]


def decode(payload: "bytes | memoryview", count: int, width: int) -> bytes:
    """Decompress any payload into its floats' bytes. The host has faster code for RAW and RICE."""
    if not payload or payload[0] > BITZIP:
        raise DamageError("unknown codec")
    if payload[0] == RAW:
        if len(payload) != 1 + count * width:
            raise DamageError("wrong length")
        return bytes(payload[1:])
    codec = __import__(
        "dotswarm_protocol." + ("rice", "bitzip")[payload[0] - 1], None, None, ("decode",)
    )
    return b"".join(
        bits.to_bytes(width, "little") for bits in codec.decode(payload[1:], count, width)
    )
