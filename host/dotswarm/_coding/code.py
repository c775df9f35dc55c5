"""What every code is: a way to turn rows into groups of coded rows, each placed on a board."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral, Real
from typing import ClassVar

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public_in_codes
from dotswarm._numeric.arrays import Ints

DEFAULT_REDUNDANCY, MAX_REDUNDANCY = 1.5, 16
MAX_COEFFICIENT = 2**15 - 1


@public_in_codes
@dataclass(frozen=True)
class Room:
    """The bytes free on each board, and what a plain and a coded row take.

    A sparse matrix's rows differ, so for it those two are means, and `weights` has each row's.
    """

    free: Ints
    plain_row: int
    coded_row: int
    band: int = 0  # Which band of columns is being coded.
    weights: Ints | None = None
    paces: Ints | None = None  # The boards' speeds, as small whole numbers.


@public_in_codes
@dataclass(frozen=True)
class Group:
    """Coded row `i` is `generator[i] @ matrix[sources]`, and lives on board `boards[i]`.

    A board computes its rows in the order of their `turns`. With one more axis in front, `sources`
    stands for many groups, and `boards` and `turns` are broadcast to them. Groups that share one
    generator object are encoded and decoded together.
    """

    sources: Ints
    generator: Ints
    boards: Ints
    turns: Ints
    survives: int | None = None  # Dead boards, if that is proved. Otherwise it is found by trial.


@public_in_codes
class NoRoomError(Exception):
    """The coded rows take `needed` bytes, which the boards cannot share among them."""

    def __init__(self, needed: int, redundancy: float, slot: int | None = None) -> None:
        super().__init__(needed, redundancy)
        self.slot = slot  # The board that overflows, if the code takes no notice of memory.
        self.needed = needed
        self.redundancy = redundancy


@public_in_codes
class Code(ABC):
    name: ClassVar[str]
    # The most that a coded row's absolute coefficients can add up to.
    gain: ClassVar[int] = MAX_COEFFICIENT
    peels: ClassVar[bool] = False  # Its generators are sparse: decode by peeling and rooting.
    steals: ClassVar[bool] = False  # Its groups are copies of one row, for idle boards to take.

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    def bands(self, boards: int) -> int:
        """Return how many bands of columns it needs. Each gets its own call of `groups`."""
        return 1

    def blocks_for(self, boards: int) -> int:
        """Return into how many blocks gradient coding should cut the samples."""
        return boards

    @abstractmethod
    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Put each source row in exactly one group."""


def bands_of(code: Code, boards: int) -> int:
    bands = code.bands(boards)
    check_count("bands", 0 if bands is None else bands, 1)
    return bands


def check_redundancy(redundancy: float | None) -> None:
    if redundancy is not None and not (
        isinstance(redundancy, Real) and 1 <= redundancy <= MAX_REDUNDANCY
    ):
        raise InputError(
            f"The redundancy is stored rows over matrix rows, from 1 to {MAX_REDUNDANCY}; "
            f"got {redundancy!r}."
        )


def check_count(name: str, value: int | None, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and value >= least):
        raise InputError(f"A code's {name} must be a whole number from {least}; got {value!r}.")


def too_wide(code: Code) -> InputError:
    return InputError(
        f"The {code.name} code widens entries past the 16 bits that a board stores. "
        "Choose fewer blocks or stragglers, fewer bits, or another code."
    )
