"""The sparse random code of Lee and others, which is MDS with high probability."""

import math
from dataclasses import dataclass

import numpy as np

from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .blocks import RandomCode, random_coefficients, random_mask
from .code import check_count


@public_in_codes
@dataclass
class SparseMds(RandomCode):
    """The sparse random code of Lee and others, which is MDS with high probability.

    Each board mixes a fixed number of random blocks. Coefficients from ±1 to ±7 stand in for the
    paper's real numbers.

    Args:
        blocks: How many blocks the matrix is cut into, from 1.
        stragglers: How many boards a cluster has beyond `blocks`, from 0.
        redundancy: Boards over blocks, from 1 to 16, in place of those two. If none of the three is
            given, it is 1.5.
        per_board: How many blocks each board mixes, from 1. By default 2 ln(blocks), rounded up.
    """

    name = "sparse-mds"
    per_board: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("per_board", self.per_board, 1)

    def draw(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        """Draw a generator with `per_board` nonzero entries in each row."""
        count = self.per_board or max(1, math.ceil(2 * math.log(blocks)))
        mask = random_mask(blocks + stragglers, blocks, count, rng)
        return np.where(mask, random_coefficients(mask.shape, 7, rng), 0)
