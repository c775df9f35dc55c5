"""Linear algebra modulo 2^31 - 1: one elimination proves rank and solves, with no rounding."""

from dataclasses import dataclass

import numpy as np

from dotswarm._numeric.arrays import Ints

PRIME = 2**31 - 1


@dataclass(frozen=True)
class Echelon:
    """A matrix's reduced row echelon form modulo PRIME, without its zero rows.

    `transform @ matrix` is `reduced`, whose row i has its leading one in column `pivots[i]`.
    """

    pivots: Ints
    reduced: Ints
    transform: Ints


def eliminate(matrix: Ints) -> Echelon:
    """Reduce a matrix by Gauss-Jordan elimination modulo PRIME."""
    rows, columns = matrix.shape
    work = np.hstack([matrix % PRIME, np.eye(rows, dtype=np.int64)])
    pivots: list[int] = []
    for column in range(columns):
        if (rank := len(pivots)) == rows:
            break
        pivot = rank + int(work[rank:, column].argmax())
        if work[pivot, column]:
            row = work[pivot] * pow(int(work[pivot, column]), -1, PRIME) % PRIME
            work[pivot] = work[rank]
            work -= work[:, column, None] * row
            work %= PRIME
            work[rank] = row
            pivots.append(column)
    work = work[: len(pivots)]
    return Echelon(np.array(pivots, np.int64), work[:, :columns], work[:, columns:])


def multiply(residues: Ints, values: Ints) -> Ints:
    """Return `residues @ values` modulo PRIME, as the integers nearest to zero."""
    values = values % PRIME
    # Halves of 16 bits keep sums of up to 2^15 terms inside 64 bits.
    high = (residues >> 16) @ values % PRIME
    return centred((high << 16) + (residues & 0xFFFF) @ values)


def centred(values: Ints) -> Ints:
    """Reduce values modulo PRIME to the integers nearest to zero."""
    return (values + PRIME // 2) % PRIME - PRIME // 2
