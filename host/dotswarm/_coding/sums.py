"""Decodes only the sum of a group's sources, as Lemma 4 of Coded Linear Transform does.

That needs weights u with uᵀG = (1, …, 1) over the rows that arrived, and not full rank.
"""

from dataclasses import replace

import numpy as np

from dotswarm._numeric.arrays import Ints, Mask

from . import modular
from .code import Code, Group
from .plan import Plan
from .solver import GeneratorSolver, Solution, as_generator


class SumSolver(GeneratorSolver):
    """Decodes the sum of a group's sources. It takes the first source's place, and the rest are 0.

    The sum must lie within ±(2^30 - 1), since it is found modulo 2^31 - 1.
    """

    def __init__(self, generator: Ints) -> None:
        super().__init__(generator)
        widest = max(1, int(np.count_nonzero(generator, axis=1).max()))
        self.least_rows = -(-generator.shape[1] // widest)

    def decodes(self, arrived: Mask) -> bool:
        """Say whether the coded rows that arrived determine the sum."""
        is_covered = self.generator[arrived].any(axis=0).all()
        return bool(is_covered and self.solution(arrived).known.all())

    def _solve(self, arrived: Mask) -> Solution:
        return _Sum(self.generator, arrived)


class _Sum:
    """The weights that combine the coded rows that arrived into the sources' sum."""

    def __init__(self, generator: Ints, arrived: Mask) -> None:
        echelon = modular.eliminate(generator[arrived])
        # Each reduced row has a 1 where all others have 0, so only their plain sum can be all ones.
        is_spanned = (echelon.reduced.sum(axis=0) % modular.PRIME == 1).all()
        self.known: Mask = np.full(generator.shape[1], is_spanned)
        self._weights = np.zeros((1, len(generator)), np.int64)
        if is_spanned:
            self._weights[0, arrived] = echelon.transform.sum(axis=0) % modular.PRIME

    def solve(self, values: Ints) -> Ints:
        """Combine groups × coded rows × vectors into groups × sources × vectors."""
        solved = np.zeros((len(values), len(self.known), values.shape[2]), np.int64)
        solved[:, :1] = modular.multiply(self._weights, values)
        return solved


def plan_for_sums(code: Code, groups: list[Group], rows: int, boards: int) -> Plan:
    """Apply a code's groups as `Plan` does, but for decoding only each group's sum."""
    if not (isinstance(groups, list | tuple) and all(isinstance(one, Group) for one in groups)):
        return Plan(code, groups, rows, boards)  # It raises, and names the rule.
    generators = {id(group.generator): group.generator for group in groups}
    solvers = {key: SumSolver(as_generator(own, code)) for key, own in generators.items()}
    shared = [replace(one, generator=solvers[id(one.generator)].generator) for one in groups]
    return Plan(code, shared, rows, boards, list(solvers.values()))
