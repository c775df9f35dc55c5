"""The sparse random code of Lee and others, which is MDS with high probability."""

import math
from dataclasses import dataclass

import numpy as np

from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .blocks import RandomCode, chosen, coefficients
from .code import check_count


@public_in_codes
@dataclass
class SparseMds(RandomCode):
    """Each board mixes `per_board` blocks: by default 2 ln(blocks). ±1 to ±7 stand for reals."""

    name = "sparse-mds"
    per_board: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("per_board", self.per_board, 1)

    def draw(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        count = self.per_board or max(1, math.ceil(2 * math.log(blocks)))
        mask = chosen(blocks + stragglers, blocks, count, rng)
        return np.where(mask, coefficients(mask.shape, 7, rng), 0)
