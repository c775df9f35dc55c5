"""The kernels of features and of floats in machine code, under `machine_code`'s crash mark."""

import micropython

from .machine_code import NAME, mark

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


@micropython.viper
def _run() -> object:
    return None  # The compiler puts the chip's .bin file in place of this function.


def _kernel(number: int) -> "Callable[..., object]":
    """Return the kernel that has this number in features.c."""

    # Passing on `*arguments` would allocate twice. A kernel ignores those that it does not take.
    def call(
        a: object, b: object, c: object, d: int = 0, e: int = 0, f: int = 0, g: int = 0, h: int = 0
    ) -> object:
        try:
            mark(NAME)
            return _run(number, a, b, c, d, e, f, g, h)  # type: ignore[call-arg]
        finally:
            mark("")

    return call


find_extremes, to_fixed, taper, transform, add_powers, to_decibels, standardize = map(
    _kernel, range(7)
)
quantize, pack, spread = map(_kernel, range(7, 10))
