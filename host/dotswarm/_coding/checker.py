"""Catches wrong answers: Freivalds' test of a whole result, and of any part of the coded sums."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dotswarm._numeric.arrays import Ints, Mask
from dotswarm_protocol.slices import slice_start

from .decoder import Evidence
from .modular import PRIME
from .plan import ENTRIES_AT_ONCE, Plan

_ROWS_AT_ONCE = 4096  # So that no sum passes 63 bits.


class Checker:
    """Checks the products of one band against a secret random projection of its rows."""

    def __init__(self, entries: Any) -> None:
        """Draw the secret projection of `entries`, a dense or sparse band of at most 17 bits."""
        self.entries = entries
        self._secret = _draw_secret(entries.shape[0])
        self._projection = np.zeros(entries.shape[1], np.int64)
        for first in range(0, len(self._secret), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            self._projection = (self._projection + self._secret[rows] @ entries[rows]) % PRIME

    def passes(self, products: Ints, vectors: Ints) -> bool:
        """Say whether `products` is the band times `vectors`.

        A wrong result passes one time in 2^31. The work is linear in rows plus columns.
        """
        return _agree(self._projection, vectors, self._secret, products)


class SumChecker(ABC):
    """Checks whichever of a band's coded sums have arrived, and finds the boards that erred.

    Each coded row has a secret weight. The weighted sum of the values that came must equal the
    weighted sum of their rows, times the vectors. The rows are weighted at load, so a check takes
    a multiplication for each column and each value. A wrong value passes one time in 2^31.
    """

    def __init__(self, plan: Plan) -> None:
        self._order = np.concatenate(plan.orders)  # Board by board, in the order of their work.
        self._holders = plan.holders[self._order]
        self._secret = _draw_secret(plan.coded_rows)

    def wrong_slots(self, evidence: Evidence, vectors: Ints, slices: int) -> list[int]:
        """Return the slots of the boards that sent a wrong sum, found by halving the suspects."""
        done, slices = evidence.coarsest(slices)
        done, values = done[self._order], evidence.values[self._order]
        starts = [slice_start(len(vectors), slices, number) for number in range(slices + 1)]

        def passes(slots: list[int]) -> bool:
            own = done * np.isin(self._holders, slots)
            projection = [
                self._weighted_sum(own >> number & 1 > 0, slice(*starts[number : number + 2]))
                for number in range(slices)
            ]
            return _agree(
                np.concatenate(projection), vectors, self._secret[own > 0], values[own > 0]
            )

        def search(slots: list[int]) -> list[int]:
            if not slots or passes(slots):
                return []
            half = len(slots) // 2
            return search(slots[:half]) + search(slots[half:]) if half else slots

        return search(np.unique(self._holders[done > 0]).tolist())

    @abstractmethod
    def _weighted_sum(self, chosen: Mask, columns: slice) -> Ints:
        """Return the sum of the `chosen` weighted rows, modulo the prime, by additions alone."""


class DenseSumChecker(SumChecker):
    """The checker of dense sums. It keeps running sums of the weighted rows.

    A board sends runs of rows, and the sum of any run is the difference of two running sums.
    """

    def __init__(self, plan: Plan, coded: NDArray[np.int32]) -> None:
        """Prepare the sums of the plan's `coded` rows, whose entries have at most 16 bits."""
        super().__init__(plan)
        self._running = np.zeros((len(coded) + 1, coded.shape[1]), np.int32)
        step = min(_ROWS_AT_ONCE, max(1, ENTRIES_AT_ONCE // coded.shape[1]))
        for first in range(0, len(coded), step):
            rows = slice(first, first + step)
            sums = self._secret[rows, None] * coded[self._order[rows]]
            sums[0] += self._running[first]
            self._running[1:][rows] = sums.cumsum(axis=0) % PRIME

    def _weighted_sum(self, chosen: Mask, columns: slice) -> Ints:
        edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
        starts, ends = (self._running[edges[n::2], columns].sum(0, np.int64) for n in (0, 1))
        total: Ints = (ends - starts) % PRIME
        return total


class SparseSumChecker(SumChecker):
    """The checker of sparse sums. It keeps the weighted rows, as running sums would be dense."""

    def __init__(self, plan: Plan, coded: Any) -> None:
        """Weight the plan's `coded` rows, a CSR array whose entries have at most 16 bits."""
        super().__init__(plan)
        rows = coded[self._order]
        self._lengths, self._columns = np.diff(rows.indptr), rows.indices
        self._width = rows.shape[1]
        self._weighted = (self._secret.repeat(self._lengths) * rows.data % PRIME).astype(np.int32)

    def _weighted_sum(self, chosen: Mask, columns: slice) -> Ints:
        total, kept = np.zeros(self._width, np.int64), chosen.repeat(self._lengths)
        np.add.at(total, self._columns[kept], self._weighted[kept].astype(np.int64))
        return total[columns] % PRIME


def _draw_secret(count: int) -> Ints:
    # From the system's entropy: boards must not be able to predict it.
    return np.random.default_rng().integers(PRIME, size=count)


def _agree(projection: Ints, vectors: Ints, secret: Ints, values: Ints) -> bool:
    """Say whether the values, weighted by the secret, add up to projection times vectors."""
    ours = (projection[:, None] * vectors % PRIME).sum(axis=0)
    theirs = (secret[:, None] * values % PRIME).sum(axis=0)
    return bool((np.abs(values) <= PRIME // 2).all() and not ((ours - theirs) % PRIME).any())
