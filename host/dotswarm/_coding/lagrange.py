"""The Lagrange code of Yu and others, which hides the matrix from any few boards."""

import math
from dataclasses import dataclass

import numpy as np

from dotswarm._common.arguments import check_whole
from dotswarm._common.exports import public_in_codes

from . import modular
from .blocks import BlockCode


@public_in_codes
@dataclass
class Lagrange(BlockCode):
    """The Lagrange code of Yu and others: any `private` boards learn nothing of the matrix.

    A polynomial over a finite field passes through the blocks, and through `private` blocks of
    random masks. Each board holds its value at some other point, so any `blocks + private` boards
    give the answer. The masks come from the system's secure generator, whatever seed `load` has.
    The matrix's shape, the vectors and the links are not hidden: see docs/fields.md.

    Args:
        blocks: How many blocks the matrix is cut into, from 1.
        stragglers: How many boards a cluster has beyond `blocks + private`, from 0.
        redundancy: `blocks + stragglers` over `blocks`, in place of those two. If none of the three
            is given, it is 1.5.
        private: How many boards may be stolen, from 0.

    Raises:
        InputError: A parameter is out of range, or `redundancy` is given with `blocks` or
            `stragglers`.
    """

    private: int = 1

    name = "lagrange"
    is_mds = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("A code's private", self.private, 0)

    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> list[list[int]]:
        """Return each Lagrange basis polynomial's value at each board's point, modulo the prime.

        The blocks and then the masks lie at the points 0, 1, 2 and so on, and the boards at those
        that follow. So every square submatrix is a scaled Cauchy matrix, and invertible. In
        particular, the masks alone can give any `private` boards any values.
        """
        size = int(blocks + self.private)

        def basis(node: int, point: int) -> int:
            # The product of (point - other) / (node - other) over the other nodes, in closed form.
            sign = -1 if (size - 1 - node) % 2 else 1
            return sign * math.comb(point, node) * math.comb(point - node - 1, size - 1 - node)

        return [
            [basis(node, point) % modular.PRIME for node in range(size)]
            for point in range(size, 2 * size + stragglers)
        ]
