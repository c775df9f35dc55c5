"""Lays out a sparse matrix, without ever making it dense."""

import math
import struct
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from dotswarm._coding.checker import Checker, SparseSumChecker
from dotswarm._coding.code import Code, NoRoomError, Room, bands_of
from dotswarm._coding.estimates.priors import SparsePrior
from dotswarm._coding.field import FieldPlan
from dotswarm._coding.plan import Plan
from dotswarm._common.errors import CapacityError
from dotswarm._core.shards import Shard
from dotswarm_protocol import sparse

from . import ENTRY_LIMIT, SUM_LIMIT, Band, Layout, Share


def lay_out(
    entries: csr_array, code: Code, room: Room, rng: np.random.Generator
) -> tuple[Layout, dict[int, Shard]]:
    """Code a sparse matrix; return its layout and the shard for each slot, or raise NoRoomError."""
    free = room.free
    width, offset = math.ceil(entries.shape[1] / bands_of(code, len(free))), None
    unsplit, over_field = entries, False
    while True:
        parts = [entries[:, first : first + width] for first in range(0, entries.shape[1], width)]
        plans = [_plan(part, band, code, room, rng) for band, part in enumerate(parts)]
        coded = [_encode(plan, part) for plan, part in zip(plans, parts, strict=True)]
        if over_field:
            peak = int(abs(entries).max())
            in_field = [FieldPlan(plan, peak) for plan in plans]
            coded = [plan.sparse_limbs(rows) for plan, rows in zip(in_field, coded, strict=True)]
            plans = list(in_field)
        reach = max(1, *(int(abs(rows).sum(axis=1).max()) for rows in parts + coded))
        fits = all(_fits(rows, ENTRY_LIMIT) for rows in coded)
        if reach <= SUM_LIMIT and fits and not any(plan.needs_field for plan in plans):
            break
        if over_field:
            width = math.ceil(width / 2)  # Only the rows' sums can still be too large.
        elif offset is None and not _fits(entries, 127):
            entries, offset = _split(entries), 0
        else:
            entries, offset, over_field = unsplit, None, True

    bands = [
        Band(plan, {}, SparsePrior(part), Checker(part), SparseSumChecker(plan, rows))
        for plan, part, rows in zip(plans, parts, coded, strict=True)
    ]
    shards = {}
    for board in range(len(free)):
        if any(len(plan.orders[board]) for plan in plans):
            shards[board] = _stack(board, bands, coded)
    if any(shard.size > free[board] for board, shard in shards.items()):
        needed = sum(shard.size for shard in shards.values())
        raise NoRoomError(needed, plans[0].coded_rows / plans[0].source_rows)
    return Layout(bands, width, True, offset, reach), shards


def _plan(part: csr_array, band: int, code: Code, room: Room, rng: np.random.Generator) -> Plan:
    weights = 4 + np.diff(part.indptr).astype(np.int64) * (3 if _fits(part, 127) else 4)
    mean = max(1, int(weights.mean()))
    groups = code.groups(len(weights), Room(room.free, mean, mean, band, weights, room.paces), rng)
    return Plan(code, groups, len(weights), len(room.free))


def _encode(plan: Plan, part: csr_array) -> csr_array:
    coded = csr_array(plan.terms(), shape=(plan.coded_rows, plan.source_rows)) @ part
    coded.eliminate_zeros()
    return coded


def _stack(board: int, bands: list[Band], coded: list[csr_array]) -> Shard:
    """Pack a board's sparse coded rows into its shard, and record its `Share` in each band."""
    lengths, indexes, values = [np.zeros(1, np.int64)], [], []
    rows = columns = 0
    for band, mixed in zip(bands, coded, strict=True):
        if len(order := band.plan.orders[board]):
            own = mixed[order]
            used, local = np.unique(own.indices, return_inverse=True)
            work = sparse.ENTRY_COST * (1 + own.nnz / len(order))
            band.shares[board] = Share(
                order, len(order), rows, rows + len(order), work, used, columns
            )
            lengths.append(np.diff(own.indptr))
            indexes.append(columns + local)
            values.append(own.data)
            rows, columns = rows + len(order), columns + len(used)
    if columns > sparse.MAX_COLUMNS:
        raise CapacityError(
            f"One board's rows would use {columns:,} columns, and {sparse.MAX_COLUMNS:,} is the "
            "most. Add boards, or load the matrix in blocks of columns."
        )
    entries = np.concatenate(values)
    width = 1 if ((entries >= -128) & (entries < 128)).all() else 2
    header = rows, len(entries), columns, width
    data = struct.pack(sparse.HEADER, *header)
    data += np.cumsum(np.concatenate(lengths)).astype("<u4").tobytes()
    data += np.concatenate(indexes).astype("<u2").tobytes()
    data += (entries + (1 << 8 * width - 1)).astype(f"<u{width}").tobytes()
    return Shard.of_bytes(data, sparse.offsets(*header)[3])


def _split(entries: csr_array) -> Any:
    """Split a sparse matrix into signed high bytes stacked on low bytes. Zeros stay zeros."""
    low = entries.copy()
    low.data = (low.data + 128) % 256 - 128
    high = entries - low
    high.data //= 256
    low.eliminate_zeros()
    return vstack([high, low], format="csr")


def _fits(rows: csr_array, limit: int) -> bool:
    return bool(((rows.data >= -limit - 1) & (rows.data <= limit)).all())
