"""The s-diagonal code of Wang, Liu, Shroff and Yang: the lightest that survives s stragglers."""

import math

import numpy as np

from dotswarm._common.exports import public_in_codes

from .blocks import BlockCode


@public_in_codes
class Diagonal(BlockCode):
    """The band is not random, but that of (1 + x)^s: each of its multiples has over s terms."""

    name = "diagonal"
    is_mds = peels = True

    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> list[list[int]]:
        return [
            [
                math.comb(stragglers, board - block) if block <= board else 0
                for block in range(blocks)
            ]
            for board in range(blocks + stragglers)
        ]
