"""The serial line's `read` in machine code. Importing this module fails if that does not work."""

import io

import machine
import micropython

from .machine_code import NAME


@micropython.viper
def read() -> object:
    """Copy the bytes that have come to a chunk, as `portable_line.read` does."""
    return None  # The compiler puts the chip's .bin file in place of this function.


def _test() -> None:
    class Countdown(io.IOBase):
        """A stream that holds the bytes 3, 2 and 1."""

        left = 3

        def ioctl(self, request: int, wanted: int) -> int:
            """Answer a poll."""
            return wanted if self.left else 0

        def readinto(self, buffer: bytearray) -> int:
            """Give one byte."""
            buffer[0] = self.left
            self.left -= 1
            return 1

    # Only this call runs under the crash mark. An idle board calls `read` all the time, so with a
    # mark on every call, an ordinary reset would often be taken for a crash.
    chunk, mark = bytearray(4), machine.RTC().memory
    try:
        mark(NAME)
        count = read(Countdown(), chunk, len(chunk))  # type: ignore[call-arg]
    finally:
        mark("")
    if count != 3 or list(chunk) != [3, 2, 1, 0]:
        raise ImportError("self-test")  # The text must be short, as `machine_code` explains.


_test()
del _test
