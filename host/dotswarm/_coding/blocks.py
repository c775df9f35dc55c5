"""Block codes: the matrix is cut into blocks, and each board holds one combination of them.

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
    """The base of codes that cut the matrix into blocks, and give each board one mix of them.

    A subclass defines `generator`. Block `i` is every `blocks`-th row from row `i`. Every board
    holds as many rows, so the boards need equal memory.

    Give `blocks`, `stragglers`, both, or a `redundancy`. With one of the first two, the other is
    the rest of the fleet, of up to 256 boards. With both, a larger fleet runs several clusters of
    `blocks + stragglers` boards, each on its own rows, and the boards left over idle. With neither,
    the fleet is cut into clusters of up to `cluster` boards.

    Args:
        blocks: How many blocks the matrix is cut into, from 1.
        stragglers: How many boards a cluster has beyond `blocks`, from 0.
        redundancy: Boards over blocks, from 1 to 16, in place of those two. If none of the three is
            given, it is 1.5.

    Attributes:
        is_mds: Set this in a subclass if any `blocks` rows of the generator are proved to be
            independent. Otherwise, how many dead boards the code survives is found by trial.
        cluster: The most boards in a cluster, if neither `blocks` nor `stragglers` is given.

    Raises:
        InputError: A parameter is out of range, or `redundancy` is given with one of the others.
    """

    blocks: int | None = None
    stragglers: int | None = None
    redundancy: float | None = None

    is_mds: ClassVar[bool] = False
    cluster: ClassVar[int] = 16

    def __post_init__(self) -> None:
        check_count("blocks", self.blocks, 1)
        check_count("stragglers", self.stragglers, 0)
        check_redundancy(self.redundancy)
        if self.redundancy is not None and (self.blocks, self.stragglers) != (None, None):
            raise InputError("Give a code its blocks and stragglers, or a redundancy, not both.")

    @abstractmethod
    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Any:
        """Return the generator matrix for one cluster.

        Args:
            blocks: The number of blocks.
            stragglers: The number of boards beyond `blocks`.
            rng: The source of any random choices.

        Returns:
            An array-like with a row for each of the `blocks + stragglers` boards and a column for
                each block. It must have full column rank, and whole entries of any size.
        """

    def blocks_for(self, boards: int) -> int:
        """Return the total number of blocks over all clusters, on a fleet of `boards` boards."""
        return sum(blocks for blocks, _ in self._clusters(boards))

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Share the rows among the clusters, and code each cluster's with `generator`."""
        shapes = self._clusters(len(room.free))
        generators = {shape: self._checked(*shape, rng) for shape in sorted(set(shapes))}
        layers = rows // sum(blocks for blocks, _ in shapes)
        spare = rows - layers * sum(blocks for blocks, _ in shapes)
        groups, row, board = [], 0, 0
        for blocks, stragglers in shapes:
            count, spare = layers * blocks + min(spare, blocks), max(0, spare - blocks)
            boards = np.arange(board, board + blocks + stragglers + self.private)
            groups += self._spread(
                np.arange(row, row + count), generators[blocks, stragglers], boards
            )
            row, board = row + count, board + len(boards)
        return groups

    def _clusters(self, boards: int) -> list[tuple[int, int]]:
        """Return the blocks and stragglers of each cluster."""
        masks = self.private  # Each takes one more board in every cluster.
        if self.blocks is None and self.stragglers is None and boards > masks:
            count = math.ceil(boards / max(self.cluster, 4 * masks + 4))
            parts = np.array_split(np.arange(boards), count)
            return [self._split(len(part) - masks) for part in parts]
        blocks = self.blocks or max(1, boards - masks - (self.stragglers or 0))
        stragglers = max(0, boards - masks - blocks) if self.stragglers is None else self.stragglers
        if (size := blocks + masks + stragglers) > min(boards, MAX_BOARDS):
            limit = f"{boards:,} {'is' if boards == 1 else 'are'} online"
            if size <= boards:
                limit = f"a cluster has {MAX_BOARDS} at most"
            hidden = f", private={masks}" if masks else ""
            raise InputError(
                f"The {self.name} code with {counted(blocks, 'block')}{hidden} and "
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
        shape = blocks + self.private + stragglers, blocks + self.private
        if generator.shape != shape:
            raise InputError(
                f"The {self.name} code's generator has the shape {generator.shape}. "
                f"Give it {shape}: a row a board, and a column a block."
            )
        return generator

    def _spread(self, sources: Ints, generator: Ints, boards: Ints) -> list[Group]:
        """Return the groups that code these source rows on one cluster's boards."""
        blocks = generator.shape[1] - self.private
        layers, rest = divmod(len(sources), blocks)
        survives = len(boards) - generator.shape[1] if self.is_mds else None
        groups = []
        if layers:
            # Each board starts at another row, so that a slow one still helps with some groups.
            turns = (
                np.arange(layers)[:, None] - np.arange(len(boards)) * layers // len(boards)
            ) % layers
            whole = sources[: layers * blocks].reshape(layers, blocks)
            groups.append(Group(whole, generator, boards, turns, survives))
        if rest:
            shorter = np.delete(generator, slice(rest, blocks), axis=1)
            used = shorter.any(axis=1)
            turns = np.full(used.sum(), layers)
            groups.append(Group(sources[-rest:], shorter[used], boards[used], turns, survives))
        return groups


@public_in_codes
class RandomCode(BlockCode):
    """The base of block codes whose generator is drawn at random.

    A subclass defines `draw`. Of 300 draws, one that survives `stragglers` dead boards is used.
    Failing that, the one that survives the most is, so read `CodedMatrix.survives`. The parameters
    are those of `BlockCode`.
    """

    @abstractmethod
    def draw(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        """Draw one candidate for the generator, which need not be a good one.

        Args:
            blocks: The number of blocks.
            stragglers: The number of boards beyond `blocks`.
            rng: The source of randomness.

        Returns:
            Whole numbers, with a row for each of the `blocks + stragglers` boards and a column for
                each block.
        """

    def generator(self, blocks: int, stragglers: int, rng: np.random.Generator) -> Ints:
        """Return the draw that survives the most dead boards, up to `stragglers`.

        Raises:
            InputError: No draw survives one dead board, or, without stragglers, has full rank.
        """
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


def random_coefficients(shape: tuple[int, ...], most: int, rng: np.random.Generator) -> Ints:
    """Draw an array of nonzero integers from ±1 to ±most."""
    drawn: Ints = rng.integers(1, most + 1, shape) * rng.choice([-1, 1], shape)
    return drawn


def random_mask(rows: int, columns: int, count: int, rng: np.random.Generator) -> Any:
    """Draw a mask with `count` true entries in each row, or all true if rows are shorter."""
    return rng.random((rows, columns)).argsort(axis=1) < count
