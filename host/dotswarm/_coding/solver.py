"""Finds and caches how a generator's sources follow from each pattern of arrived rows."""

from typing import Any, Protocol

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Ints, Mask

from . import modular
from .code import MAX_COEFFICIENT, Code
from .elimination import Elimination
from .peeling import Peeling

_CACHED_ENTRIES = 2048 * 48 * 32  # Patterns, times the generator's size.


class Solution(Protocol):
    """The way to decode a group from one pattern of arrived rows."""

    known: Mask  # The sources that lie in the span of the rows that came.

    def solve(self, values: Ints) -> Ints:
        """Decode the sources from the coded rows' `values`, leaving 0 where a source is unknown.

        `values` is groups × coded rows × vectors, and the result groups × sources × vectors.
        """


class GeneratorSolver:
    """A generator matrix, with a cache of its solutions by pattern of arrived rows."""

    def __init__(self, generator: Ints, peels: bool = False) -> None:
        self.generator = generator
        self.is_plain = (np.abs(generator).sum(axis=1) == 1) & (generator.sum(axis=1) == 1)
        self.is_wide = bool(np.abs(generator).max(initial=0) > MAX_COEFFICIENT)
        self.least_rows: int = generator.shape[1]  # Fewer coded rows can never decode.
        peels = peels and not self.is_wide  # Peeling's sums would pass 64 bits.
        self._terms = [(np.flatnonzero(row), row[row != 0]) for row in generator] if peels else None
        self._solutions: dict[bytes, Solution] = {}

    def solution(self, arrived: Mask) -> Solution:
        """Return the solution for a mask of the coded rows that arrived."""
        pattern = arrived.tobytes()
        if (solution := self._solutions.get(pattern)) is None:
            if len(self._solutions) > max(16, min(_CACHED_ENTRIES // self.generator.size, 4096)):
                self._solutions.clear()
            solution = self._solutions[pattern] = self._solve(arrived)
        return solution

    def decodes(self, arrived: Mask) -> bool:
        """Say whether the coded rows that arrived determine every source."""
        enough = np.count_nonzero(arrived) >= self.generator.shape[1]
        return enough and bool(self.solution(arrived).known.all())

    def _solve(self, arrived: Mask) -> Solution:
        if self._terms is None:
            return Elimination(self.generator, self.is_plain, arrived, self.is_wide)
        return Peeling(self._terms, self.generator.shape[1], arrived)


def as_generator(given: Any, code: Code) -> Ints:
    """Return a code's generator as an integer matrix, or raise InputError.

    Entries past ±2^30 are reduced modulo the prime with which all codes are decoded.
    """
    try:
        values = np.array(given, np.float64)
    except OverflowError:
        values = np.array([np.inf])
    except (TypeError, ValueError):
        values = np.empty(0)
    if not (np.abs(values) <= modular.PRIME // 2).all():
        values = _reduced(np.array(given, object))  # Floats may have rounded such entries.
    if values.ndim != 2 or not values.size or (values != np.rint(values)).any():
        raise InputError(f"The {code.name} code's generator must be a matrix of whole numbers.")
    return values.astype(np.int64)


def _reduced(entries: Any) -> Any:
    """Reduce an array of Python's numbers exactly, with NaN for any that is not a whole number."""
    half = modular.PRIME // 2
    residues = [
        (int(one) + half) % modular.PRIME - half
        if isinstance(one, int | float | np.integer | np.floating) and one % 1 == 0
        else np.nan
        for one in entries.flat
    ]
    return np.array(residues, np.float64).reshape(entries.shape)
