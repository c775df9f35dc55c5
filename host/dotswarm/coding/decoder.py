"""Exact decoding of one job, from coded rows in any order."""

import numpy as np

from .code import Ints, Mask
from .plan import Family, Plan, Recipe


class Decoder:
    """Every source value must lie within ±(2^30 - 1), for it is found modulo 2^31 - 1."""

    def __init__(self, plan: Plan, vectors: int) -> None:
        self._plan = plan
        self._values = np.zeros((plan.coded_rows, vectors), np.int64)
        self._arrived = np.zeros(plan.coded_rows, bool)
        # Elimination costs more than counting, so a group is tested only when it has enough rows
        # and someone asks. A group that fails is short of one more.
        self._short_of = plan.sizes.copy()
        self._short = int(self._short_of.sum())
        self._solved = np.zeros(len(plan.sizes), bool)
        self._recipes: dict[tuple[Family, Recipe], list[int]] = {}

    def add(self, rows: Ints, values: Ints) -> int:
        """Take the products of some distinct coded rows; return how many were new."""
        fresh = ~self._arrived[rows]
        rows = rows[fresh]
        self._arrived[rows] = True
        self._values[rows] = values[fresh]
        groups, counts = np.unique(self._plan.group_of[rows], return_counts=True)
        gained = np.minimum(counts, self._short_of[groups])
        self._short_of[groups] -= gained
        self._short -= int(gained.sum())
        return len(rows)

    def complete(self) -> bool:
        if not self._short:
            self._test(np.flatnonzero(~self._solved))
        return not self._short

    def wanted(self, rows: Ints) -> Mask:
        """Say which of these coded rows could still help. One that cannot never will."""
        groups = self._plan.group_of[rows]
        absent = ~self._arrived[rows]
        self._test(np.unique(groups[absent & ~self._solved[groups]]))
        wanted: Mask = absent & ~self._solved[groups]
        return wanted

    def solve(self) -> Ints:
        """Return source rows × vectors, once `complete` has said yes."""
        result = np.empty((self._plan.source_rows, self._values.shape[1]), np.int64)
        for (family, recipe), rows in self._recipes.items():
            result[family.sources[rows]] = family.solve(recipe, self._values[family.coded[rows]])
        return result

    def _test(self, groups: Ints) -> None:
        for group in groups[self._short_of[groups] == 0].tolist():
            family, row = self._plan.places[group]
            recipe = family.recipe(self._arrived[family.coded[row]])
            if recipe is None:
                self._short_of[group] = 1
                self._short += 1
            else:
                self._solved[group] = True
                self._recipes.setdefault((family, recipe), []).append(row)
