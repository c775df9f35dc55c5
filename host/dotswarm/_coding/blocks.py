"""The papers' kind of code: the matrix is cut into blocks, and each board holds one mix of them.

Block `i` is every `blocks`-th row from row `i`, so that a sparse matrix's blocks weigh alike.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public_in_codes
from dotswarm._common.wording import counted
from dotswarm._numeric.arrays import Ints

from .code import DEFAULT_REDUNDANCY, Code, Group, Room, check_count, check_redundancy
from .solver import GeneratorSolver, as_generator
from .tolerance import is_proved

MAX_BOARDS = 256  # In one cluster.
_DRAWS = 300


@public_in_codes
@dataclass
class BlockCode(Code):
    """Give `blocks`, `stragglers`, both, or a `redundancy`: boards over blocks.

    A fleet that is larger than the code is cut into clusters, each with its own part of the rows.
    """

    blocks: int | None = None
    stragglers: int | None = None
    redundancy: float | None = None

    is_mds: ClassVar[bool] = False  # Any `blocks` of its rows are proved to be independent.
    cluster: ClassVar[int] = 16  # The most boards in one, unless the parameters say otherwise.

    def __post_init__(self) -> None:
        check_count("blocks", self.blocks, 1)
        check_count("stragglers", self.stragglers, 0)
        check_redundancy(self.redundancy)
        if self.redundancy is not None and (self.blocks, self.stragglers) != (None, None):
            raise InputError("Give a code its blocks and stragglers, or a redundancy, not both.")

    @abstractmethod
    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Any:
        """Return whole numbers: a row for each of blocks + stragglers boards, a column a block."""

    def blocks_for(self, boards: int) -> int:
        return sum(blocks for blocks, _ in self._clusters(boards))

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        shapes = self._clusters(len(room.free))
        generators = {shape: self._checked(*shape, rng) for shape in sorted(set(shapes))}
        layers = rows // sum(blocks for blocks, _ in shapes)
        spare = rows - layers * sum(blocks for blocks, _ in shapes)
        groups, row, board = [], 0, 0
        for blocks, stragglers in shapes:
            count, spare = layers * blocks + min(spare, blocks), max(0, spare - blocks)
            boards = np.arange(board, board + blocks + stragglers)
            groups += self._spread(
                np.arange(row, row + count), generators[blocks, stragglers], boards
            )
            row, board = row + count, board + len(boards)
        return groups

    def _clusters(self, boards: int) -> list[tuple[int, int]]:
        """Return the blocks and stragglers of each cluster."""
        if self.blocks is None and self.stragglers is None:
            parts = np.array_split(np.arange(boards), math.ceil(boards / self.cluster))
            return [self._split(len(part)) for part in parts]
        blocks = self.blocks or max(1, boards - (self.stragglers or 0))
        stragglers = max(0, boards - blocks) if self.stragglers is None else self.stragglers
        if (size := blocks + stragglers) > min(boards, MAX_BOARDS):
            limit = f"{boards:,} {'is' if boards == 1 else 'are'} online"
            if size <= boards:
                limit = f"a cluster has {MAX_BOARDS} at most"
            raise InputError(
                f"The {self.name} code with {counted(blocks, 'block')} and "
                f"{counted(stragglers, 'straggler')} takes {size:,} boards, and {limit}. "
                "Give it fewer."
            )
        return [(blocks, stragglers)] * (boards // size)

    def _split(self, boards: int) -> tuple[int, int]:
        blocks = max(1, int(boards / (self.redundancy or DEFAULT_REDUNDANCY) + 1e-9))
        return blocks, boards - blocks

    def _checked(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        return self._shaped(self.generator(blocks, stragglers, rng), blocks, stragglers)

    def _shaped(self, given: Any, blocks: int, stragglers: int) -> Ints:
        generator = as_generator(given, self)
        if generator.shape != (blocks + stragglers, blocks):
            raise InputError(
                f"The {self.name} code's generator has the shape {generator.shape}. "
                f"Give it {(blocks + stragglers, blocks)}: a row a board, and a column a block."
            )
        return generator

    def _spread(self, sources: Ints, generator: Ints, boards: Ints) -> list[Group]:
        blocks = generator.shape[1]
        layers, rest = divmod(len(sources), blocks)
        survives = len(boards) - blocks if self.is_mds else None
        groups = []
        if layers:
            # Each board starts at another row, so that a slow one still helps with some groups.
            turns = (
                np.arange(layers)[:, None] - np.arange(len(boards)) * layers // len(boards)
            ) % layers
            whole = sources[: layers * blocks].reshape(layers, blocks)
            groups.append(Group(whole, generator, boards, turns, survives))
        if rest:
            used = generator[:, :rest].any(axis=1)
            turns = np.full(used.sum(), layers)
            groups.append(
                Group(sources[-rest:], generator[used, :rest], boards[used], turns, survives)
            )
        return groups


@public_in_codes
class RandomCode(BlockCode):
    """It is drawn until it survives its stragglers. Failing that, the best draw is kept."""

    @abstractmethod
    def draw(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        """Return one generator, which need not be a good one."""

    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        draws = [
            self._shaped(self.draw(blocks, stragglers, rng), blocks, stragglers)
            for _ in range(_DRAWS)
        ]
        # Of equally good draws, the one whose fullest board mixes the fewest blocks is kept.
        draws.sort(key=lambda draw: np.count_nonzero(draw, axis=1).max())
        best, most = draws[0], -1
        for draw in draws:
            at_most = min(stragglers, np.count_nonzero(draw, axis=0).min() - 1)
            while most < at_most and is_proved(
                GeneratorSolver(draw), np.arange(len(draw)), most + 1
            ):
                best, most = draw, most + 1
        if most < min(1, stragglers):
            raise InputError(
                f"In {_DRAWS} draws, the {self.name} code with {counted(blocks, 'block')} never "
                "survived a dead board. Make it denser, or give it more stragglers."
            )
        return best


def coefficients(shape: tuple[int, ...], most: int, rng: np.random.Generator) -> Ints:
    """Draw from ±1 to ±most."""
    drawn: Ints = rng.integers(1, most + 1, shape) * rng.choice([-1, 1], shape)
    return drawn


def chosen(rows: int, columns: int, count: int, rng: np.random.Generator) -> Any:
    """Return a mask with `count` places in each row, or all if there are fewer."""
    return rng.random((rows, columns)).argsort(axis=1) < count
