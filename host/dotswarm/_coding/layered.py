"""The default code: small systematic groups, spread over all boards and computed layer by layer.

Each group is up to 64 plain rows and some parity rows, with coefficients from ±{1, 2, 3}. A board
does one row of every group before a second of any, plain rows first. So all groups fill at the
same pace whichever boards are fast, and the only feedback that a job needs is "stop".
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .code import DEFAULT_REDUNDANCY, Code, Group, NoRoomError, Room, check_redundancy
from .modular import eliminate
from .shares import share_by_pace

# Larger groups waste less work at the end of a job, but sums of more bytes could pass 16 bits.
GROUP_ROWS = 64
_SPARSE_GROUP_ROWS = 32  # A parity row has the entries of all its sources.

_COEFFICIENTS = np.array([-3, -2, -1, 1, 2, 3], dtype=np.int64)
_DRAWS = 200
_MOST_BOARDS_FOR_PAIRS = 16

# The plain rows that a group loses with some boards, and the parity rows that it keeps.
_Loss = tuple[tuple[int, ...], tuple[int, ...]]


@public_in_codes
@dataclass
class Layered(Code):
    """The default code for dense matrices: small systematic groups, spread over all the boards.

    The matrix is cut into groups of up to 64 rows (32 if they are sparse), and each group gets
    parity rows with coefficients from ±{1, 2, 3}. A board computes one row of every group before a
    second of any, plain rows first, so the groups fill evenly whichever boards are fast. Boards may
    have unequal memory.

    Args:
        redundancy: Stored rows over the matrix's rows, from 1 to 16. By default 1.5, or more if
            surviving any one dead board takes more, and 1 on a single board. Parity takes two bytes
            an entry, so 1.5 times the rows of 8-bit data is twice the bytes.
    """

    name = "layered"
    gain = GROUP_ROWS * int(_COEFFICIENTS.max())
    redundancy: float | None = None

    def __post_init__(self) -> None:
        check_redundancy(self.redundancy)

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Cut the rows into groups, add parity to each, and deal them over all the boards."""
        count = math.ceil(rows / (GROUP_ROWS if room.weights is None else _SPARSE_GROUP_ROWS))
        size = math.ceil(rows / count)
        plain_shares, parity_shares = self._shares(rows, count, size, room)
        plain = _deal(plain_shares, count, first_turn=0)
        parity = _deal(parity_shares, count, first_turn=rows)
        placements = [np.hstack(pair) for pair in zip(plain, parity, strict=True)]
        mix = _draw(parity[0].shape[1], size, len(room.free), placements, rng)
        sizes = [part.shape[1] for part in plain]
        generators = {k: np.vstack([np.eye(k, dtype=np.int64), mix[:, :k]]) for k in set(sizes)}
        blocks = np.split(np.arange(rows), np.cumsum(sizes)[:-1])
        return [
            Group(block, generators[len(block)], boards, turns)
            for block, (boards, turns) in zip(blocks, placements, strict=True)
        ]

    def _parity(self, size: int) -> int:
        """Return the parity rows that the redundancy gives a group of `size` rows."""
        return math.ceil(((self.redundancy or DEFAULT_REDUNDANCY) - 1) * size - 1e-9)

    def _shares(self, rows: int, count: int, size: int, room: Room) -> tuple[Ints, Ints]:
        """Return how many plain and how many parity rows each board holds."""
        parity = self._parity(size)
        if self.redundancy is not None:
            return _share(rows, parity * count, room)
        if len(room.free) == 1:
            return _share(rows, 0, room)
        # First assume ample memory, so that a NoRoomError states what equal boards would need.
        ample = replace(room, free=np.full_like(room.free, 4 * rows * room.coded_row))
        parity = _parity_for_losses(1, rows, count, parity, ample)
        return _share(rows, _parity_for_losses(1, rows, count, parity, room) * count, room)


@dataclass
class LayeredForDeaths(Layered):
    """The layered code, with parity beyond its redundancy if surviving `dead` boards takes that."""

    name = Layered.name
    dead: int = 1

    def _shares(self, rows: int, count: int, size: int, room: Room) -> tuple[Ints, Ints]:
        parity = _parity_for_losses(self.dead, rows, count, self._parity(size), room)
        return _share(rows, parity * count, room)


