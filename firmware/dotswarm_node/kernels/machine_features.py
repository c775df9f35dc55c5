"""The kernels of a window's features in machine code, under the crash mark of `machine_code`."""

import machine
import micropython

from .machine_code import NAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


@micropython.viper
def _run() -> object:
    return None  # The compiler puts the chip's .bin file in place of this function.


def _kernel(number: int) -> "Callable[..., None]":
    """Return the kernel that has this number in features.c."""
    mark = machine.RTC().memory

    def call(*arguments: object) -> None:
        try:
            mark(NAME)
            _run(number, *arguments)  # type: ignore[call-arg]
        finally:
            mark("")

    return call


find_extremes, to_fixed, taper, transform, add_powers, to_decibels, standardize = map(
    _kernel, range(7)
)
