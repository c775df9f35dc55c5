"""Splits values too wide for a board into narrow digits, called limbs, and joins the products.

A matrix's limbs become more rows, and a vector's limbs become more vectors.
"""

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Ints

OFFSET = 128


def split_matrix(entries: NDArray[np.int16]) -> NDArray[np.int16]:
    """Split 16-bit entries into rows of signed high bytes, stacked on rows of signed low bytes.

    entry = 256 * high + low + OFFSET.
    """
    return np.vstack([entries >> 8, (entries & 255) - OFFSET]).astype(np.int16)


def join_matrix(products: Array) -> Array:
    """Combine the products of `split_matrix`'s high and low rows into those of the whole rows.

    The caller adds OFFSET times the vector's sum.
    """
    high, low = np.split(products, 2)
    joined: Array = 256 * high + low
    return joined


def split_bytes(entries: Ints, count: int) -> list[NDArray[np.int16]]:
    """Split entries into `count` signed digits in base 256, lowest first. Zeros stay zeros."""
    digits = []
    for _ in range(count):
        digits.append(((entries + OFFSET & 255) - OFFSET).astype(np.int16))
        entries = entries + OFFSET >> 8
    return digits


def join_bytes(products: Array, count: int) -> Array:
    """Combine the stacked products of `count` digits, as floats since they may pass 64 bits."""
    return np.tensordot(256.0 ** np.arange(count), np.split(products, count), 1)


def widest(peak: int, limit: int) -> int:
    """Return the largest value that takes as many limbs as `peak`, with each limb within ±limit."""
    top = limit
    while top < peak:
        top = top * (2 * limit + 1) + limit
    return top


def split_vectors(vectors: Ints, limit: int) -> Ints:
    """Split vectors into digits in base 2 * limit + 1, each within ±limit.

    The digits stand side by side, lowest first.
    """
    if -limit <= vectors.min() and vectors.max() <= limit:
        return vectors
    digits: list[Ints] = []
    while vectors.any():
        vectors, digit = np.divmod(vectors, 2 * limit + 1)
        carry = digit > limit
        digits.append(digit - carry * (2 * limit + 1))
        vectors = vectors + carry
    return np.hstack(digits)


def join_vectors(products: Array, vectors: int, limit: int) -> Array:
    """Combine the products of the digits from `split_vectors` into `vectors` columns."""
    if products.shape[1] == vectors:
        return products
    # A partial sum may wrap; the last is right all the same, as the true product fits 64 bits.
    joined = np.zeros((len(products), vectors), products.dtype)
    for digit in reversed(np.split(products, products.shape[1] // vectors, axis=1)):
        joined = joined * (2 * limit + 1) + digit
    return joined
