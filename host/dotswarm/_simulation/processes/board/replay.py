"""A simulated board's sensor, which plays replay.bin back. It is written as a user's would be.

The file holds the count of channels in a byte, then each sample as float32.
"""

import struct

_file = open("replay.bin", "rb")  # noqa: SIM115
_format = "<" + "f" * _file.read(1)[0]
_sample = bytearray(struct.calcsize(_format))


def begin(index: int) -> None:
    """Go to the sample with this index."""
    _file.seek(1 + index * len(_sample))


def read() -> "tuple[float, ...]":
    """Return the next sample, or raise EOFError."""
    if _file.readinto(_sample) != len(_sample):
        raise EOFError
    return struct.unpack(_format, _sample)
