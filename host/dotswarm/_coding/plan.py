"""Checks a code's groups, and flattens them into arrays for encoding, placing and decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Ints, Mask

from .code import Code, Group
from .solver import GeneratorSolver, as_generator
from .tolerance import tolerance

ENTRIES_AT_ONCE = 65536  # So that encoding stays in the processor's cache.


@dataclass(frozen=True)
class GroupBatch:
    """The groups that share a generator, which are encoded and decoded together.

    Row `i` of `sources` and of `coded` holds the indices of the i-th group's source and coded rows.
    """

    solver: GeneratorSolver
    sources: Ints
    coded: Ints
    first_group: int
    survives: int | None


class Plan:
    """A code applied to a number of rows and boards: each coded row's group, board and turn.

    Groups are numbered through all group batches in order, and coded rows through all groups.
    `holders` has each coded row's slot, and `sizes` the fewest rows that can decode each group.
    Groups that break the rules of docs/codes.md raise InputError.
    """

    is_over_field: ClassVar[bool] = False  # If so, its rows are limbs of residues.

    def __init__(
        self,
        code: Code,
        groups: list[Group],
        rows: int,
        boards: int,
        solvers: Sequence[GeneratorSolver] = (),
    ) -> None:
        """Flatten a code's groups. Those with the generator of one of `solvers` are given it."""
        self.code = code
        self.source_rows = rows
        self.group_batches: list[GroupBatch] = []
        is_list = isinstance(groups, list | tuple) and all(isinstance(one, Group) for one in groups)
        self._require(is_list, "must give a list of Group")
        by_generator: dict[int, list[Group]] = {}
        for group in groups:
            by_generator.setdefault(id(group.generator), []).append(group)
        given = {id(solver.generator): solver for solver in solvers}
        placements = [self._add(shared, given.get(key)) for key, shared in by_generator.items()]
        self._require(bool(placements), "gives no groups")
        self.holders, turns = (np.concatenate(column) for column in zip(*placements, strict=True))
        self._require(0 <= self.holders.min() <= self.holders.max() < boards, "names no such board")
        sources = np.sort(np.concatenate([batch.sources.ravel() for batch in self.group_batches]))
        self._require(np.array_equal(sources, np.arange(rows)), "must put each row in one group")

        counts = [len(batch.sources) for batch in self.group_batches]
        self.coded_rows = len(self.holders)
        self.batch_of: Ints = np.repeat(np.arange(len(counts)), counts)
        self.sizes: Ints = np.repeat(
            [batch.solver.least_rows for batch in self.group_batches], counts
        )
        lengths = np.repeat([batch.coded.shape[1] for batch in self.group_batches], counts)
        self.group_of: Ints = np.repeat(np.arange(len(lengths)), lengths)
        # The coded rows of each board, in the order in which it computes them.
        self.orders: list[Ints] = np.split(
            np.lexsort((turns, self.holders)),
            np.cumsum(np.bincount(self.holders, minlength=boards))[:-1],
        )

    @cached_property
    def survives(self) -> int:
        """The number of dead boards that the code survives, whichever boards they are."""
        return self.tolerance(len(self.orders))

    def tolerance(self, most: int) -> int:
        """Return how many dead boards every group survives, searching no further than `most`."""
        found = [most]
        for batch in self.group_batches:
            if batch.survives is not None:
                found.append(batch.survives)
                continue
            holders = np.unique(self.holders[batch.coded], axis=0)
            for shape in {tuple(_renamed(boards)) for boards in holders.tolist()}:
                found.append(tolerance(batch.solver, np.array(shape), min(found)))
        return min(found)

    @property
    def load(self) -> float:
        """The mean number of coded rows in which a source row takes part."""
        terms = (
            np.count_nonzero(batch.solver.generator[:, : batch.sources.shape[1]])
            * len(batch.sources)
            for batch in self.group_batches
        )
        return float(sum(terms) / self.source_rows)

    @property
    def needs_field(self) -> bool:
        """Whether the code has masks or wide coefficients, which only a `FieldPlan` can encode."""
        is_wide = any(batch.solver.is_wide for batch in self.group_batches)
        return (is_wide or self.code.private > 0) and not self.is_over_field

    def turns(self) -> Ints:
        """Return a turn for each coded row that keeps every board's rows in their order."""
        turns = np.empty(self.coded_rows, np.int64)
        turns[np.concatenate(self.orders)] = np.arange(self.coded_rows)
        return turns

    def is_plain(self) -> Mask:
        """Return a mask of the coded rows that are plain copies of a source row."""
        return np.concatenate(
            [np.tile(batch.solver.is_plain, len(batch.coded)) for batch in self.group_batches]
        )

    @cached_property
    def is_spare(self) -> Mask:
        """A mask of the coded rows other than the first plain copy of each source row.

        In a group with a source that has no plain copy, no row is spare.
        """
        masks = []
        for batch in self.group_batches:
            (plain,) = batch.solver.is_plain.nonzero()
            _, firsts = np.unique(batch.solver.generator[plain].argmax(axis=1), return_index=True)
            spare = np.full(batch.coded.shape[1], len(firsts) == batch.sources.shape[1])
            spare[plain[firsts]] = False
            masks.append(np.tile(spare, len(batch.coded)))
        return np.concatenate(masks)

    def encode(self, matrix: NDArray[np.integer[Any]]) -> NDArray[np.int32]:
        """Return a matrix's coded rows.

        Sums are clipped to ±2^30, so the caller can still see that one does not fit 16 bits.
        """
        coded = np.empty((self.coded_rows, matrix.shape[1]), np.int32)
        for batch in self.group_batches:
            # Floats reach BLAS, and are exact here: every sum is far below 2^53.
            generator = batch.solver.generator.astype(float)
            step = max(1, ENTRIES_AT_ONCE // (len(generator) * matrix.shape[1]))
            for at in range(0, len(batch.sources), step):
                sums = generator @ matrix[batch.sources[at : at + step]]
                coded[batch.coded[at : at + step]] = np.clip(sums, -(2**30), 2**30, out=sums)
        return coded

    def terms(self) -> tuple[Ints, tuple[Ints, Ints]]:
        """Return the whole code as a sparse matrix's values, and their rows and columns."""
        parts = []
        for batch in self.group_batches:
            rows, columns = np.nonzero(batch.solver.generator)
            values = np.tile(batch.solver.generator[rows, columns], len(batch.sources))
            parts.append((values, batch.coded[:, rows].ravel(), batch.sources[:, columns].ravel()))
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return values, (rows, columns)

    def _add(self, groups: list[Group], solver: GeneratorSolver | None) -> tuple[Ints, Ints]:
        """Add groups of one generator; return the boards and turns of their coded rows."""
        masks = 0
        if solver is None:
            solver = GeneratorSolver(as_generator(groups[0].generator, self.code), self.code.peels)
            masks = self.code.private
        length, size = len(solver.generator), solver.generator.shape[1] - masks
        fault = "has a generator without full rank (for gradients, it must span a row of ones)"
        self._require(solver.decodes(np.ones(length, bool)), fault)
        self._require(size == 1 or not self.code.steals, "can steal only groups of one row")
        try:
            parts = [_arrays(group, length, size) for group in groups]
        except (ValueError, TypeError):
            parts = []
        self._require(bool(parts), "has a group whose arrays do not fit its generator")
        sources, boards, turns = map(np.concatenate, zip(*parts, strict=True))
        last = self.group_batches[-1] if self.group_batches else None
        coded = np.arange(boards.size).reshape(boards.shape) + (last.coded.max() + 1 if last else 0)
        proofs = [group.survives for group in groups if group.survives is not None]
        survives = min(proofs) if len(proofs) == len(groups) else None
        first = last.first_group + len(last.sources) if last else 0
        self.group_batches.append(GroupBatch(solver, sources, coded, first, survives))
        return boards.ravel(), turns.ravel()

    def _require(self, condition: bool, fault: str) -> None:
        if not condition:
            raise InputError(f"The {self.code.name} code {fault}. docs/codes.md has the rules.")


def _arrays(group: Group, length: int, size: int) -> tuple[Ints, Ints, Any]:
    """Return a `Group`'s sources, boards and turns as 2-D arrays, with a row for each group."""
    sources = np.atleast_2d(group.sources).astype(np.int64, casting="same_kind")
    if sources.shape[1:] != (size,):
        raise ValueError
    boards = np.asarray(group.boards).astype(np.int64, casting="same_kind")
    turns = np.asarray(group.turns).astype(np.float64, casting="same_kind")
    shape = len(sources), length
    return sources, np.broadcast_to(boards, shape), np.broadcast_to(turns, shape)


def _renamed(boards: list[int]) -> list[int]:
    """Renumber boards in order of first appearance, so that groups of one shape look the same."""
    numbers: dict[int, int] = {}
    return [numbers.setdefault(board, len(numbers)) for board in boards]
