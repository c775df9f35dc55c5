"""The gradient's kernel in plain Python: the definition that faster ones must match."""

import struct
from array import array

from dotswarm_protocol.gradients import ONE, PREDICTION_BITS

_HALF = 1 << PREDICTION_BITS - 1


def accumulate(
    arena: memoryview,
    vectors: "array[int]",
    at: int,
    rows: int,
    features: int,
    width: int,
    curve_at: int,
    first: int,
    count: int,
    weight: int,
    shift: int,
    drop: int,
    positive: int,
) -> None:
    """Add `weight` times each sample's residual times its entries, to the sums after the model.

    An 8-bit entry counts as the top of a 16-bit one. Each term is rounded before it is weighted, so
    that a block gives the same gradient on every board.
    """

    def entry(column: int) -> int:
        i = at + width * column
        return (arena[i] << 8 if width == 1 else arena[i] | arena[i + 1] << 8) - 0x8000

    for _ in range(rows):
        total = sum(entry(column) * vectors[column] for column in range(features))
        position = min(max(total >> shift, -_HALF), _HALF - 1) + _HALF
        left, right = struct.unpack_from("<HH", arena, curve_at + 2 * (position >> 12))
        target = struct.unpack_from("<H", arena, at + width * features)[0] - 0x8000
        if positive >= 0:
            target = ONE if target == positive else 0
        residual = left - 0x8000 + ((right - left) * (position & 0xFFF) + 0x800 >> 12) - target
        residual = min(max(residual, -ONE), ONE)
        for column in range(first, first + count):
            term = weight * (entry(column) * residual + (1 << drop >> 1) >> drop)
            total = vectors[features + column] + term
            vectors[features + column] = (total + 0x80000000 & 0xFFFFFFFF) - 0x80000000
        at += width * features + 2
