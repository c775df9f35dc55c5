"""Codes over the field of integers modulo 2^31 - 1, for generators that outgrow 16 bits.

A coded entry is reduced to a residue of 31 bits, and cut into limbs that a board can store. Each
limb makes a row of its own, which the board multiplies as it does any other. The host joins the
limbs' products, and decodes modulo the same prime as for every other code.
"""

import math
import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dotswarm._numeric.arrays import Ints, Mask

from . import modular
from .code import Group
from .plan import ENTRIES_AT_ONCE, Plan
from .solver import GeneratorSolver, Solution


class LimbSolver(GeneratorSolver):
    """Decodes a group from the products of its coded rows' limbs.

    Its rows are those that the boards store: row `i` is limb `places[i]`, from the lowest, of coded
    row `owners[i]`. One limb of several is no linear function of the sources, so its row of
    `generator` is zero, and estimates take no notice of it.
    """

    def __init__(self, joined: GeneratorSolver, sources: int, counts: Ints, bits: int) -> None:
        """Cut each row of the solver `joined`'s generator into its count of limbs of `bits` bits.

        Any columns after the first `sources` multiply masks.
        """
        self.residues = residues = joined.generator
        self.bits = bits
        self.owners = np.repeat(np.arange(len(counts)), counts)
        self._firsts = np.cumsum(counts) - counts
        self.places = np.arange(len(self.owners)) - self._firsts[self.owners]
        self._joined = joined
        super().__init__((residues[:, :sources] * (counts == 1)[:, None])[self.owners])
        self.least_rows = int(np.sort(counts)[: joined.least_rows].sum())

    def solution(self, arrived: Mask) -> Solution:
        return _LimbSolution(self, self._joined.solution(self._whole_rows(arrived)))

    def decodes(self, arrived: Mask) -> bool:
        return self._joined.decodes(self._whole_rows(arrived))

    def join(self, values: Ints) -> Ints:
        """Turn the limbs' products, as groups × rows × vectors, into those of the coded rows."""
        scaled = values * (1 << self.bits * self.places)[:, None]
        return modular.centred(np.add.reduceat(scaled, self._firsts, axis=1))

    def _whole_rows(self, arrived: Mask) -> Mask:
        whole: Mask = np.logical_and.reduceat(arrived, self._firsts)
        return whole


class _LimbSolution:
    """A solution for whole coded rows, applied to their limbs, and without any masks' values."""

    def __init__(self, solver: LimbSolver, joined: Solution) -> None:
        self._solver, self._joined = solver, joined
        self.known: Mask = joined.known[: solver.generator.shape[1]]

    def solve(self, values: Ints) -> Ints:
        """Decode the sources from the limbs' `values`, leaving 0 where a source is unknown."""
        return self._joined.solve(self._solver.join(values))[:, : len(self.known)]


class FieldPlan(Plan):
    """A plan whose coded rows are limbs of residues, so that any generator fits the boards."""

    is_over_field = True

    def __init__(self, base: Plan, peak: int, bits: int = 16) -> None:
        """Cut the coded rows of `base` into limbs of `bits` bits, for entries within ±`peak`."""
        self._base, self._bits = base, bits
        self._solvers: list[LimbSolver] = []
        groups, turns = [], base.turns()
        for batch in base.group_batches:
            residues, sources = batch.solver.generator, batch.sources.shape[1]
            largest = np.abs(residues[:, :sources]).sum(axis=1) * float(peak)
            largest[residues[:, sources:].any(axis=1)] = math.inf  # A mask fills the field.
            joined = type(batch.solver)(residues)  # Of the same kind, but it never peels.
            solver = LimbSolver(joined, sources, limb_counts(largest, bits), bits)
            coded = batch.coded[:, solver.owners]
            self._solvers.append(solver)
            groups.append(
                Group(
                    batch.sources,
                    solver.generator,
                    base.holders[coded],
                    turns[coded],
                    batch.survives,
                )
            )
        super().__init__(base.code, groups, base.source_rows, len(base.orders), self._solvers)

    @property
    def load(self) -> float:
        return self._base.load

    def tolerance(self, most: int) -> int:
        return self._base.tolerance(most)

    def encode(self, matrix: NDArray[np.integer[Any]]) -> NDArray[np.int32]:
        """Return the limbs of a matrix's coded rows. Each call draws any masks anew."""
        columns = matrix.shape[1]
        stored = np.empty((self.coded_rows, columns), np.int32)
        for batch, solver in zip(self.group_batches, self._solvers, strict=True):
            step = max(1, ENTRIES_AT_ONCE // (len(solver.owners) * columns))
            for at in range(0, len(batch.sources), step):
                sources = matrix[batch.sources[at : at + step]]
                masks = draw_masks((len(sources), self.code.private, columns))
                coded = modular.multiply(solver.residues, np.concatenate([sources, masks], axis=1))
                stored[batch.coded[at : at + step]] = limb(
                    coded[:, solver.owners], solver.places[:, None], self._bits
                )
        return stored

    def sparse_limbs(self, coded: Any) -> Any:
        """Return the limbs of the base plan's coded rows, which are given as a CSR matrix."""
        owners, places = [], []
        for batch, solver in zip(self._base.group_batches, self._solvers, strict=True):
            owners.append(batch.coded[:, solver.owners].ravel())
            places.append(np.tile(solver.places, len(batch.coded)))
        stored = coded[np.concatenate(owners)]
        place = np.repeat(np.concatenate(places), np.diff(stored.indptr))
        stored.data = limb(modular.centred(stored.data), place, self._bits)
        stored.eliminate_zeros()
        return stored


def limb_counts(largest: Any, bits: int) -> Ints:
    """Return how many limbs of `bits` bits hold the residue of a value within each ±`largest`."""
    counts, top = np.ones(np.shape(largest), np.int64), 0
    for _ in range(32 // bits - 1):
        top = (top << bits) + (1 << bits - 1) - 1
        counts += largest > top
    return counts


def limb(residues: Ints, place: Ints | int, bits: int) -> Ints:
    """Return the signed digit at `place`, in base 2^`bits`, of each residue within ±2^30."""
    half = 1 << bits - 1
    bias = sum(half << shift for shift in range(0, 32, bits))
    digits: Ints = (residues + bias >> bits * place & 2 * half - 1) - half
    return digits


def draw_masks(shape: tuple[int, ...]) -> Ints:
    """Draw residues that are exactly uniform and independent, from the system's secure generator.

    No seed may ever reach this: whoever can repeat the draw can take the masks off.
    """
    masks = np.full(math.prod(shape), modular.PRIME)
    low_bits = (1 << modular.PRIME.bit_length()) - 1
    # A draw past the field is made again, since reducing it would favour the small residues.
    while len(left := np.flatnonzero(masks >= modular.PRIME)):
        masks[left] = np.frombuffer(secrets.token_bytes(4 * len(left)), "<u4") & low_bits
    return masks.reshape(shape)
