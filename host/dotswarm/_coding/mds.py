"""A systematic MDS code over the integers: any `blocks` boards give the answer."""

from itertools import count

import numpy as np

from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

from .blocks import BlockCode


@public_in_codes
class Mds(BlockCode):
    """A systematic MDS code over the integers: any `blocks` boards give the answer.

    The parity is a Cauchy matrix modulo a small prime, taken as the integers nearest to zero. No
    square submatrix is singular modulo the prime, and so none is over the integers. The parameters
    are those of `BlockCode`.
    """

    name = "mds"
    is_mds = True

    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        """Return the identity, followed by a row of the Cauchy matrix for each straggler."""
        prime = next(
            n for n in count(max(3, blocks + stragglers)) if all(n % d for d in range(2, n))
        )
        # 1 / (x - y), with its rows and columns scaled so that the first of each is all ones.
        parity = [
            [x * (blocks - y) * pow((x - y) * blocks, -1, prime) % prime for y in range(blocks)]
            for x in range(blocks, blocks + stragglers)
        ]
        lifted = (np.array(parity, np.int64).reshape(-1, blocks) + prime // 2) % prime - prime // 2
        return np.vstack([np.eye(blocks, dtype=np.int64), lifted])
