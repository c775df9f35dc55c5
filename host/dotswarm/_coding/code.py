"""The interface of a code: it turns rows into groups of coded rows, each assigned to a board."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from dotswarm._common.arguments import check_whole
from dotswarm._common.errors import InputError
from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

DEFAULT_REDUNDANCY, MAX_REDUNDANCY = 1.5, 16
MAX_COEFFICIENT = 2**15 - 1  # A generator with a larger one is applied over a finite field.


@public_in_codes
@dataclass(frozen=True)
class Room:
    """The memory and speed of the boards, which `Code.groups` gets to plan with.

    Arrays by board follow the order of the boards that are online.

    Attributes:
        free: The bytes free on each board.
        plain_row: The bytes that an uncoded row takes; for a sparse matrix, the mean.
        coded_row: The bytes that a coded row takes; for a sparse matrix, the same as `plain_row`.
        band: The index of the band of columns that is being coded.
        weights: The bytes of each row of a sparse matrix, or None for a dense one.
        paces: The boards' relative speeds as whole numbers, or None to treat them as equal.
    """

    free: Ints
    plain_row: int
    coded_row: int
    band: int = 0
    weights: Ints | None = None
    paces: Ints | None = None


@public_in_codes
@dataclass(frozen=True)
class Group:
    """Some rows of the matrix that are coded together, and the boards that hold the result.

    Coded row `i` is `generator[i] @ matrix[sources]`, and lives on board `boards[i]`. With one more
    axis in front, `sources` stands for many groups, and `boards` and `turns` are broadcast to them.
    Groups that share one generator object are encoded and decoded together, which is faster.

    Attributes:
        sources: The indices of the matrix's rows in the group.
        generator: Coded rows × sources, with full column rank and whole entries of any size.
        boards: For each coded row, its board, as an index into `Room.free`.
        turns: For each coded row, a sort key: a board computes its rows in increasing order of it.
        survives: How many dead boards the group is proved to survive, or None to find out by trial.
    """

    sources: Ints
    generator: Ints
    boards: Ints
    turns: Ints
    survives: int | None = None


@public_in_codes
class NoRoomError(Exception):
    """Raised by `Code.groups` when the coded rows do not fit the boards.

    `Fleet.load` reports it to its caller as a `CapacityError`.

    Attributes:
        needed: The bytes that the coded rows take in all.
        redundancy: Coded rows over the matrix's rows.
        slot: The index of the board that overflows, if the code takes no notice of memory.
    """

    def __init__(self, needed: int, redundancy: float, slot: int | None = None) -> None:
        super().__init__(needed, redundancy)
        self.slot = slot
        self.needed = needed
        self.redundancy = redundancy


@public_in_codes
class Code(ABC):
    """The base class of all codes. A code decides which combinations of rows each board holds.

    A subclass defines `groups`; encoding and decoding follow from what that returns. If each board
    holds one mix of equal blocks, `BlockCode` is the easier base.

    Attributes:
        name: The code's name in messages and reports. By default, the name of the class.
        gain: The most that the absolute coefficients of a coded row can add up to.
        peels: Whether to decode by peeling and rooting, which suits sparse generators, in place of
            elimination.
        steals: Whether every group is copies of one row, so that an idle board can take over rows
            that a slower one has not reached.
        private: How many columns each generator has after those of its sources. They multiply
            random masks, which `Lagrange` uses to hide the matrix.
        needs_pilot: Whether a load times one product, and then codes the matrix anew with the
            measured speeds in `Room.paces`.
        sums_only: Whether only the sum of the rows can be decoded. That is enough for gradients,
            and `Fleet.load` then refuses the code at once.
    """

    name: ClassVar[str]
    gain: ClassVar[int] = MAX_COEFFICIENT
    peels: ClassVar[bool] = False
    private: int = 0
    steals: bool = False
    needs_pilot: ClassVar[bool] = False
    sums_only: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    def bands(self, boards: int) -> int:
        """Return how many bands of columns the code needs. Each gets its own call of `groups`.

        Args:
            boards: The number of boards.

        Returns:
            A whole number from 1; by default, 1. A wide matrix may be cut into more bands.
        """
        return 1

    def blocks_for(self, boards: int) -> int:
        """Return into how many blocks gradient coding should cut the samples.

        Args:
            boards: The number of boards.

        Returns:
            The number of blocks; by default, one for each board.
        """
        return boards

    @abstractmethod
    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Code the rows of one band, and assign the coded rows to boards.

        Args:
            rows: The number of rows to code.
            room: The boards' free memory and speeds, and the size of a row.
            rng: The source of any random choices.

        Returns:
            Groups that between them have each row as a source exactly once.

        Raises:
            NoRoomError: The coded rows do not fit the boards.
        """


def bands_of(code: Code, boards: int) -> int:
    """Return the checked number of bands that a code asks for."""
    bands = code.bands(boards)
    check_count("bands", 0 if bands is None else bands, 1)
    return bands


def check_redundancy(redundancy: float | None) -> None:
    """Raise InputError unless the redundancy is None, or from 1 to MAX_REDUNDANCY."""
    if redundancy is not None and not (
        isinstance(redundancy, Real) and 1 <= redundancy <= MAX_REDUNDANCY
    ):
        raise InputError(
            f"The redundancy is stored rows over matrix rows, from 1 to {MAX_REDUNDANCY}; "
            f"got {redundancy!r}."
        )


def check_count(name: str, value: int | None, least: int) -> None:
    """Raise InputError unless a code's parameter is None, or a whole number from `least`."""
    if value is not None:
        check_whole(f"A code's {name}", value, least)


def too_wide_to_shuffle(code: Code) -> InputError:
    """Return the error for a code whose coded entries leave a shuffle no room in 16 bits."""
    return InputError(
        f"A shuffle adds to rows of 16 bits, and the {code.name} code widens entries past them. "
        "Choose fewer blocks or stragglers, fewer bits, or another code."
    )
