"""The (d1, d2)-cross code of Wang, Liu, Shroff and Yang."""

from dataclasses import dataclass

import numpy as np

from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .blocks import RandomCode, random_coefficients, random_mask
from .code import check_count


@public_in_codes
@dataclass
class Cross(RandomCode):
    """The cross code of Wang, Liu, Shroff and Yang, whose load does not grow with the stragglers.

    Each board picks some blocks at random, and each block some boards. The coefficients are drawn
    from ±1 to ±3.

    Args:
        blocks: How many blocks the matrix is cut into, from 1.
        stragglers: How many boards a cluster has beyond `blocks`, from 0.
        redundancy: Boards over blocks, from 1 to 16, in place of those two. If none of the three is
            given, it is 1.5.
        per_board: How many blocks each board picks, from 0.
        per_block: How many boards each block picks, from 0.
    """

    name = "cross"
    per_board: int = 2
    per_block: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("per_board", self.per_board, 0)
        check_count("per_block", self.per_block, 0)

    def draw(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        """Draw a generator that is nonzero wherever a board picks a block, or a block a board."""
        boards = blocks + stragglers
        mask = random_mask(boards, blocks, self.per_board, rng)
        mask |= random_mask(blocks, boards, self.per_block, rng).T
        return np.where(mask, random_coefficients(mask.shape, 3, rng), 0)
