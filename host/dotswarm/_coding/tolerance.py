"""Finds how many dead boards a group survives, by trying every set of them."""

import math
from itertools import combinations, islice

import numpy as np

from dotswarm._numeric.arrays import Ints

from .solver import GeneratorSolver

_BUDGET = 100_000  # Sets of one size to try, times the group's sources.
_MOST_SOURCES_FOR_FLOATS = 64
_SETS_AT_ONCE = 128


def tolerance(solver: GeneratorSolver, boards: Ints, most: int | None = None) -> int:
    """Return how many dead boards a group survives, up to `most`, or -1 if it never decodes.

    `boards` has each coded row's board. Where the sets are too many to try, this is a lower bound.
    """
    dead = 0
    while (most is None or dead <= most) and is_proved(solver, boards, dead):
        dead += 1
    return dead - 1


def is_proved(solver: GeneratorSolver, boards: Ints, dead: int) -> bool:
    """Say whether a group survives every set of `dead` boards; False if the sets are too many."""
    holders, size = boards == np.unique(boards)[:, None], solver.generator.shape[1]
    if dead >= len(holders) or (dead > 1 and math.comb(len(holders), dead) * size > _BUDGET):
        return False
    sets = combinations(range(len(holders)), dead)
    while chunk := list(islice(sets, _SETS_AT_ONCE)):
        alive = ~holders[np.array(chunk, int)].any(axis=1)
        if size <= _MOST_SOURCES_FOR_FLOATS and not solver.is_wide:
            # Floats settle the clear cases quickly.
            rows = solver.generator * alive[:, :, None].astype(float)
            powers = np.linalg.eigvalsh(rows.swapaxes(1, 2) @ rows)
            alive = alive[powers[:, 0] <= 1e-10 * powers[:, -1]]
        if not all(map(solver.decodes, alive)):
            return False
    return True
