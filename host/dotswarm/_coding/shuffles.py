"""The arithmetic of coded shuffling: changing a code's parity rows without letting entries grow.

Each group has a few mixing rows, drawn anew for every shuffle. After a shuffle, a parity row is its
original plus or minus one of them. So a shuffle sends only the change in the mixing rows, and a row
is never more than one mixing row from where it began.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dotswarm._numeric.arrays import Ints

from .code import Group
from .decoder import distinct_rows
from .plan import GroupBatch, Plan

MIXING_ROWS = 4
_DRAWS = 40
# In a larger group, a mixing row has only a few sources. Such a group's generator is sparse, and
# must stay so: dense rows would take its decoder minutes, and their entries would pass 16 bits.
_MOST_DENSE_SOURCES, _SPARSE_TERMS = 64, 2

Mixes = list[Ints]  # For each group batch: mixing rows × sources.


def mixing_peak(sources: int) -> int:
    """Return the largest coefficient of a shuffle's mixing rows, for a group of `sources` rows.

    A small group needs more coefficients to choose from; a large one needs its sums to stay small.
    """
    return 2 if sources <= 32 else 1


def mixing_terms(sources: int) -> int:
    """Return how many of a group's `sources` rows take part in each of its mixing rows."""
    return sources if sources <= _MOST_DENSE_SOURCES else _SPARSE_TERMS


@dataclass(frozen=True)
class _Uses:
    """For each coded row of a group batch, the mixing row that a shuffle adds, and its weight.

    A plain row has the weight 0.
    """

    rows: Ints
    weights: Ints
    count: int


class BandShuffles:
    """The shuffles of one band's code, by shuffle id. Id 0 is the code as it was loaded."""

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        self.base = plan
        # Trying every pair of dead boards on a large group would take minutes.
        self._wanted = plan.tolerance(2 if plan.sizes.max() <= _MOST_DENSE_SOURCES else 1)
        self._uses = [_assign(batch, rng) for batch in plan.group_batches]
        # For each coded row, the weight of its mixing row: ±1, or 0 for a plain row. A board that
        # still holds the code as it was loaded may choose others.
        self.weights: Ints = np.concatenate(
            [
                np.tile(uses.weights, len(batch.coded))
                for batch, uses in zip(plan.group_batches, self._uses, strict=True)
            ]
        )
        self.mixes: dict[int, Mixes] = {
            0: [
                np.zeros((uses.count, batch.sources.shape[1]), np.int64)
                for batch, uses in zip(plan.group_batches, self._uses, strict=True)
            ]
        }

    def draw(self, shuffle_id: int, rng: np.random.Generator) -> None:
        """Draw a shuffle's mixing rows at random, and keep them in `mixes[shuffle_id]`.

        Draws are repeated until the shuffled code survives as many dead boards as the original, or
        two if that is fewer (one, with large groups). If none does, the best is kept. If even that
        would not survive one dead board, though the original does, the shuffle gives the original
        code.
        """
        wanted, best = self._wanted, None
        old = list(self.mixes.values())
        for _ in range(_DRAWS):
            mixes = self.mixes[shuffle_id] = [
                _draw_unlike([one[n] for one in old], rng) for n in range(len(self._uses))
            ]
            survives = self._survives(shuffle_id, wanted)
            if survives == wanted:
                return
            best = (survives, mixes) if best is None or survives > best[0] else best
        assert best is not None
        self.mixes[shuffle_id] = best[1] if best[0] >= min(1, wanted) else self.mixes[0]

    def plan(self, shuffle_ids: Ints) -> Plan:
        """Return the plan that the boards now hold, given each board's shuffle id.

        Rows keep their order. If the boards' rows together lack full rank, this raises InputError.
        """
        base, groups = self.base, []
        turns = base.turns()
        for number, (batch, uses) in enumerate(zip(base.group_batches, self._uses, strict=True)):
            # For each coded row of each group, its shuffle id, with the sign of its weight.
            patterns = shuffle_ids[base.holders[batch.coded]] * self.weights[batch.coded]
            firsts, which = distinct_rows(patterns)
            for index, pattern in enumerate(patterns[firsts]):
                generator = batch.solver.generator.copy()
                for row in np.flatnonzero(pattern):
                    mix = self.mixes[abs(pattern[row])][number]
                    generator[row] += np.sign(pattern[row]) * mix[uses.rows[row]]
                coded = batch.coded[which == index]
                groups.append(
                    Group(
                        batch.sources[which == index], generator, base.holders[coded], turns[coded]
                    )
                )
        return Plan(base.code, groups, base.source_rows, len(base.orders))

    def mixing_rows(self, shuffle_id: int, entries: Any) -> Ints:
        """Compute the rows that a shuffle adds to parity, from a band's `entries`, by group."""
        parts = (
            (mix.astype(float) @ entries[batch.sources]).reshape(-1, entries.shape[1])
            for batch, mix in zip(self.base.group_batches, self.mixes[shuffle_id], strict=True)
        )
        return np.vstack(list(parts)).astype(np.int64)

    def uses(self) -> tuple[Ints, int]:
        """Return the mixing row that a shuffle adds to each coded row, and how many there are."""
        rows, first = np.zeros(self.base.coded_rows, np.int64), 0
        for batch, uses in zip(self.base.group_batches, self._uses, strict=True):
            rows[batch.coded] = (
                first + uses.count * np.arange(len(batch.coded))[:, None] + uses.rows
            )
            first += uses.count * len(batch.coded)
        return rows, first

    def _survives(self, shuffle_id: int, most: int) -> int:
        try:
            return self.plan(np.full(len(self.base.orders), shuffle_id)).tolerance(most)
        except ValueError:  # The shuffled generator lacks full rank.
            return -1


def _assign(batch: GroupBatch, rng: np.random.Generator) -> _Uses:
    is_parity = ~batch.solver.is_plain
    count = min(MIXING_ROWS, int(is_parity.sum()))
    weights = rng.choice([-1, 1], len(is_parity)) * is_parity
    return _Uses(np.cumsum(is_parity) % max(1, count), weights, count)


def _draw_unlike(old: list[Ints], rng: np.random.Generator) -> Ints:
    """Draw mixing rows that each differ from the same row in all of `old`, if possible."""
    mix: Ints = np.zeros_like(old[0])
    sources = mix.shape[1]
    most = mixing_peak(sources)
    for _ in range(_DRAWS):  # A group of one row has only four to choose from.
        stale = np.any([(mix == other).all(axis=1) for other in old], axis=0)
        mix[stale] = rng.choice([-most, -1, 1, most], mix[stale].shape)
        if mixing_terms(sources) < sources:
            mix[stale] *= rng.random(mix[stale].shape).argsort(axis=1) < mixing_terms(sources)
    return mix
