"""Sharing rows among boards of unequal memory."""

import numpy as np

from dotswarm._numeric.arrays import Ints

from .code import Room


def share_by_pace(count: int, held: Ints, limits: Ints, paces: Ints | None = None) -> Ints:
    """Share `count` rows among the boards in proportion to their paces; return each one's count.

    A board starts with `held` rows and takes at most `limits` more. The result falls short of
    `count` only if the limits do.
    """
    paces = np.ones_like(held) if paces is None else paces

    def up_to(height: int) -> Ints:
        shares: Ints = np.clip(height * paces // paces.max() - held, 0, limits)
        return shares

    low, high = 0, (int(held.max()) + count) * int(paces.max())
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if up_to(middle).sum() <= count else (low, middle - 1)
    shares = up_to(low)
    takers = np.flatnonzero(up_to(low + 1) > shares)
    roomiest = takers[np.argsort(-limits[takers], kind="stable")]
    shares[roomiest[: count - shares.sum()]] += 1
    return shares


def row_bytes(rows: int, room: Room) -> Ints:
    """Return the bytes that each uncoded row takes."""
    return np.full(rows, room.plain_row) if room.weights is None else room.weights


def cut_by_weight(weights: Ints, shares: Ints) -> Ints:
    """Cut a run of rows into parts that weigh in proportion to `shares`; return each row's part."""
    middles = np.cumsum(weights) - weights / 2
    return np.searchsorted(np.cumsum(shares) / shares.sum() * weights.sum(), middles)
