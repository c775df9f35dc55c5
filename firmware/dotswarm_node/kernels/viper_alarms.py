"""The alarms role's kernel in viper."""

import micropython


@micropython.viper
def surprise(
    arena: ptr8,
    vectors: ptr32,
    found: ptr32,
    history_at: int,
    first: int,
    count: int,
    length: int,
    slot: int,
) -> object:
    """Add inputs to their histories and find the top key, as `portable_alarms.surprise` does."""
    best = 0
    count += first
    while first < count:
        history = ptr16(int(arena) + history_at + 2 * length * first)
        history[slot] = vectors[first]
        total = 0
        for i in range(length):
            total += (history[i] ^ 0x8000) - 0x8000  # A load does not extend the sign.
        if total < 0:
            total = 0 - total
        key = total << 11 | first  # FEATURE_BITS.
        if key > best:
            best = key
        first += 1
    found[0] = best
    return None
