"""A code's groups, laid flat for encoding, placing and decoding."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from . import modular
from .code import Group, Ints, Mask

_CACHED_PATTERNS = 2048


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a group's sources follow from one pattern of its coded rows."""

    known: Ints  # The sources that came as they are,
    plain: Ints  # and the coded rows that they came in.
    missing: Ints  # The other sources,
    parity: Ints  # the coded rows that give them,
    inverse: Ints  # and the left inverse of those rows' coefficients.


class Family:
    """The groups that share a generator. Row `i` of `sources` and `coded` is the i-th group's."""

    def __init__(self, generator: Ints, sources: Ints, coded: Ints) -> None:
        self.generator = generator
        self.sources = sources
        self.coded = coded
        self._is_plain = (np.abs(generator).sum(axis=1) == 1) & (generator.sum(axis=1) == 1)
        self._recipes: dict[bytes, Recipe | None] = {}

    def recipe(self, arrived: Mask) -> Recipe | None:
        """Return how to decode from these coded rows, or None if they fall short of full rank."""
        pattern = arrived.tobytes()
        if pattern not in self._recipes:
            if len(self._recipes) == _CACHED_PATTERNS:
                self._recipes.clear()
            self._recipes[pattern] = self._eliminate(arrived)
        return self._recipes[pattern]

    def solve(self, recipe: Recipe, values: Ints) -> Ints:
        """Turn groups × coded rows × vectors into groups × sources × vectors."""
        solved = np.empty((len(values), self.generator.shape[1], values.shape[2]), np.int64)
        known = solved[:, recipe.known] = values[:, recipe.plain]
        if len(recipe.missing):
            weights = self.generator[np.ix_(recipe.parity, recipe.known)]
            rest = values[:, recipe.parity] - weights @ known
            solved[:, recipe.missing] = modular.multiply(recipe.inverse, rest)
        return solved

    def _eliminate(self, arrived: Mask) -> Recipe | None:
        plain = np.flatnonzero(arrived & self._is_plain)
        known, first = np.unique(self.generator[plain].argmax(axis=1), return_index=True)
        missing = np.delete(np.arange(self.generator.shape[1]), known)
        parity = np.flatnonzero(arrived & ~self._is_plain)
        inverse = modular.left_inverse(self.generator[np.ix_(parity, missing)])
        return None if inverse is None else Recipe(known, plain[first], missing, parity, inverse)


class Plan:
    """Coded rows are numbered through all groups in order."""

    def __init__(self, groups: list[Group], boards: int) -> None:
        lengths = [len(group.generator) for group in groups]
        starts = np.cumsum([0, *lengths])
        self.coded_rows = int(starts[-1])
        self.sizes = np.array([len(group.sources) for group in groups], dtype=np.int64)
        self.source_rows = int(self.sizes.sum())
        self.group_of: Ints = np.repeat(np.arange(len(groups)), lengths)

        holders = np.concatenate([group.boards for group in groups])
        order = np.lexsort((np.concatenate([group.turns for group in groups]), holders))
        # The coded rows of each board, in the order in which it computes them.
        self.orders: list[Ints] = np.split(
            order, np.cumsum(np.bincount(holders, minlength=boards))[:-1]
        )

        kin: dict[int, list[int]] = {}
        for number, group in enumerate(groups):
            kin.setdefault(id(group.generator), []).append(number)
        self.families: list[Family] = []
        self.places: dict[int, tuple[Family, int]] = {}  # Each group's family, and its row there.
        for numbers in kin.values():
            generator = groups[numbers[0]].generator
            sources = np.stack([groups[number].sources for number in numbers])
            family = Family(generator, sources, starts[numbers, None] + np.arange(len(generator)))
            self.families.append(family)
            self.places.update({number: (family, row) for row, number in enumerate(numbers)})

    def encode(self, matrix: NDArray[np.int16]) -> NDArray[np.int32]:
        coded = np.empty((self.coded_rows, matrix.shape[1]), np.int32)
        for family in self.families:
            # Floats reach BLAS, and are exact here: every sum is far below 2^53.
            coded[family.coded] = family.generator.astype(float) @ matrix[family.sources]
        return coded
