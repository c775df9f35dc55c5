"""Where a quantized matrix lives: its limbs, its bands of columns, and each board's shard.

Each band is coded alone. A board stacks its rows of every band in one shard.
"""

from dataclasses import dataclass

from dotswarm._coding.checker import Checker, SumChecker
from dotswarm._coding.code import Code
from dotswarm._coding.estimates.priors import Prior
from dotswarm._coding.plan import Plan
from dotswarm._numeric.arrays import Ints

SUM_LIMIT = 2**30 - 1  # A board's largest small integer, and the decoder's largest value.
ENTRY_LIMIT = 2**15 - 1


@dataclass(frozen=True)
class Share:
    """One board's coded rows of one band, and where they lie in its shard.

    `rows` are their indices in the plan, of which the first `narrow` have 8-bit entries. In the
    shard, those start at row `narrow_at`, and the rest at `wide_at`.
    """

    rows: Ints
    narrow: int
    narrow_at: int
    wide_at: int
    row_work: float  # In multiply-accumulates, for one vector.
    # For sparse rows: the band's columns that they use, which the board numbers from `columns_at`.
    columns: Ints | None = None
    columns_at: int = 0


@dataclass(frozen=True)
class Band:
    """One range of a matrix's columns: its code, each board's rows, and its prior and checkers."""

    plan: Plan
    shares: dict[int, Share]  # By slot. A board with no rows has no entry.
    prior: Prior
    checker: Checker  # Of a decoded result.
    sum_checker: SumChecker  # Of the coded sums, however few have come.


@dataclass(frozen=True)
class Layout:
    """How a whole matrix is cut into bands of `width` columns, coded, and shared among boards."""

    bands: list[Band]
    width: int
    is_sparse: bool
    limb_offset: int | None  # With limbs, an entry is 256 * high + low + this; else None.
    reach: int  # No row's product with a vector of ±1 is larger.

    @property
    def code(self) -> Code:
        """The code, which is the same in every band."""
        return self.bands[0].plan.code

    @property
    def limb_limit(self) -> int:
        """The largest vector entry with which no row's sum can pass SUM_LIMIT."""
        return min(ENTRY_LIMIT, SUM_LIMIT // self.reach)
