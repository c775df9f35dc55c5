"""The combiner's kernel in viper."""

import micropython


@micropython.viper
def add(total: ptr8, frame: ptr8, count: int) -> object:
    """Add a frame's bytes to a sum, as `portable_combining.add` does."""
    for i in range(count):
        total[i] = total[i] ^ frame[i]
    return None
