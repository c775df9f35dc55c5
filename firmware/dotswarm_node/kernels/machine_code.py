"""The kernels of `portable` in machine code, on the chips that have it.

A fault in machine code restarts the chip. So a crash mark is set in the RTC's memory during the
self-test and each product. That memory survives a restart, and a board that boots and finds the
mark uses viper until its power is cycled.
"""

from array import array
from binascii import crc32

import machine
import micropython

NAME = "machine"


# The compiler puts one of the chip's .bin files in place of each of these stubs.
@micropython.viper
def _multiply() -> object:
    return None


@micropython.viper
def widen() -> object:
    """Copy int8 or int16 values into the vectors, as `portable.widen` does."""


@micropython.viper
def add_up() -> object:
    """Write the sum of each vector, as `portable.add_up` does."""


@micropython.viper
def pack() -> object:
    """Narrow int32 values in place, as `portable.pack` does."""


@micropython.viper
def _checksum() -> object:
    return None


@micropython.viper
def discard() -> object:
    """Free a finished hash and its digest at once. Nothing may use either afterwards."""


mark = machine.RTC().memory
if mark() == NAME.encode():
    # Machine code expects the runtime's table as this module's first constant. A text of over 10
    # characters would become a constant too, and take that place.
    raise ImportError("it crashed")

_CRC_TABLE = array("I", [crc32(bytes([byte])) for byte in range(256)])  # As in `viper`.


def seal(frame: memoryview, end: int) -> int:
    """Append a frame's checksum, as `frames.seal` does, but without allocating."""
    _checksum(frame, _CRC_TABLE, end, 1)  # type: ignore[call-arg]
    return end + 4


def is_intact(frame: memoryview) -> object:
    """Say whether a frame's checksum is right, as `frames.is_intact` does."""
    end = len(frame) - 4
    return end > 0 and _checksum(frame, _CRC_TABLE, end, 0)  # type: ignore[call-arg]


def multiply(
    entries: memoryview,
    vectors: "array[int]",
    out: memoryview,
    sums: "array[int]",
    entries_at: int,
    vector_at: int,
    out_at: int,
    rows: int,
    columns: int,
    width: int,
    batch: int,
) -> None:
    """Multiply rows by vectors, as `portable.multiply` does, under the crash mark."""
    try:
        mark(NAME)
        _multiply(
            entries, vectors, out, sums, entries_at, vector_at, out_at, rows, columns, width, batch
        )  # type: ignore[call-arg]
    finally:
        mark("")
