"""The polynomial and MatDot codes, which code both matrices of a product.

The blocks of X are the coefficients of one polynomial, and those of Y of another. Each board
multiplies the two values at its own point, which gives a value of the polynomials' product. Its
coefficients include the blocks of X @ Y, and follow from as many values as there are of them.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._numeric.arrays import Array, Ints

from . import modular, with_settings
from .blocks import MAX_BOARDS
from .code import DEFAULT_REDUNDANCY, check_count
from .polynomial import evaluations


@dataclass(frozen=True)
class Split:
    """A product with X cut into m × p blocks, and Y into p × n, on so many boards.

    The polynomial code has p = 1, and MatDot has m = n = 1. Block `i` of a dimension is every
    m-th, p-th or n-th index from `i`, and zeros fill the blocks to one size.
    """

    m: int
    p: int
    n: int
    boards: int

    @property
    def threshold(self) -> int:
        """How many boards' results give the product: m·n if p is 1, and 2p - 1 if m and n are."""
        return self.m * self.n * self.p + self.p - 1

    def left_weights(self) -> Ints:
        """Return the weight of each block of X in each board's matrix, modulo the prime."""
        return self._weights([i * self.p + j for i in range(self.m) for j in range(self.p)])

    def right_weights(self) -> Ints:
        """Return the weight of each block of Y in each board's matrix, modulo the prime."""
        step = self.m * self.p
        return self._weights([k * step + j for j in range(self.p)[::-1] for k in range(self.n)])

    def assemble(self, coefficients: Ints) -> Ints:
        """Return the padded X @ Y from the product's `coefficients`, as rows × powers × columns."""
        rows, _, columns = coefficients.shape
        blocks = coefficients[:, self.p - 1 :: self.p].reshape(rows, self.n, self.m, columns)
        return blocks.transpose(0, 2, 3, 1).reshape(rows * self.m, columns * self.n)

    def _weights(self, powers: list[int]) -> Ints:
        residues = np.array(evaluations(powers, self.boards), object) % modular.PRIME
        return modular.centred(residues.astype(np.int64))


def encode(matrix: Array, weights: Ints, down: int, across: int) -> Ints:
    """Cut a matrix into `down` × `across` blocks, and return each board's mix of them.

    The result is boards × rows × columns, in residues nearest to zero.
    """
    padded = np.pad(matrix, ((0, -len(matrix) % down), (0, -matrix.shape[1] % across)))
    rows, columns = len(padded) // down, padded.shape[1] // across
    blocks = padded.reshape(rows, down, columns, across).transpose(1, 3, 0, 2)
    mixed = modular.multiply(weights, blocks.reshape(down * across, -1).astype(np.int64))
    return mixed.reshape(-1, rows, columns)


@dataclass
class MatmulCode(ABC):
    """A code for both matrices, with the parameters that its user gave."""

    stragglers: int | None = None

    name: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            least = 0 if field.name == "stragglers" else 1
            check_count(field.name, getattr(self, field.name), least)

    def split(self, boards: int, shape: tuple[int, int, int]) -> Split:
        """Cut a product of rows × inner × columns for a fleet, or raise InputError."""
        usable = min(boards, MAX_BOARDS)
        most = usable / DEFAULT_REDUNDANCY if self.stragglers is None else usable - self.stragglers
        split = Split(*self._counts(max(1, int(most)), shape), usable)
        if (needed := split.threshold + (self.stragglers or 0)) > usable:
            spare = f", and {counted(self.stragglers, 'straggler')}" if self.stragglers else ""
            limit = f"{boards:,} {'is' if boards == 1 else 'are'} online"
            raise InputError(
                f"The {self.name} code takes {counted(split.threshold, 'board')} for these "
                f"blocks{spare}, but {limit if needed > boards else f'may use {MAX_BOARDS}'}. "
                "Give it fewer blocks or stragglers."
            )
        return split

    @abstractmethod
    def _counts(self, most: int, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        """Return m, p and n. Those not given are chosen for a threshold of up to `most`."""


@dataclass
class _Polynomial(MatmulCode):
    """The polynomial code of Yu, Maddah-Ali and Avestimehr: m blocks of rows, and n of columns."""

    m: int | None = None
    n: int | None = None

    name = "polynomial"

    def _counts(self, most: int, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        rows, _, columns = shape
        m = self.m or min(rows, most // (self.n or min(columns, math.isqrt(most)))) or 1
        return m, 1, self.n or min(columns, most // m) or 1


@dataclass
class _MatDot(MatmulCode):
    """The MatDot code of Dutta and others: p blocks of the dimension that X and Y share."""

    p: int | None = None

    name = "matdot"

    def _counts(self, most: int, shape: tuple[int, int, int]) -> tuple[int, int, int]:
        return 1, self.p or min(shape[1], (most + 1) // 2), 1


_CODES: dict[str, type[MatmulCode]] = {code.name: code for code in (_Polynomial, _MatDot)}


def make_matmul_code(code: Any) -> MatmulCode:
    """Return the code that a user named, with any parameters, as in "matdot:p=3"."""
    name, _, settings = code.partition(":") if isinstance(code, str) else ("", "", "")
    if name not in _CODES:
        raise InputError(
            f"There is no code {code!r} for two matrices. Those are {listed(_CODES)}, by name, as "
            "in 'polynomial:m=3,n=2' or 'matdot:p=3'. For other codes, use load(X, code) @ Y."
        )
    return with_settings(_CODES[name], settings, None)
