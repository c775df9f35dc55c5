"""What every code is: a way to turn rows into groups of coded rows, each placed on a board."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Room:
    """The bytes free on each board, and the most that a plain and a coded row take."""

    free: Ints
    plain_row: int
    coded_row: int


@dataclass(frozen=True)
class Group:
    """Coded row `i` is `generator[i] @ matrix[sources]`, and lives on board `boards[i]`.

    A board computes its rows in the order of their `turns`. Groups that share one generator
    object are encoded and decoded together.
    """

    sources: Ints
    generator: Ints
    boards: Ints
    turns: Ints


class NoRoomError(Exception):
    """The coded rows take `needed` bytes, which the boards cannot share among them."""

    def __init__(self, needed: int, redundancy: float) -> None:
        super().__init__(needed, redundancy)
        self.needed = needed
        self.redundancy = redundancy


class Code(ABC):
    name: ClassVar[str]
    # The largest sum of absolute coefficients in a coded row: how far coding widens an entry.
    gain: int

    @abstractmethod
    def __init__(self, redundancy: float | None) -> None:
        """`redundancy` is stored rows over source rows; None asks for the code's default."""

    @abstractmethod
    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Put each source row in exactly one group, or raise NoRoomError."""
