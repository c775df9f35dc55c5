"""Reads the values of a result, which are as many bits wide as the largest needs."""

from functools import cache

import numpy as np

from ..coding.code import Ints

LEAST_BITS, MOST_BITS = 8, 32


def unpack(data: memoryview, bits: int) -> Ints:
    """The padding is under a byte, and so too short to be a value."""
    if bits == MOST_BITS:
        return np.frombuffer(data, "<i4", len(data) // 4).astype(np.int64)
    count = 8 * len(data) // bits
    digits = np.unpackbits(np.frombuffer(data, np.uint8), count=count * bits, bitorder="little")
    return digits.reshape(count, bits) @ _weights(bits)


@cache
def _weights(bits: int) -> Ints:
    weights = 1 << np.arange(bits, dtype=np.int64)
    weights[-1] *= -1
    return weights
