"""Exact decoding of one job, from coded rows in any order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dotswarm._numeric.arrays import Ints, Mask

from .plan import Plan


@dataclass(frozen=True)
class Evidence:
    """A snapshot of the sums that have arrived for a job.

    A coded row's value is its sum over the slices of columns that are marked in `slices`.
    """

    plan: Plan
    values: Ints
    slices: Ints  # For each coded row, a bit mask of the slices that have arrived.
    usable: Mask  # The complete rows, except those that came after their group was solved.

    def coarsest(self, slices: int) -> tuple[Ints, int]:
        """Return each coded row's bit mask of the slices that arrived, and the number of slices.

        If every row arrived whole or not at all, the masks are reduced to a single slice.
        """
        if np.isin(self.slices, (0, (1 << slices) - 1)).all():
            return self.slices & 1, 1
        return self.slices, slices

    def of_rows(self, kept: Mask) -> "Evidence":
        """Return the evidence with only the coded rows in `kept`."""
        return Evidence(
            self.plan, self.values * kept[:, None], self.slices * kept, self.usable & kept
        )

    def solve(self) -> tuple[Ints, Mask]:
        """Decode the sums; return source rows × vectors, and a mask of the rows that are known.

        Unknown rows are 0.
        """
        solved = np.zeros((self.plan.source_rows, self.values.shape[1]), np.int64)
        known = np.zeros(len(solved), bool)
        for batch in self.plan.group_batches:
            for pattern, groups in by_pattern(self.usable[batch.coded]):
                solution, sources = batch.solver.solution(pattern), batch.sources[groups]
                solved[sources] = solution.solve(self.values[batch.coded[groups]])
                known[sources] = solution.known
        return solved, known


class Decoder:
    """Collects a job's coded sums, and tracks which groups have enough to be decoded.

    Every source value must lie within ±(2^30 - 1), since it is found modulo 2^31 - 1.
    """

    def __init__(self, plan: Plan, vectors: int, slices: int = 1) -> None:
        self.whole = (1 << slices) - 1
        self.slices = np.zeros(plan.coded_rows, np.int64)
        self.plan = plan
        self.has_lacked_rank = False  # A group has had as many rows as sources, but too low a rank.
        self._pieces = 0  # Slices of rows that came as partial sums.
        self._values = np.zeros((plan.coded_rows, vectors), np.int64)
        self._usable = np.zeros(plan.coded_rows, bool)
        # Elimination costs more than counting, so a group is tested only when it has enough rows
        # and someone asks. A group that fails the test needs at least one more row.
        self._lacking_in = plan.sizes.copy()
        self._lacking = self._needed = int(self._lacking_in.sum())
        self._solved = np.zeros(len(plan.sizes), bool)
        self._uncounted: list[Ints] = []  # Complete rows, counted later in one go.
        self._uncounted_rows = 0

    @property
    def lacking(self) -> int:
        """The least number of coded rows that must still arrive before the job can be decoded."""
        self._count()
        return self._lacking

    def lacking_by_group(self) -> Ints:
        """Return the least number of coded rows that each group still needs."""
        self._count()
        return self._lacking_in.copy()

    @property
    def progress(self) -> float:
        """The fraction of the work that has arrived, counting partial sums."""
        pieces = self._pieces / self.whole.bit_length() / self.plan.coded_rows
        return max(1 - self.lacking / self._needed, pieces)

    def add(self, rows: Ints, values: Ints, slices: int | None = None) -> int:
        """Record the sums of distinct coded rows; return how many were new.

        `slices` is the bit mask of the slices that were summed, or None for whole rows.
        """
        if slices is None or slices == self.whole:
            fresh = self.slices[rows] != self.whole
            whole = rows[fresh]
            self._values[whole] = values if len(whole) == len(rows) else values[fresh]
            self.slices[whole] = self.whole
        else:
            fresh = (self.slices[rows] & slices == 0) & (slices > 0)
            rows = rows[fresh]
            self._values[rows] += values[fresh]
            self.slices[rows] |= slices
            self._pieces += len(rows) * slices.bit_count()
            whole = rows[self.slices[rows] == self.whole]
        self._uncounted.append(whole)
        self._uncounted_rows += len(whole)
        return int(np.count_nonzero(fresh))

    def add_evidence(self, evidence: Evidence) -> None:
        """Record every sum in another decoder's evidence for the same plan."""
        for slices in np.unique(evidence.slices).tolist():
            (rows,) = np.nonzero(evidence.slices == slices)
            self.add(rows, evidence.values[rows], slices)

    def complete(self) -> bool:
        """Say whether every source row can be decoded."""
        if self._uncounted_rows >= self._lacking and not self.lacking:
            self._test(np.flatnonzero(~self._solved))
        return not self._lacking

    def wanted(self, rows: Ints) -> Mask:
        """Return a mask of the coded `rows` that are missing and could still help decoding.

        A row that is not wanted now will never be wanted again.
        """
        absent: Mask = self.slices[rows] != self.whole
        if not absent.any():
            return absent
        self._count()
        groups = self.plan.group_of[rows]
        self._test(np.unique(groups[absent & ~self._solved[groups]]))
        wanted: Mask = absent & ~self._solved[groups]
        return wanted

    def evidence(self) -> Evidence:
        """Return a copy of all that has arrived so far."""
        self._count()
        return Evidence(self.plan, self._values.copy(), self.slices.copy(), self._usable.copy())

    def _count(self) -> None:
        """Credit the rows that were completed since the last call to their groups."""
        if self._uncounted_rows:
            rows = np.concatenate(self._uncounted)
            self._usable[rows] = ~self._solved[self.plan.group_of[rows]]
            groups, counts = np.unique(self.plan.group_of[rows], return_counts=True)
            gained = np.minimum(counts, self._lacking_in[groups])
            self._lacking_in[groups] -= gained
            self._lacking -= int(gained.sum())
        self._uncounted, self._uncounted_rows = [], 0

    def _test(self, groups: Ints) -> None:
        """Test which of the `groups` that have received enough rows can now be decoded."""
        groups = groups[self._lacking_in[groups] == 0]
        batch_of = self.plan.batch_of[groups]
        for number in set(batch_of.tolist()):
            batch, in_batch = self.plan.group_batches[number], groups[batch_of == number]
            arrived = self._usable[batch.coded[in_batch - batch.first_group]]
            for pattern, indices in by_pattern(arrived):
                same, solved = in_batch[indices], batch.solver.decodes(pattern)
                self._solved[same], self._lacking_in[same] = solved, not solved
                if not solved:
                    self._lacking += len(same)
                    self.has_lacked_rank = True


def by_pattern(patterns: Mask) -> list[tuple[Mask, Ints]]:
    """Return each distinct row of a mask, with the indices at which it occurs."""
    if (patterns == patterns[0]).all():
        return [(patterns[0], np.arange(len(patterns)))]
    firsts, numbers = distinct_rows(np.packbits(patterns, axis=1))
    indices = np.split(np.argsort(numbers), np.cumsum(np.bincount(numbers))[:-1])
    return list(zip(patterns[firsts], indices, strict=True))


def distinct_rows(rows: NDArray[np.generic]) -> tuple[Ints, Ints]:
    """Return the index of each distinct row's first occurrence, and each row's index among them."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
