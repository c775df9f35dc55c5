"""The gradient codes of Tandon and others, from which only the blocks' sum can be decoded."""

import math
from dataclasses import dataclass

import numpy as np

from dotswarm._common.arguments import check_whole
from dotswarm._common.exports import public_in_codes

from .code import Code, Group, Room

_CLUSTER = 16  # The boards in a cycle, as far as the stragglers allow.


@dataclass
class _Repetition(Code):
    """A code that stores each block on `stragglers + 1` boards, or on all if they are fewer."""

    sums_only = True
    stragglers: int = 2

    def __post_init__(self) -> None:
        check_whole("A code's stragglers", self.stragglers, 0)

    def _copies(self, boards: int) -> int:
        return min(self.stragglers + 1, boards)


@public_in_codes
class FractionalRepetition(_Repetition):
    """A gradient code in which teams of boards hold the same blocks, and each returns their sum.

    One board of each team is enough. It suits the linear models, and cannot multiply a matrix.

    Args:
        stragglers (int): How many boards may fail, whichever they are. A team has one more than
            this, and boards that are left over join the first teams.
    """

    name = "fractional"

    def blocks_for(self, boards: int) -> int:
        """Return one block for each board of a full team."""
        return boards - boards % self._copies(boards)

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Return a group for each team, in which every board adds up all the team's blocks."""
        boards = np.arange(len(room.free))
        count = len(boards) // self._copies(len(boards))
        teams = zip(
            np.array_split(np.arange(rows), count), np.array_split(boards, count), strict=True
        )
        return [
            Group(own, np.ones((len(team), len(own)), np.int64), team, 0 * team, len(team) - 1)
            for own, team in teams
        ]


@public_in_codes
class CyclicRepetition(_Repetition):
    """A gradient code in which each board mixes its own block with the next ones round a cycle.

    Any boards but `stragglers` give the sum of the blocks, on a fleet of any size. It suits the
    linear models, and cannot multiply a matrix.

    Args:
        stragglers (int): How many boards may fail, whichever they are. Each holds one more block
            than this.
    """

    name = "cyclic"

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Return a group for each cycle of boards, which has as many blocks as boards."""
        boards = np.arange(len(room.free))
        copies = self._copies(len(boards))
        cycles = np.array_split(boards, math.ceil(len(boards) / max(_CLUSTER, 2 * copies)))
        return [
            Group(own, np.array(_cyclic(len(own), copies), object), own, 0 * own, copies - 1)
            for own in cycles
        ]


def _cyclic(boards: int, copies: int) -> list[list[int]]:
    """Return a generator whose row i mixes blocks i to i + copies - 1, round the cycle.

    The authors draw real weights at random; these are small integers. Each board has a point, and
    each block the monic polynomial whose roots are the points of the boards that lack it. A board
    returns the blocks' polynomials at its point, so `boards - copies + 1` results determine the
    leading coefficient, which is the blocks' sum. Each row is then divided by its common factor.
    """

    def rows_for(points: list[int]) -> list[list[int]]:
        """Return the generator in which the boards have these points."""
        rows = [
            [
                math.prod(
                    point - points[(block + step) % boards]
                    for step in range(1, 1 + boards - copies)
                )
                for block in range(boards)
            ]
            for point in points
        ]
        return [[weight // math.gcd(*row) for weight in row] for row in rows]

    # Weights grow with the distance between neighbours' points, so these also go up and back down.
    up_and_down = [*range(0, boards, 2), *reversed(range(1, boards, 2))]
    choices = rows_for(list(range(boards))), rows_for(up_and_down)
    return min(choices, key=lambda rows: max(sum(map(abs, row)) for row in rows))
