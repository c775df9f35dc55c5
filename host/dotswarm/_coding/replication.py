"""The replication code: plain copies of the rows. It suits sparse rows best."""

import math
from dataclasses import dataclass

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .code import Code, Group, NoRoomError, Room, check_redundancy
from .shares import cut_by_weight, row_bytes, share_by_pace

# How many boards share one copy of a board's rows. More would scatter a sparse matrix's columns.
_MOST_SHARERS = 8


@public_in_codes
@dataclass
class Replication(Code):
    """Plain copies of the rows, mirrored or with work stealing. The default for sparse matrices.

    Each board owns a run of rows. With work stealing, copies of them are shared among the next
    boards, and a board that finishes early takes over the rows that a slower one would reach last.
    Mirrored boards hold the same rows as each other, and need no steering.

    Args:
        redundancy: How many times a row is stored on average, from 1 to 16; by default 2. It is
            capped at the number of boards. With a fraction, only some rows get the last copy.
        mirrored: Whether the boards mirror each other. By default they do where a board's
            arithmetic takes under four of the link's round trips, which is too soon for stealing.
    """

    name = "replication"
    gain = 1
    steals = True
    redundancy: float | None = None
    mirrored: bool | None = None

    def __post_init__(self) -> None:
        check_redundancy(self.redundancy)
        if self.mirrored not in (None, False, True):
            raise InputError(f"mirrored is 0 or 1; got {self.mirrored!r}.")
        self.steals = not self.mirrored

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Return a group for each row, which holds its copies."""
        redundancy = min(self.redundancy or 2, len(room.free))
        weights, count = row_bytes(rows, room), len(room.free)
        needed = math.ceil(weights.sum() * redundancy)
        shares = share_by_pace(needed, np.zeros_like(room.free), room.free, room.paces)
        if shares.sum() < needed:
            raise NoRoomError(needed, redundancy)
        copies = math.ceil(redundancy)
        boards, turns = np.zeros((2, rows, copies), np.int64)
        boards[:, 0], turns[:, 0] = cut_by_weight(weights, shares), np.arange(rows)
        turns[:, 1:] = 2 * rows - np.arange(rows)[:, None]
        copied = np.ones(rows, bool)  # With a fraction, only a board's last rows get the last copy.
        ends = np.searchsorted(boards[:, 0], np.arange(count + 1))
        for owner in np.unique(boards[:, 0]):
            own = np.arange(ends[owner], ends[owner + 1])
            copied[own[: int(len(own) * (copies - redundancy))]] = False
            for copy in range(1, copies):
                holders = self._holders(owner, copy, copies, count)
                taken = own[copied[own]] if copy == copies - 1 else own
                boards[taken, copy] = holders[cut_by_weight(weights[taken], shares[holders] + 1)]
        return [
            _copies(np.flatnonzero(chosen), boards[chosen, :held], turns[chosen, :held])
            for chosen, held in ((copied, copies), (~copied, copies - 1))
            if chosen.any()
        ]

    def _holders(self, owner: int, copy: int, copies: int, boards: int) -> Ints:
        """Return the boards that share one copy of the rows of the board `owner`."""
        if not self.mirrored:
            return (owner + np.arange(copy, boards, copies - 1)[:_MOST_SHARERS]) % boards
        # The last set of mirrors takes in the boards that are left over.
        first = min(owner // copies, boards // copies - 1) * copies
        size = copies if first + 2 * copies <= boards else boards - first
        return np.array([first + (owner - first + copy) % size])


def _copies(sources: Ints, boards: Ints, turns: Ints) -> Group:
    held = boards.shape[1]
    return Group(sources[:, None], np.ones((held, 1), np.int64), boards, turns, held - 1)
