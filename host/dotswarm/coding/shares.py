"""Sharing rows among boards of unequal memory."""

import numpy as np

from .code import Ints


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
