"""The p-Bernoulli code of Wang, Liu, Shroff and Yang."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .blocks import RandomCode, random_coefficients


@public_in_codes
@dataclass
class Bernoulli(RandomCode):
    """The p-Bernoulli code of Wang, Liu, Shroff and Yang: a board mixes in each block by chance.

    The coefficients are drawn from ±1 to ±3.

    Args:
        blocks: How many blocks the matrix is cut into, from 1.
        stragglers: How many boards a cluster has beyond `blocks`, from 0.
        redundancy: Boards over blocks, from 1 to 16, in place of those two. If none of the three is
            given, it is 1.5.
        density: The chance that a board mixes in a block: over 0, and at most 1. By default, 2
            ln(blocks) / blocks.
    """

    name = "bernoulli"
    density: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.density is not None and not (
            isinstance(self.density, Real) and 0 < self.density <= 1
        ):
            raise InputError(f"A code's density is over 0, and at most 1; got {self.density!r}.")

    def draw(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        """Draw a generator whose entries are each nonzero with the chance `density`."""
        density = self.density or 2 * math.log(blocks) / blocks or 1
        mask = rng.random((blocks + stragglers, blocks)) < density
        return np.where(mask, random_coefficients(mask.shape, 3, rng), 0)
