"""Sharing rows among boards of unequal memory."""

import numpy as np

from .code import Ints, Room


def level(count: int, held: Ints, limits: Ints) -> Ints:
    """Share out `count` rows so that the boards end as even as their limits allow.

    A board starts with `held` rows and takes at most `limits` more. The result falls short of
    `count` only if the limits do.
    """
    low, high = 0, int(held.max()) + count
    while low < high:
        middle = (low + high + 1) // 2
        if np.clip(middle - held, 0, limits).sum() <= count:
            low = middle
        else:
            high = middle - 1
    shares: Ints = np.clip(low - held, 0, limits)
    takers = np.flatnonzero(np.clip(low + 1 - held, 0, limits) > shares)
    roomiest = takers[np.argsort(-limits[takers], kind="stable")]
    shares[roomiest[: count - shares.sum()]] += 1
    return shares


def row_bytes(rows: int, room: Room) -> Ints:
    return np.full(rows, room.plain_row) if room.weights is None else room.weights


def cut(weights: Ints, shares: Ints) -> Ints:
    """Cut a run of rows into parts whose weights are in proportion; return each row's part."""
    middles = np.cumsum(weights) - weights / 2
    return np.searchsorted(np.cumsum(shares) / shares.sum() * weights.sum(), middles)
