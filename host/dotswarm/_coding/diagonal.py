"""The s-diagonal code of Wang, Liu, Shroff and Yang: the lightest that survives s stragglers."""

import math

import numpy as np

from dotswarm._common.exports import public_in_codes

from .blocks import BlockCode


@public_in_codes
class Diagonal(BlockCode):
    """The s-diagonal code of Wang, Liu, Shroff and Yang: the sparsest that survives s stragglers.

    Each block is on `stragglers + 1` neighbouring boards. The weights are not random, as in the
    paper, but the coefficients of (1 + x)^s. Every multiple of that polynomial has over s terms, so
    any `blocks` boards give the answer. The parameters are those of `BlockCode`.
    """

    name = "diagonal"
    is_mds = peels = True

    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> list[list[int]]:
        """Return a banded matrix, with the binomial coefficients of `stragglers` in each column."""
        return [
            [
                math.comb(stragglers, board - block) if block <= board else 0
                for block in range(blocks)
            ]
            for board in range(blocks + stragglers)
        ]
