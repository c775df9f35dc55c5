"""Lays out a dense matrix: cuts it into bands of equal width, codes them, and packs the shards."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dotswarm._coding.checker import Checker, DenseSumChecker
from dotswarm._coding.code import Code, NoRoomError, Room, bands_of, too_wide_to_shuffle
from dotswarm._coding.estimates.priors import DensePrior
from dotswarm._coding.field import FieldPlan
from dotswarm._coding.plan import Plan
from dotswarm._core.shards import Shard
from dotswarm._numeric import limbs
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm._numeric.private import ENTRY_PEAK

from . import ENTRY_LIMIT, SUM_LIMIT, Band, Layout, Share

_MAX_REACH = SUM_LIMIT // 127  # So that a vector of 8-bit entries needs no limbs.
_MIN_ROWS_A_BOARD = 16  # Wider rows would leave too much of a board's memory unused.

_Coded = list[tuple[Plan, NDArray[np.int32], Mask]]  # Plan, coded rows, and which take 8 bits.


def lay_out(
    entries: NDArray[np.int16],
    code: Code,
    room: Room,
    max_width: int,
    rng: np.random.Generator,
    mixable: bool,
    teams: list[Ints] | None = None,
) -> tuple[Layout, dict[int, Shard]]:
    """Code a dense matrix; return its layout and the shard for each slot, or raise NoRoomError.

    If `mixable`, parity rows are stored in 16 bits, so that shuffles have room to change them.
    The bands go to the `teams` of slots in turn. By default, every band is on all boards.

    Coded entries that pass 16 bits are first narrowed by splitting the matrix into bytes. Failing
    that, the code is applied over a finite field. A private code's layout depends on no entry.
    """
    free = room.free
    # Rows must fit more than one board, or no code could do without the largest.
    max_width = max(
        1, min(max_width, int(np.sort(free)[-2:][0] or free.max()) // _MIN_ROWS_A_BOARD)
    )
    teams = teams or [np.arange(len(free))]
    bands = bands_of(code, len(teams[0])) * len(teams)
    count, limb_count = bands * math.ceil(entries.shape[1] / max_width / bands), 1
    unsplit, over_field = entries, code.private > 0
    if mixable and not _fits_a_byte(entries).all():
        entries, limb_count = limbs.split_matrix(entries), 2
    while True:
        width = math.ceil(entries.shape[1] / count)
        parts = np.hsplit(
            np.pad(entries, ((0, 0), (0, -entries.shape[1] % width))),
            math.ceil(entries.shape[1] / width),
        )
        coded = _encode(parts, code, room, teams, rng, mixable, over_field)
        if coded is None:
            if not _fits_a_byte(entries).all():
                entries, limb_count = limbs.split_matrix(entries), 2
            elif mixable:
                raise too_wide_to_shuffle(code)
            else:
                entries, limb_count, over_field = unsplit, 1, True
            continue
        # Boards sum coded rows, and the decoder finds source rows: both must stay in range.
        reach = max(1, *map(_reach, parts + [rows for _, rows, _ in coded]))
        if code.private:  # Boards see the bands' width and the vectors' digits.
            reach = ENTRY_PEAK * width
        if reach <= _MAX_REACH:
            break
        count = len(teams) * math.ceil(count * reach / _MAX_REACH / len(teams))
    shares, shards = _stack(coded, len(free))
    laid = [
        Band(plan, own, DensePrior(part, limb_count), Checker(part), DenseSumChecker(plan, rows))
        for (plan, rows, _), own, part in zip(coded, shares, parts, strict=True)
    ]
    offset = limbs.OFFSET if limb_count == 2 else None
    return Layout(laid, width, False, offset, reach), shards


def _encode(
    parts: list[NDArray[np.int16]],
    code: Code,
    room: Room,
    teams: list[Ints],
    rng: np.random.Generator,
    mixable: bool,
    over_field: bool,
) -> _Coded | None:
    """Code each band. Return None if that takes an entry past 16 bits."""
    (rows, width), free = parts[0].shape, room.free
    peak = max(max(-int(part.min()), int(part.max())) for part in parts)
    plain_row = width * (1 if all(_fits_a_byte(part).all() for part in parts) else 2)
    coded_row = (
        width * (1 if peak * code.gain < 128 and not mixable else 2) if code.gain > 1 else plain_row
    )
    if code.private:
        peak, plain_row = ENTRY_PEAK, 4 * width
    if over_field:
        coded_row = 4 * width
    coded, used = [], np.zeros_like(free)
    for band, part in enumerate(parts):
        # A band may go one row over its even part, so that rounding wastes no memory.
        team = teams[band % len(teams)]
        left, paces = np.maximum(free - used, 0)[team], room.paces
        budget = np.minimum(left, left // len(parts[band :: len(teams)]) + coded_row)
        paces = None if paces is None else paces[team]
        try:
            groups = code.groups(rows, Room(budget, plain_row, coded_row, band, paces=paces), rng)
        except NoRoomError as error:
            raise NoRoomError(error.needed * len(parts), error.redundancy) from None
        if len(team) < len(free):
            groups = [replace(group, boards=team[group.boards]) for group in groups]
        plan = Plan(code, groups, rows, len(free))
        if over_field:
            plan = FieldPlan(plan, peak)
        elif plan.needs_field:
            return None
        mixed = plan.encode(part)
        if mixed.min() < -ENTRY_LIMIT - 1 or mixed.max() > ENTRY_LIMIT:
            return None
        fits = _fits_a_byte(mixed) & (plan.is_plain() if mixable else not code.private)
        used += [width * (2 * len(order) - _leading(fits[order])) for order in plan.orders]
        coded.append((plan, mixed, fits))
    if (used > free // 4 * 4).any():
        raise NoRoomError(int(used.sum()), plan.coded_rows / rows, int((used - free).argmax()))
    return coded


def _stack(coded: _Coded, boards: int) -> tuple[list[dict[int, Share]], dict[int, Shard]]:
    """Return each band's shares and each board's shard, both by slot."""
    shares: list[dict[int, Share]] = [{} for _ in coded]
    shards = {}
    for board in range(boards):
        parts = [rows[plan.orders[board]] for plan, rows, _ in coded]
        cuts = [_leading(fits[plan.orders[board]]) for plan, _, fits in coded]
        narrow_at, wide_at = 0, sum(cuts)
        for own, (plan, *_), part, cut in zip(shares, coded, parts, cuts, strict=True):
            if len(part):
                own[board] = Share(plan.orders[board], cut, narrow_at, wide_at, part.shape[1])
            narrow_at += cut
            wide_at += len(part) - cut
        if wide_at:
            narrow = np.vstack([part[:cut] for part, cut in zip(parts, cuts, strict=True)])
            wide = np.vstack([part[cut:] for part, cut in zip(parts, cuts, strict=True)])
            data = wide.astype("<i2").tobytes() + (narrow + 0x80).astype("u1").tobytes()
            shards[board] = Shard(narrow.shape[1], len(narrow), len(wide), data)
    return shares, shards


def _reach(rows: NDArray[np.int16] | NDArray[np.int32]) -> int:
    """Return the largest sum of absolute entries in any row: its greatest product with ±1s."""
    return int(np.abs(rows, dtype=np.int32).sum(axis=1).max())


def _fits_a_byte(rows: NDArray[np.int16] | NDArray[np.int32]) -> NDArray[np.bool_]:
    return np.asarray(((rows >= -128) & (rows < 128)).all(axis=1))


def _leading(flags: NDArray[np.bool_]) -> int:
    """Count the true flags before the first false one."""
    return len(flags) if flags.all() else int(flags.argmin())
