"""The kernel of `portable_network` in machine code, under `machine_code`'s crash mark."""

import micropython

from .machine_code import NAME, mark

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

slowdown = 1  # The costs in a program are those of this version.


@micropython.viper
def _run() -> object:
    return None  # The compiler puts the chip's .bin file in place of this function.


def run(arena: memoryview, operation: "array[int]", at: int, first: int, count: int) -> None:
    """Compute some pixels of an operation's output, as `portable_network.run` does."""
    try:
        mark(NAME)
        _run(arena, operation, at, first, count)  # type: ignore[call-arg]
    finally:
        mark("")
