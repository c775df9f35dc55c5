"""The multi-stage decoder of Coded Edge Computing: its Algorithms 3 and 6, corrected.

It finds the sources a bit at a time, lowest first. At each level the candidates are the codewords
that agree, modulo 2, with the rows that were finished. The corrections:

- Values have a fixed offset, and as many levels as the largest product needs.
- A candidate's whole integer product is taken off, so that no carry is lost.
- Carries couple the levels, so they are searched as a tree, and not combined afterwards.
- The most likely candidates are kept, and each board's error has its own mean and variance.
"""

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Floats, Ints, Mask

from .linear import minimum_norm
from .observations import Observations

CANDIDATES = 1024  # At each level.
MAX_BLOCKS, MAX_ROWS = 16, 62


def check(generator: Ints) -> None:
    """Raise InputError unless the generator is binary and small enough for multi-stage decoding."""
    if len(generator) > MAX_ROWS or generator.shape[1] > MAX_BLOCKS or (generator >> 1).any():
        raise InputError(
            f"The multistage decoder needs a generator of zeros and ones, for {MAX_BLOCKS} blocks "
            f"and {MAX_ROWS} boards at most. Load the matrix with code='binary'."
        )


def decode(seen: Observations) -> Floats:
    """Estimate the sources by multi-stage decoding, as groups × sources × vectors."""
    generator = seen.generator
    messages = np.arange(2 ** generator.shape[1])[:, None] >> np.arange(generator.shape[1]) & 1
    words = messages @ generator.T
    # Algorithm 6: what the unfinished terms of each row are expected to add, and how surely.
    left = ~seen.done * 1.0
    variances = np.einsum("gna,vab,gnb->gnv", left, seen.covariance, left)
    variances *= (np.square(seen.scales) @ generator.T)[..., None]
    finished = np.asarray(seen.done.all(axis=2))
    expected = np.rint(seen.residuals + generator @ seen.means).astype(np.int64)
    received = np.where(finished[..., None], seen.values, expected)

    levels = seen.limit.bit_length() + 1
    received += generator.sum(axis=1)[:, None] << levels - 1
    guess = minimum_norm(seen)  # For the rare search that ends with no candidate.
    for group, vector in np.ndindex(len(received), received.shape[2]):
        weights = ~finished[group] / np.maximum(variances[group, :, vector], 1)
        found = _search(
            messages, words, received[group, :, vector], finished[group], weights, levels
        )
        if found is not None:
            guess[group, :, vector] = found - (1 << levels - 1)
    return guess


def _search(
    messages: Ints, words: Ints, received: Ints, finished: Mask, weights: Floats, levels: int
) -> Ints | None:
    """Search for one group's sources, a bit at a time; return None if no candidate is left."""
    # The codewords, in rows of those that agree on the finished boards.
    bit_values = finished << np.arange(len(finished))
    keys = (words & 1) @ bit_values
    order = np.argsort(keys, kind="stable").reshape(-1, np.count_nonzero(keys == 0))
    keys = keys[order[:, 0]]
    width = max(1, CANDIDATES // order.shape[1])

    sources, rests = np.zeros((1, messages.shape[1]), np.int64), received[None]
    for level in range(levels):
        wanted = (rests >> level & 1) @ bit_values
        rows = np.searchsorted(keys, wanted) % len(keys)
        (parents,) = np.nonzero(keys[rows] == wanted)
        if not len(parents):
            return None
        chosen, parents = order[rows[parents]].ravel(), parents.repeat(order.shape[1])
        rests = rests[parents] - (words[chosen] << level)
        errors = rests
        if level < levels - 1:  # Higher bits are open, so errors are known only modulo 2 << level.
            errors = (rests + (1 << level)) % (2 << level) - (1 << level)
        costs = np.square(errors, dtype=float) @ (weights + finished)
        best = np.argsort(costs, kind="stable")[:width]
        sources, rests = sources[parents[best]] + (messages[chosen[best]] << level), rests[best]
    found: Ints = sources[0]
    return found
