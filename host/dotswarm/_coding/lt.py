"""Luby's rateless LT code: each coded row is the sum of a few rows, drawn at random."""

import math
from dataclasses import dataclass

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .code import Code, Group, NoRoomError, Room, check_redundancy
from .shares import share_by_pace
from .solver import GeneratorSolver
from .tolerance import tolerance

GROUP_ROWS = 1024  # A longer matrix is several such groups.
_MOST_DEGREE = 128  # So that sums of bytes fit 16 bits.
_SPREAD, _FAILURE = 0.03, 0.5  # The c and δ of the robust soliton distribution.
_DRAWS = 8


@public_in_codes
@dataclass
class Lt(Code):
    """Luby's rateless LT code: each coded row is the sum of a few rows, drawn at random.

    Rows are coded in groups of up to 1,024, with degrees up to 128 from the robust soliton
    distribution, and decoded by peeling and rooting.

    Args:
        redundancy: Stored rows over the matrix's rows, from 1 to 16. By default 2, or more if
            surviving any one dead board takes more.
    """

    name = "lt"
    gain = _MOST_DEGREE
    peels = True
    redundancy: float | None = None

    def __post_init__(self) -> None:
        check_redundancy(self.redundancy)

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Cut the rows into groups, and draw a generator for each size of group."""
        blocks = np.array_split(np.arange(rows), math.ceil(rows / GROUP_ROWS))
        limits = room.free // room.coded_row // len(blocks)
        codes = {
            size: self._draw(size, limits, room, len(blocks), rng) for size in set(map(len, blocks))
        }
        groups = []
        for block in blocks:
            generator, boards = codes[len(block)]
            groups.append(Group(block, generator, boards, np.arange(len(boards))))
        return groups

    def _draw(
        self, size: int, limits: Ints, room: Room, groups: int, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """Draw an LT generator for a group of `size` rows; return it and each coded row's board.

        Unless a redundancy was given, rows are added until the group survives any one dead board.
        """
        count = math.ceil(size * (self.redundancy or 2))
        wanted = int(len(limits) > 1)
        if wanted and self.redundancy is None and limits.sum() - limits.max() < size:
            raise NoRoomError(count * groups * room.coded_row, count / size)
        while True:
            shares = share_by_pace(count, np.zeros_like(limits), limits, room.paces)
            if shares.sum() < count:
                raise NoRoomError(count * groups * room.coded_row, count / size)
            boards = np.repeat(np.arange(len(shares)), shares)
            best: tuple[int, Ints] | None = None
            for _ in range(_DRAWS):
                generator = _generator(count, size, rng)
                survives = tolerance(GeneratorSolver(generator, peels=True), boards, most=wanted)
                if survives == wanted:
                    return generator, boards
                best = (survives, generator) if survives == 0 else best
            if self.redundancy is None:
                count += 1 + count // 16
            elif best is not None:
                return best[1], boards
            else:
                raise InputError(
                    f"In {_DRAWS} draws, the lt code with redundancy {self.redundancy:g} never "
                    "had full rank. Give it more."
                )


def _generator(count: int, size: int, rng: np.random.Generator) -> Ints:
    """Draw `count` coded rows over `size` sources, with robust soliton degrees."""
    degrees = np.arange(1, size + 1)
    odds = np.where(degrees == 1, 1 / size, 1 / np.maximum(1, degrees * (degrees - 1)))
    ripple = max(1, _SPREAD * math.log(size / _FAILURE) * math.sqrt(size))
    spike = max(1, min(round(size / ripple), _MOST_DEGREE))
    odds += np.where(degrees < spike, ripple / (degrees * size), 0)
    odds[spike - 1] += ripple * math.log(ripple / _FAILURE) / size
    odds[_MOST_DEGREE:] = 0
    generator = np.zeros((count, size), np.int64)
    for row, degree in zip(generator, rng.choice(degrees, count, p=odds / odds.sum()), strict=True):
        row[rng.choice(size, degree, replace=False)] = 1
    return generator
