"""Short-Dot, of Dutta, Cadambe and Grover: each board's rows leave some of the columns out."""

import math

import numpy as np

from dotswarm._common.exports import public_in_codes

from .code import Group, Room
from .mds import Mds


@public_in_codes
class ShortDot(Mds):
    """Each band of columns has an MDS code on `blocks + stragglers` boards, taken in rotation.

    That is the paper's storage, arithmetic and threshold. But a board returns a sum for each band:
    one sum for all needs fractions, or entries far past 16 bits.
    """

    name = "short-dot"

    def bands(self, boards: int) -> int:
        return boards // math.gcd(boards, sum(self._shape(boards)))

    def blocks_for(self, boards: int) -> int:
        return self._shape(boards)[0]

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        shape = self._shape(len(room.free))
        holders = (room.band * sum(shape) + np.arange(sum(shape))) % len(room.free)
        return self._spread(np.arange(rows), self._checked(*shape, rng), holders)

    def _shape(self, boards: int) -> tuple[int, int]:
        """Unless both parameters are given, a band is on three boards in four."""
        holders = min(boards - boards // 4, self.cluster)
        if self.blocks is None and self.stragglers is None:
            return self._split(holders)
        least = min(
            boards, (self.blocks or 1) + (1 if self.stragglers is None else self.stragglers)
        )
        both = self.blocks is not None and self.stragglers is not None
        return self._clusters(boards if both else max(holders, least))[0]
