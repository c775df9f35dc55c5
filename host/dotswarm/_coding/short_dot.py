"""Short-Dot, of Dutta, Cadambe and Grover: each board's rows leave some of the columns out."""

import math

import numpy as np

from dotswarm._common.exports import public_in_codes

from .code import Group, Room
from .mds import Mds


@public_in_codes
class ShortDot(Mds):
    """The Short-Dot code of Dutta, Cadambe and Grover: each board's rows omit some columns.

    Each band of columns has an MDS code on `blocks + stragglers` boards, taken in rotation. That
    gives the paper's storage, arithmetic and threshold. Unlike in the paper, a board returns a sum
    for each band: one sum for all would need fractions, or entries far past 16 bits.

    The parameters are those of `BlockCode`. Unless both `blocks` and `stragglers` are given, a band
    is on three boards in four.
    """

    name = "short-dot"

    def bands(self, boards: int) -> int:
        """Return the number of bands that it takes for their codes to use every board equally."""
        return boards // math.gcd(boards, sum(self._shape(boards)))

    def blocks_for(self, boards: int) -> int:
        """Return the number of blocks in one band's code."""
        return self._shape(boards)[0]

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Give one band's rows an MDS code, on a subset of boards that rotates with the band."""
        shape = self._shape(len(room.free))
        holders = (room.band * sum(shape) + np.arange(sum(shape))) % len(room.free)
        return self._spread(np.arange(rows), self._checked(*shape, rng), holders)

    def _shape(self, boards: int) -> tuple[int, int]:
        """Return the blocks and stragglers of one band's code."""
        holders = min(boards - boards // 4, self.cluster)
        if self.blocks is None and self.stragglers is None:
            return self._split(holders)
        least = min(
            boards, (self.blocks or 1) + (1 if self.stragglers is None else self.stragglers)
        )
        both = self.blocks is not None and self.stragglers is not None
        return self._clusters(boards if both else max(holders, least))[0]
