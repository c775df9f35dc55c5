"""Plans coded gradients: which blocks of samples each board holds, and which sums it returns."""

import math
import struct
from dataclasses import dataclass

import numpy as np

from dotswarm._coding.code import MAX_REDUNDANCY, Code, Group, Room, bands_of
from dotswarm._coding.field import FieldPlan
from dotswarm._coding.plan import Plan
from dotswarm._coding.replication import Replication
from dotswarm._coding.solver import GeneratorSolver
from dotswarm._coding.sums import plan_for_sums
from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Ints
from dotswarm._products.layout import Share
from dotswarm_protocol import gradients

_MOST_DROP = 24  # Beyond this, a sample's term keeps under six bits.


@dataclass(frozen=True)
class GradientShare:
    """One board's part of a coded gradient: its blocks of samples, and the sums to return."""

    blocks: Ints  # The numbers of the blocks that the board stores.
    sum_specs: list[bytes]  # For each sum, packed: its range of features and its blocks' weights.
    share: Share  # The coded rows that those sums give.
    longest_sum: int  # The multiply-accumulates of its longest sum.


class GradientPlan:
    """A code applied to the gradients of blocks of samples, with each board's share by slot.

    In `plan`, source row `feature * blocks + block` is that feature of that block's gradient.
    Only each group's sum is decoded, so only the sum of a feature's source rows has a meaning.
    Boards shift each sample's term right by `drop` bits, so that no sum overflows.
    """

    def __init__(self, code: Code, boards: int, samples: int, features: int) -> None:
        if code.private:
            raise InputError(
                f"Boards hold a gradient's samples as they are, so the {code.name} code would hide "
                "nothing. Choose another code, or load the matrix and run SciPy's lsqr."
            )
        self.blocks = blocks = code.blocks_for(boards)
        self._block_rows, self._features = math.ceil(samples / blocks), features
        rng = np.random.default_rng(0)
        self._sums: list[list[tuple[Ints, Ints]]] = [[] for _ in range(boards)]
        groups, solvers = [], []
        bands = np.array_split(np.arange(features), min(features, bands_of(code, boards)))
        for band, band_features in enumerate(bands):
            base = _base_plan(code, boards, band, rng)
            if base.needs_field or self._drop(_weights(base)) > _MOST_DROP:
                base = FieldPlan(base, peak=1, bits=8)  # Each byte of the weights makes a sum.
            groups += self._for_features(base, band_features)
            solvers += [batch.solver for batch in base.group_batches]
        self.plan = Plan(code, groups, blocks * features, boards, solvers)
        self.shares = {slot: self._share(slot) for slot in range(boards) if self._sums[slot]}
        # The decoded sum of a group's blocks has the same 30 bits as a board's sums.
        largest = max(batch.sources.shape[1] for batch in self.plan.group_batches)
        weights = np.array([weights for sums in self._sums for weights, _ in sums])
        self.drop = max(self._drop(weights), self._drop(np.ones((1, largest), np.int64)))
        if self.drop > _MOST_DROP:
            raise InputError(
                f"The {code.name} code's sums of {samples:,} samples pass a board's 30 bits. "
                "Choose a code with smaller weights, such as diagonal, or use fewer samples."
            )

    def coded_sums(self, block_sums: Ints) -> Ints:
        """Return the value of every coded row, given the gradient of each block."""
        values = np.zeros(self.plan.coded_rows, np.int64)
        for slot, own in self.shares.items():
            sums = [weights @ block_sums[:, features] for weights, features in self._sums[slot]]
            values[own.share.rows] = np.concatenate(sums)
        return values

    def _drop(self, weights: Ints) -> int:
        """Return the shift that keeps sums with these rows of weights in 30 bits, as a term is."""
        return (int(np.abs(weights).sum(axis=1).max()) * self._block_rows).bit_length()

    def _for_features(self, base: Plan, features: Ints) -> list[Group]:
        """Return groups that apply the code `base` to each of these features of the gradient.

        They are ordered so that a board computes all the features of one coded sum together.
        """
        generator = _weights(base)
        sum_indices = np.zeros(base.coded_rows, np.int64)
        for sums, rows in zip(self._sums, base.orders, strict=True):
            sum_indices[rows] = len(sums) + np.arange(len(rows))
            sums += [(generator[row], features) for row in rows]
        return [
            Group(
                features[:, None] * self.blocks + sources,
                batch.solver.generator,
                base.holders[coded],
                sum_indices[coded] * self._features + features[:, None],
                batch.survives,
            )
            for batch in base.group_batches
            for sources, coded in zip(batch.sources, batch.coded, strict=True)
        ]

    def _share(self, slot: int) -> GradientShare:
        sums, rows = self._sums[slot], self.plan.orders[slot]
        (blocks,) = np.nonzero(np.any([weights for weights, _ in sums], axis=0))
        sum_specs = [
            struct.pack(gradients.SUM_HEADER, own[0], len(own))
            + weights[blocks].astype("<i2").tobytes()
            for weights, own in sums
        ]
        works = [
            max(1, int(np.count_nonzero(weights))) * self._block_rows * (self._features + len(own))
            for weights, own in sums
        ]
        share = Share(rows, len(rows), 0, len(rows), sum(works) / len(rows))
        return GradientShare(
            blocks if len(blocks) else np.zeros(1, np.int64), sum_specs, share, max(works)
        )


def for_products(code: Code, boards: int) -> Code:
    """Return `code` if it can multiply a matrix, or else replication with as many copies."""
    if code.private:
        return code
    plan = _base_plan(code, boards, 0, np.random.default_rng(0))
    generators = [batch.solver.generator for batch in plan.group_batches]
    has_full_rank = all(GeneratorSolver(one).decodes(np.ones(len(one), bool)) for one in generators)
    if has_full_rank and not code.sums_only:
        return code
    return Replication(min(math.floor(plan.load), MAX_REDUNDANCY))


def _base_plan(code: Code, boards: int, band: int, rng: np.random.Generator) -> Plan:
    """Apply a code to the blocks' gradients of one feature."""
    blocks, room = code.blocks_for(boards), Room(np.full(boards, 1 << 30), 1, 1, band)
    return plan_for_sums(code, code.groups(blocks, room, rng), blocks, boards)


def _weights(plan: Plan) -> Ints:
    """Return the weight of each block in each of a plan's coded sums."""
    return plan.encode(np.eye(plan.source_rows, dtype=np.int64)).astype(np.int64)
