"""Lays out a product of two coded matrices: each board's shard of X, and its vectors from Y."""

import math
from dataclasses import dataclass

import numpy as np

from dotswarm._coding import modular
from dotswarm._coding.code import Room
from dotswarm._coding.decoder import Evidence
from dotswarm._coding.field import FieldPlan, limb
from dotswarm._coding.matmul import Split, encode
from dotswarm._coding.plan import Plan
from dotswarm._coding.polynomial import Polynomial
from dotswarm._core.shards import Shard
from dotswarm._numeric.arrays import Array, Ints
from dotswarm_protocol import messages

from . import ENTRY_LIMIT, SUM_LIMIT, Share


@dataclass(frozen=True)
class _Bands:
    """A width for the bands of the coded X, and the digits that the coded Y then needs."""

    width: int
    limit: int  # No digit is larger in magnitude.
    digits: int


class MatmulLayout:
    """The coded X as the boards hold it, and the coding and decoding of each job.

    A job multiplies one band of the coded X by some columns of the coded Y, and is decoded alone.
    Coded entries are residues. One of X that passes 16 bits takes two rows, and one of Y that could
    overflow a board's sums takes several vectors. Small codes need neither.
    """

    def __init__(self, split: Split, left: Array, right_peak: int, entries: int, widest: int):
        """Code `left`, for jobs of `entries` vector entries, and rows of up to `widest`."""
        self.split = split
        coded = encode(left, split.left_weights(), split.m, split.p).swapaxes(0, 1)
        self.plan = _plan(split, len(coded))
        if np.abs(coded).max() > ENTRY_LIMIT:
            self.plan = FieldPlan(self.plan, peak=modular.PRIME // 2)
            coded = np.stack([limb(coded, place, 16) for place in (0, 1)], axis=2)
        stored = coded.reshape(self.plan.coded_rows, -1).astype(np.int16)
        self._right_weights = split.right_weights()
        gain = int(np.abs(self._right_weights).sum(axis=1).max())
        peak = min(gain * right_peak, modular.PRIME // 2)
        self._bands = _cheapest_bands(stored, peak, entries, widest, len(self.plan.orders[0]))
        self.width = self._bands.width
        self.stored = np.pad(stored, ((0, 0), (0, -stored.shape[1] % self.width)))
        self.band_count = self.stored.shape[1] // self.width
        batch = min(messages.MAX_BATCH, entries // self.width) // self._bands.digits
        self.job_columns = batch * split.n  # Of Y.

    def shard(self, slot: int) -> Shard:
        """Return a board's rows of every band, one band after another."""
        rows = np.vstack(np.hsplit(self.stored[self.plan.orders[slot]], self.band_count))
        return Shard(self.width, 0, len(rows), rows.astype("<i2").tobytes())

    def share(self, slot: int, band: int) -> Share:
        """Return where a board's rows of one band lie in its shard."""
        rows = self.plan.orders[slot]
        return Share(rows, 0, 0, band * len(rows), self.width)

    def inner(self, band: int) -> slice:
        """Return the columns of X, and so the rows of Y, that make up a band."""
        step = self.width * self.split.p
        return slice(band * step, (band + 1) * step)

    def vectors(self, right: Ints) -> Ints:
        """Code a job's part of Y, as boards × entries × vectors. Digits stand side by side."""
        coded = encode(right, self._right_weights, self.split.p, self.split.n)
        coded = np.pad(coded, ((0, 0), (0, self.width - coded.shape[1]), (0, 0)))
        limit, digits = self._bands.limit, []
        for _ in range(self._bands.digits):
            coded, digit = np.divmod(coded + limit, 2 * limit + 1)
            digits.append(digit - limit)
        return np.concatenate(digits, axis=2)

    def decode(self, evidence: Evidence) -> Ints:
        """Return a finished job's part of X @ Y, with any rows and columns of padding."""
        *lower, values = np.hsplit(evidence.values, self._bands.digits)
        for digit in reversed(lower):
            values = modular.centred(values * (2 * self._bands.limit + 1) + digit)
        solved, _ = Evidence(self.plan, values, evidence.slices, evidence.usable).solve()
        return self.split.assemble(solved.reshape(-1, self.split.threshold, solved.shape[1]))

    def wrong_slots(self, evidence: Evidence, band: int, vectors: Ints) -> list[int]:
        """Recompute what each board sent in a job, and return the slots of those that erred."""
        stored = self.stored[:, band * self.width : (band + 1) * self.width]
        arrived = [rows[evidence.slices[rows] > 0] for rows in self.plan.orders]
        return [
            slot
            for slot, rows in enumerate(arrived)
            if (stored[rows] @ vectors[slot] != evidence.values[rows]).any()
        ]


def _plan(split: Split, rows: int) -> Plan:
    """Return the plan whose sources are, for each of `rows`, the product's coefficients.

    Each board's result is the value of that polynomial at its point, just as `Polynomial` has it.
    """
    code, sources = Polynomial(split.threshold, split.boards - split.threshold), split.threshold
    room = Room(np.zeros(split.boards, np.int64), 0, 0)  # A block code takes no notice of it.
    groups = code.groups(rows * sources, room, np.random.default_rng(0))
    return Plan(code, groups, rows * sources, split.boards)


def _cheapest_bands(stored: Array, peak: int, entries: int, widest: int, rows: int) -> _Bands:
    """Choose the width of the bands that takes the fewest bytes of vectors and results.

    A narrow band has smaller sums, and so needs fewer digits for vectors within ±`peak`. But each
    band adds a result for each of a board's `rows`.
    """
    columns, magnitudes, costs = stored.shape[1], np.abs(stored, dtype=np.int32), {}
    count = math.ceil(columns / min(entries, widest))
    while True:
        width = math.ceil(columns / count)
        reach = np.add.reduceat(magnitudes, np.arange(0, columns, width), axis=1).max()
        limit, digits = min(ENTRY_LIMIT, SUM_LIMIT // max(1, int(reach))), 1
        while (2 * limit + 1) ** digits // 2 < peak:
            digits += 1
        if digits * width <= entries:
            costs[_Bands(width, limit, digits)] = digits * (2 * columns + 4 * rows * count)
        if costs and (digits == 1 or width <= entries // messages.MAX_BATCH):
            return min(costs, key=costs.__getitem__)
        count *= 2
