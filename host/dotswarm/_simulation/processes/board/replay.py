"""A simulated board's sensor, which plays replay.bin back. It is written as a user's would be.

The file holds the count of channels in a byte, then each sample as float32.
"""

import struct

_file = open("replay.bin", "rb")  # noqa: SIM115
FORMAT = f"<{_file.read(1)[0]}f"
_sample = bytearray(struct.calcsize(FORMAT))


def begin(index: int) -> None:
    """Go to the sample with this index."""
    _file.seek(1 + index * len(_sample))


def readinto(block: memoryview) -> int:
    """Fill a block with the next samples, and return their bytes. Raise EOFError at the end."""
    size = _file.readinto(block)
    if not size:
        raise EOFError
    return size


def read() -> "tuple[float, ...]":
    """Return the next sample, or raise EOFError. Firmware 0.1.0 knows no blocks."""
    if _file.readinto(_sample) != len(_sample):
        raise EOFError
    return struct.unpack(FORMAT, _sample)
