"""How many dead boards a group survives, found by trying every set of them."""

import math
from itertools import combinations, islice

import numpy as np

from dotswarm._numeric.arrays import Ints

from .solver import GeneratorSolver

_BUDGET = 100_000  # Sets of one size to try, times the group's sources.
_MOST_SOURCES_FOR_FLOATS = 64
_BATCH = 128


def tolerance(solver: GeneratorSolver, boards: Ints, most: int | None = None) -> int:
    """Return -1 if all boards together do not decode. Where sets are too many, it may be more."""
    dead = 0
    while (most is None or dead <= most) and is_proved(solver, boards, dead):
        dead += 1
    return dead - 1


def is_proved(solver: GeneratorSolver, boards: Ints, dead: int) -> bool:
    """Say whether the group survives every set of so many dead boards, if all can be tried."""
    holders, size = boards == np.unique(boards)[:, None], solver.generator.shape[1]
    if dead >= len(holders) or (dead > 1 and math.comb(len(holders), dead) * size > _BUDGET):
        return False
    sets = combinations(range(len(holders)), dead)
    while batch := list(islice(sets, _BATCH)):
        alive = ~holders[np.array(batch, int)].any(axis=1)
        if size <= _MOST_SOURCES_FOR_FLOATS:
            # Floats settle the clear cases quickly.
            rows = solver.generator * alive[:, :, None].astype(float)
            powers = np.linalg.eigvalsh(rows.swapaxes(1, 2) @ rows)
            alive = alive[powers[:, 0] <= 1e-10 * powers[:, -1]]
        if not all(map(solver.decodes, alive)):
            return False
    return True
