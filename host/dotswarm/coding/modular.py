"""Linear algebra modulo 2^31 - 1: one elimination proves rank and solves, with no rounding."""

import numpy as np

from .code import Ints

PRIME = 2**31 - 1


def left_inverse(matrix: Ints) -> Ints | None:
    """Return L such that L @ matrix is the identity modulo PRIME, or None if there is none."""
    rows, columns = matrix.shape
    if rows < columns:
        return None
    work = np.hstack([matrix % PRIME, np.eye(rows, dtype=np.int64)])
    for column in range(columns):
        pivot = column + int(work[column:, column].argmax())
        if not work[pivot, column]:
            return None
        row = work[pivot] * pow(int(work[pivot, column]), -1, PRIME) % PRIME
        work[pivot] = work[column]
        work -= work[:, column, None] * row
        work %= PRIME
        work[column] = row
    return work[:columns, columns:]


def multiply(residues: Ints, values: Ints) -> Ints:
    """Return `residues @ values` modulo PRIME, as the integers nearest to zero."""
    values = values % PRIME
    # Halves of 16 bits keep sums of up to 2^15 terms inside 64 bits.
    high = (residues >> 16) @ values % PRIME
    product: Ints = ((high << 16) + (residues & 0xFFFF) @ values) % PRIME
    return np.where(product > PRIME // 2, product - PRIME, product)
