"""Where a quantized matrix lives: its limbs, its bands of columns, and each board's shard.

Each band is coded alone. All have one width, so a board stacks its rows of every band in one shard.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dotswarm_protocol import messages

from .coding.code import Code, Ints, NoRoomError, Room
from .coding.plan import Plan
from .errors import InputError
from .numeric import limbs

SUM_LIMIT = 2**30 - 1  # A board's largest small integer, and the decoder's largest value.
_ENTRY_LIMIT = 2**15 - 1
_MAX_REACH = SUM_LIMIT // 127  # So that a vector of 8-bit entries needs no limbs.
_MIN_ROWS_A_BOARD = 16  # Wider rows would leave too much of a board's memory unused.


@dataclass(frozen=True)
class Share:
    """A board's part of a band: `rows` of the plan, of which the first `narrow` take 8 bits.

    In the shard, the narrow ones start at row `narrow_at` and the rest at `wide_at`.
    """

    rows: Ints
    narrow: int
    narrow_at: int
    wide_at: int


@dataclass(frozen=True)
class Band:
    plan: Plan
    shares: dict[int, Share]  # By the board's place in the layout; none is empty.


@dataclass(frozen=True)
class Shard:
    columns: int
    narrow_rows: int
    wide_rows: int
    data: bytes


@dataclass(frozen=True)
class Layout:
    bands: list[Band]
    width: int
    has_limbs: bool
    limb_limit: int  # The largest vector entry with which no row's sum can pass SUM_LIMIT.


def lay_out(
    entries: NDArray[np.int16], code: Code, free: Ints, max_width: int, rng: np.random.Generator
) -> tuple[Layout, dict[int, Shard]]:
    """Code a matrix for boards with `free` bytes each, or raise NoRoomError."""
    has_limbs = code.gain > 1 and _peak(entries) * code.gain > _ENTRY_LIMIT
    has_limbs = has_limbs and not _fits_a_byte(entries).all()
    if has_limbs:
        entries = limbs.split_matrix(entries)
    # Rows must fit more than one board, or no code could do without the largest.
    max_width = max(
        1, min(max_width, int(np.sort(free)[-2:][0] or free.max()) // _MIN_ROWS_A_BOARD)
    )
    count = math.ceil(entries.shape[1] / max_width)
    while True:
        width = math.ceil(entries.shape[1] / count)
        coded = _encode(entries, width, code, free, rng)
        # Boards sum coded rows, and the decoder finds source rows: both must stay in range.
        sources = np.hsplit(entries, range(width, entries.shape[1], width))
        reach = max(1, *map(_reach, sources + [rows for _, rows in coded]))
        if reach <= _MAX_REACH:
            break
        count = math.ceil(count * reach / _MAX_REACH)
    bands, shards = _stack(coded, len(free))
    return Layout(bands, width, has_limbs, min(_ENTRY_LIMIT, SUM_LIMIT // reach)), shards


def _encode(
    entries: NDArray[np.int16], width: int, code: Code, free: Ints, rng: np.random.Generator
) -> list[tuple[Plan, NDArray[np.int32]]]:
    count = math.ceil(entries.shape[1] / width)
    entries = np.pad(entries, ((0, 0), (0, count * width - entries.shape[1])))
    plain_row = width * (1 if _fits_a_byte(entries).all() else 2)
    coded_row = width * (1 if _peak(entries) * code.gain < 128 else 2)
    coded = []
    for band in range(count):
        # A band may go one row over its even part, so that rounding wastes no memory.
        budget = np.minimum(free, free // (count - band) + coded_row)
        try:
            groups = code.groups(len(entries), Room(budget, plain_row, coded_row), rng)
        except NoRoomError as error:
            raise NoRoomError(error.needed * count, error.redundancy) from None
        plan = Plan(groups, len(free))
        rows = plan.encode(entries[:, band * width : (band + 1) * width])
        if rows.min() < -_ENTRY_LIMIT - 1 or rows.max() > _ENTRY_LIMIT:
            raise InputError(
                f"The {code.name} code widens entries past 16 bits. "
                "Choose another code, or fewer bits."
            )
        fits = _fits_a_byte(rows)
        used = [width * (2 * len(order) - _leading(fits[order])) for order in plan.orders]
        free = free - np.array(used, dtype=np.int64)
        coded.append((plan, rows))
    return coded


def _stack(
    coded: list[tuple[Plan, NDArray[np.int32]]], boards: int
) -> tuple[list[Band], dict[int, Shard]]:
    bands = [Band(plan, {}) for plan, _ in coded]
    shards = {}
    for board in range(boards):
        parts = [rows[plan.orders[board]] for plan, rows in coded]
        cuts = [_leading(_fits_a_byte(part)) for part in parts]
        narrow_at, wide_at = 0, sum(cuts)
        for band, part, cut in zip(bands, parts, cuts, strict=True):
            if len(part):
                band.shares[board] = Share(band.plan.orders[board], cut, narrow_at, wide_at)
            narrow_at += cut
            wide_at += len(part) - cut
        if wide_at:
            narrow = np.vstack([part[:cut] for part, cut in zip(parts, cuts, strict=True)])
            wide = np.vstack([part[cut:] for part, cut in zip(parts, cuts, strict=True)])
            shards[board] = _shard(narrow, wide)
    return bands, shards


def _shard(narrow: NDArray[np.int32], wide: NDArray[np.int32]) -> Shard:
    data = (wide + 0x8000).astype("<u2").tobytes() + (narrow + 0x80).astype("u1").tobytes()
    shape = narrow.shape[1], len(narrow), len(wide)
    return Shard(*shape, data.ljust(messages.shard_bytes(*shape), b"\0"))


def _peak(entries: NDArray[np.int16]) -> int:
    return max(-int(entries.min()), int(entries.max()))


def _reach(rows: NDArray[np.int16] | NDArray[np.int32]) -> int:
    """Return the largest product of a row with a vector of ±1."""
    return int(np.abs(rows, dtype=np.int32).sum(axis=1).max())


def _fits_a_byte(rows: NDArray[np.int16] | NDArray[np.int32]) -> NDArray[np.bool_]:
    return np.asarray(((rows >= -128) & (rows < 128)).all(axis=1))


def _leading(flags: NDArray[np.bool_]) -> int:
    """Count the true flags before the first false one."""
    return len(flags) if flags.all() else int(flags.argmin())
