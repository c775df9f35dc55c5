"""Translates between a board's share of a band and the rows of its shard, in both directions."""

from functools import cache
from typing import NamedTuple

import numpy as np

from dotswarm._core.tasks import Message
from dotswarm._numeric.arrays import Ints
from dotswarm_protocol import messages, slices

from .layout import Share

_LEAST_BITS, _MOST_BITS = 8, 32  # Values are as wide as a frame's largest needs.


class Sums(NamedTuple):
    """The contents of one RESULT or PARTIAL frame."""

    rows: Ints  # Their numbers among the plan's coded rows.
    values: Ints  # Rows × vectors.
    slices: int  # A bit for each slice of a row that the sums cover.
    is_last: bool  # This frame ends the board's answer to a request.


def spans(wanted: Ints, share: Share) -> list[int]:
    """Return a few ranges of shard rows that cover the `wanted` rows of a share.

    The result is a flat list: first, end, first, end, and so on.
    """
    gaps = np.diff(wanted)
    cuts = np.flatnonzero(gaps > 1)
    # Only the widest gaps are skipped. One span is kept back, to cut narrow rows from wide.
    cuts = np.sort(cuts[np.argsort(-gaps[cuts], kind="stable")[: messages.MAX_SPANS - 2]]).tolist()
    firsts, ends = wanted[[0, *(cut + 1 for cut in cuts)]], wanted[[*cuts, -1]] + 1
    words = []
    for first, end in zip(firsts.tolist(), ends.tolist(), strict=True):
        if first < share.narrow:
            words += [share.narrow_at + first, share.narrow_at + min(end, share.narrow)]
        if end > share.narrow:
            shift = share.wide_at - share.narrow
            words += [shift + max(first, share.narrow), shift + end]
    return words


def read(message: Message, share: Share, batch: int, whole: int, asked_to: int) -> Sums | None:
    """Return the sums in a frame of results, or None if it is malformed.

    `whole` has a bit for each slice of a row, and `asked_to` is where the last request ended.
    """
    is_partial = message.kind == slices.PARTIAL
    bits = _MOST_BITS if is_partial else message.fields.bits
    if not _LEAST_BITS <= bits <= _MOST_BITS:
        return None
    count, rest = divmod(8 * len(message.tail), bits * batch)
    if (row := message.fields.first) < share.wide_at:
        may_go_on = batch == 1 and share.wide_at == share.narrow_at + share.narrow
        first, low, high = row - share.narrow_at, 0, len(share.rows) if may_go_on else share.narrow
    else:
        first, low, high = row - share.wide_at + share.narrow, share.narrow, len(share.rows)
    done, is_last = whole, first + count == asked_to
    if is_partial:
        done, is_last = message.fields.finished, message.fields.is_last
    if rest >= 8 or not low <= first < first + count <= high or done > whole:
        return None
    values = unpack(message.tail, bits).reshape(batch, count).T
    return Sums(share.rows[first : first + count], values, done, bool(is_last))


def unpack(data: memoryview, bits: int) -> Ints:
    """Read packed little-endian signed integers of `bits` bits each, ignoring any padding."""
    if bits == _MOST_BITS:
        return np.frombuffer(data, "<i4", len(data) // 4).astype(np.int64)
    count = 8 * len(data) // bits
    digits = np.unpackbits(np.frombuffer(data, np.uint8), count=count * bits, bitorder="little")
    return digits.reshape(count, bits) @ _weights(bits)


@cache
def _weights(bits: int) -> Ints:
    weights = 1 << np.arange(bits, dtype=np.int64)
    weights[-1] *= -1
    return weights
