"""The gradient's kernel in viper. A sample's sum is kept in two halves, to stay within 32 bits."""

import micropython


@micropython.viper
def accumulate(
    arena: ptr8,
    vectors: ptr32,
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
) -> object:
    """Add samples' gradients to a sum, as `portable_gradients.accumulate` does."""
    low_mask = 0xFF * (width - 1)  # An 8-bit entry has no low byte.
    half = 1 << drop >> 1
    limit = 16 << shift
    for _ in range(rows):
        high = 0
        low = 0
        i = at
        for column in range(features):
            entry = (arena[i + width - 1] << 8 | arena[i] & low_mask) - 0x8000
            entry *= ((vectors[column] & 0xFFFF) ^ 0x8000) - 0x8000  # A load is unsigned.
            high += entry >> 15
            low += entry & 0x7FFF
            i += width
        target = (arena[i] | arena[i + 1] << 8) - 0x8000
        if positive >= 0:
            target = 32767 if target == positive else 0
        high += low >> 15
        position = 0
        if high >= limit:
            position = 0xFFFFF
        elif high + limit >= 0:
            position = high + limit << 15 - shift | (low & 0x7FFF) >> shift
        i = curve_at + 2 * (position >> 12)
        low = arena[i] | arena[i + 1] << 8
        high = arena[i + 2] | arena[i + 3] << 8
        residual = low - 0x8000 + ((high - low) * (position & 0xFFF) + 0x800 >> 12) - target
        if residual > 32767:
            residual = 32767
        if residual < -32767:
            residual = -32767
        i = at + width * first
        for column in range(features + first, features + first + count):
            entry = (arena[i + width - 1] << 8 | arena[i] & low_mask) - 0x8000
            vectors[column] = vectors[column] + weight * (entry * residual + half >> drop)
            i += width
        at += width * features + 2
    return None
