"""The replication code: plain copies of the rows, with work stealing. It suits sparse rows best."""

import math
from dataclasses import dataclass

import numpy as np

from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .code import Code, Group, NoRoomError, Room, check_redundancy
from .shares import cut, level, row_bytes

# How many boards share one copy of a board's rows. More would scatter a sparse matrix's columns.
_THIEVES = 8


@public_in_codes
@dataclass
class Replication(Code):
    """Plain copies of the rows, with work stealing. This is the default for sparse matrices.

    Each board owns a run of rows, and copies of them are shared among the next boards. A board that
    finishes early takes over the rows that a slower one would reach last.

    Args:
        redundancy: How many times a row is stored on average, from 1 to 16; by default 2. It is
            capped at the number of boards. With a fraction, only some rows get the last copy.
    """

    name = "replication"
    gain = 1
    steals = True
    redundancy: float | None = None

    def __post_init__(self) -> None:
        check_redundancy(self.redundancy)

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Return a group for each row, which holds its copies."""
        redundancy = min(self.redundancy or 2, len(room.free))
        weights, count = row_bytes(rows, room), len(room.free)
        needed = math.ceil(weights.sum() * redundancy)
        shares = level(needed, np.zeros_like(room.free), room.free, room.paces)
        if shares.sum() < needed:
            raise NoRoomError(needed, redundancy)
        copies = math.ceil(redundancy)
        boards, turns = np.zeros((2, rows, copies), np.int64)
        boards[:, 0], turns[:, 0] = cut(weights, shares), np.arange(rows)
        turns[:, 1:] = 2 * rows - np.arange(rows)[:, None]
        copied = np.ones(rows, bool)  # With a fraction, only a board's last rows get the last copy.
        ends = np.searchsorted(boards[:, 0], np.arange(count + 1))
        for owner in np.unique(boards[:, 0]):
            own = np.arange(ends[owner], ends[owner + 1])
            copied[own[: int(len(own) * (copies - redundancy))]] = False
            for copy in range(1, copies):
                thieves = (owner + np.arange(copy, count, copies - 1)[:_THIEVES]) % count
                taken = own[copied[own]] if copy == copies - 1 else own
                boards[taken, copy] = thieves[cut(weights[taken], shares[thieves] + 1)]
        return [
            _copies(np.flatnonzero(chosen), boards[chosen, :held], turns[chosen, :held])
            for chosen, held in ((copied, copies), (~copied, copies - 1))
            if chosen.any()
        ]


def _copies(sources: Ints, boards: Ints, turns: Ints) -> Group:
    held = boards.shape[1]
    return Group(sources[:, None], np.ones((held, 1), np.int64), boards, turns, held - 1)