def _parity_for_losses(dead: int, rows: int, count: int, least: int, room: Room) -> int:
    """Return the fewest parity rows for each group that make up for any `dead` boards."""
    for parity in range(least, least + GROUP_ROWS + 2):
        plain_shares, parity_shares = _share(rows, parity * count, room)
        held = -(-plain_shares // count) - (-parity_shares // count)  # Of any one group, at most.
        if np.sort(held)[-dead:].sum() <= parity:
            return parity
    raise _no_room(rows, least * count, room)


def _no_room(plain: int, parity: int, room: Room) -> NoRoomError:
    return NoRoomError(plain * room.plain_row + parity * room.coded_row, (plain + parity) / plain)


def _share(plain: int, parity: int, room: Room) -> tuple[Ints, Ints]:
    """Share plain and parity rows among the boards; return both counts for each board."""
    needed = plain * room.plain_row + parity * room.coded_row
    # Parity takes its proportion of each board, so that every board keeps plain rows too.
    limits = np.minimum(-(-room.free * parity // needed), room.free // room.coded_row)
    parity_shares = share_by_pace(parity, np.zeros_like(limits), limits, room.paces)
    left = (room.free - parity_shares * room.coded_row) // room.plain_row
    plain_shares = share_by_pace(plain, parity_shares, left, room.paces)
    if plain_shares.sum() < plain or parity_shares.sum() < parity:
        raise _no_room(plain, parity, room)
    return plain_shares, parity_shares


def _deal(shares: Ints, groups: int, first_turn: int) -> list[Ints]:
    """Deal each board's coded rows out to the groups; return each group's boards and sort keys.

    A board works in layers of one row from each group. Each board starts its layers at another
    group, so that unfinished layers cover the groups evenly.
    """
    boards = np.repeat(np.arange(len(shares)), shares)
    row = np.arange(len(boards))
    start = np.repeat(np.cumsum(shares) - shares, shares)
    layer = (row - start) // groups
    length = np.minimum(groups, shares[boards] - layer * groups)
    offset = np.where(length == groups, row, row - start) % groups
    turns = first_turn + layer * groups + (offset - boards * length // len(shares)) % length
    placements = np.stack([boards, turns])
    return [placements[:, group::groups] for group in range(groups)]


def _draw(
    parity: int, size: int, boards: int, placements: list[Ints], rng: np.random.Generator
) -> Ints:
    """Draw parity coefficients that survive any dead board, and any two, where the counts allow.

    The code is not MDS, so this is checked and not assumed. If no draw survives every pair, the
    one that fails the fewest is kept.
    """
    shapes = {np.unique(slots, return_inverse=True)[1].tobytes(): slots for slots, _ in placements}
    singles = {loss for shape in shapes.values() for loss in _losses(shape, parity, 1)}
    pairs: set[_Loss] = set()
    if boards <= _MOST_BOARDS_FOR_PAIRS:
        pairs = {loss for shape in shapes.values() for loss in _losses(shape, parity, 2)}
        # With three parity rows to spare, a failure is too rare to look for.
        pairs = {(lost, kept) for lost, kept in pairs if len(kept) - len(lost) < 3}

    def failures(mix: Ints, losses: set[_Loss]) -> int:
        return sum(
            len(eliminate(mix[np.ix_(kept, lost)]).pivots) < len(lost) for lost, kept in losses
        )

    best: tuple[int, Ints] | None = None
    draws = 0
    while best is None or (best[0] and draws < _DRAWS // max(1, len(pairs) // 8)):
        mix = rng.choice(_COEFFICIENTS, (parity, size))
        draws += 1
        if not failures(mix, singles):
            failed = failures(mix, pairs)
            if best is None or failed < best[0]:
                best = failed, mix
    return best[1]


def _losses(boards: Ints, parity: int, dead: int) -> Iterator[_Loss]:
    """Yield the plain rows lost and the parity rows left, for each set of `dead` dead boards.

    A set is skipped if it loses under two plain rows, or more than the parity left could replace.
    """
    holders: list[int] = boards.tolist()
    size = len(holders) - parity
    for gone in combinations(set(holders), dead):
        lost = tuple(row for row in range(size) if holders[row] in gone)
        if len(lost) > 1:
            kept = tuple(row for row in range(parity) if holders[size + row] not in gone)
            if len(lost) <= len(kept):
                yield lost, kept
