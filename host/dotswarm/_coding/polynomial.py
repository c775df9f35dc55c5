"""The polynomial code of Yu, Maddah-Ali and Avestimehr: blocks are a polynomial's coefficients."""

from collections.abc import Sequence

import numpy as np

from dotswarm._common.exports import public_in_codes

from .blocks import BlockCode


@public_in_codes
class Polynomial(BlockCode):
    """The polynomial code of Yu, Maddah-Ali and Avestimehr: any `blocks` boards give the answer.

    The blocks are a polynomial's coefficients, and each board holds its value at one point. The
    points are ∞, 0, 1, -1, 2 and so on, which keeps the powers small. 8-bit data then fit 16 bits
    with up to five blocks on eight boards; a larger code works over a finite field, as in the
    paper. The parameters are those of `BlockCode`, with clusters of up to 8 boards by default.
    """

    name = "polynomial"
    is_mds = True
    cluster = 8  # With more, 8-bit entries outgrow 16 bits.

    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> list[list[int]]:
        """Return the Vandermonde matrix of the evaluation points, with a row for each board."""
        return evaluations(range(blocks), blocks + stragglers)


def evaluations(powers: Sequence[int], count: int) -> list[list[int]]:
    """Return these powers of each of the first `count` points: ∞, 0, 1, -1, 2 and so on.

    A polynomial's value at ∞ is its leading coefficient.
    """
    points = [(n + 1) // 2 * (-1) ** (n + 1) for n in range(count - 1)]
    at_infinity = [int(power == max(powers)) for power in powers]
    return [at_infinity] + [[point**power for power in powers] for point in points]
