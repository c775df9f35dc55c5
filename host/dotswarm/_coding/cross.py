"""The (d1, d2)-cross code of Wang, Liu, Shroff and Yang: a load that does not grow with s."""

from dataclasses import dataclass

import numpy as np

from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .blocks import RandomCode, chosen, coefficients
from .code import check_count


@public_in_codes
@dataclass
class Cross(RandomCode):
    """Each board picks `per_board` blocks, and each block `per_block` boards."""

    name = "cross"
    per_board: int = 2
    per_block: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("per_board", self.per_board, 0)
        check_count("per_block", self.per_block, 0)

    def draw(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        boards = blocks + stragglers
        mask = chosen(boards, blocks, self.per_board, rng)
        mask |= chosen(blocks, boards, self.per_block, rng).T
        return np.where(mask, coefficients(mask.shape, 3, rng), 0)
