"""The alarms role's kernel in plain Python: the definition that faster ones must match."""

import struct
from array import array

from dotswarm_protocol.watches import FEATURE_BITS


def surprise(
    arena: memoryview,
    vectors: "array[int]",
    found: "array[int]",
    history_at: int,
    first: int,
    count: int,
    length: int,
    slot: int,
) -> None:
    """Add `count` inputs from `first` on to their histories, and put the highest key in `found`.

    Each feature has `length` int16 inputs at `history_at`, of which number `slot` is replaced.
    """
    best = 0
    for feature in range(first, first + count):
        at = history_at + 2 * length * feature
        struct.pack_into("<h", arena, at + 2 * slot, vectors[feature])
        total = sum(struct.unpack_from(f"<{length}h", arena, at))
        best = max(best, abs(total) << FEATURE_BITS | feature)
    found[0] = best
