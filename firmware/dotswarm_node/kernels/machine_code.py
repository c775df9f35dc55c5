"""The product in machine code, on the chips that have it. The other kernels are viper's.

A fault in machine code restarts the chip. So each call leaves a mark in the RTC's memory while it
runs. That survives a restart, and a board that finds it uses viper until its power is cycled.
"""

from array import array

import machine
import micropython

from .viper import add_up as add_up
from .viper import pack as pack
from .viper import seal as seal
from .viper import widen as widen

NAME = "machine"


@micropython.viper
def _multiply() -> object:
    return None  # The compiler puts the chip's .bin file in place of this function.


_mark = machine.RTC().memory
if _mark() == NAME.encode():
    raise ImportError("it crashed")  # A longer text would be a constant, and displace the runtime.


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
        _mark(NAME)
        _multiply(
            entries, vectors, out, sums, entries_at, vector_at, out_at, rows, columns, width, batch
        )  # type: ignore[call-arg]
    finally:
        _mark("")
