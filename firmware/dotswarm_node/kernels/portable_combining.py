"""The combiner's kernel in plain Python: the definition that faster ones must match."""


def add(total: memoryview, frame: memoryview, count: int) -> None:
    """Add the first `count` bytes of a frame to `total`, over GF(2). Both may be one buffer."""
    for i in range(count):
        total[i] ^= frame[i]
