"""The code of Coded Edge Computing: systematic, with plain sums of blocks as its parity."""

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .blocks import BlockCode

_MOST_STRAGGLERS = 16


@public_in_codes
class Binary(BlockCode):
    """The systematic code of Coded Edge Computing, whose parity blocks are plain sums of blocks.

    The paper names no generator, so one is built greedily, with the largest distance for which that
    succeeds: 4 for 10 blocks on 15 boards. The code is not MDS, and takes 16 stragglers at most.
    Its parameters are those of `BlockCode`.
    """

    name = "binary"

    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        """Return the identity, followed by a row of zeros and ones for each straggler."""
        if stragglers > _MOST_STRAGGLERS:
            raise InputError(
                f"The binary code takes {_MOST_STRAGGLERS} stragglers at most. Give it fewer."
            )
        found = (_checks(blocks, stragglers, distance) for distance in range(stragglers + 1, 0, -1))
        checks = np.array(next(filter(None, found)))
        parity = checks >> np.arange(stragglers)[:, None] & 1
        return np.vstack([np.eye(blocks, dtype=np.int64), parity])


def _checks(blocks: int, stragglers: int, distance: int) -> list[int] | None:
    """Choose the parity boards that sum each block, as bit masks, for a code of this `distance`.

    Return None if the greedy search fails.
    """
    syndromes = np.arange(2**stragglers)
    fewest = np.bitwise_count(syndromes).astype(np.int64)  # Fewest columns that sum to each.
    checks: list[int] = []
    for _ in range(blocks):
        (free,) = np.nonzero(fewest >= distance - 1)
        if not len(free):
            return None
        if distance > 2:
            checks.append(int(free[0]))
        else:  # Any mask but 0 will do. They are taken in turn, from that of all boards down.
            checks.append(int(syndromes[::-1][len(checks) % max(1, len(syndromes) - 1)]))
        fewest = np.minimum(fewest, fewest[syndromes ^ checks[-1]] + 1)
    return checks
