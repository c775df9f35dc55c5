"""The kernel of `portable_network`, with its innermost loop in viper."""

import micropython

from . import portable_network

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

slowdown = 64


@micropython.viper
def _dot(space: ptr8, values_at: int, weights_at: int, count: int) -> int:
    total = 0
    values, weights = ptr8(int(space) + values_at), ptr8(int(space) + weights_at)
    while count > 0:
        total += (
            ((values[0] ^ 128) - 128) * ((weights[0] ^ 128) - 128)
            + ((values[1] ^ 128) - 128) * ((weights[1] ^ 128) - 128)
            + ((values[2] ^ 128) - 128) * ((weights[2] ^ 128) - 128)
            + ((values[3] ^ 128) - 128) * ((weights[3] ^ 128) - 128)
        )
        values, weights = ptr8(int(values) + 4), ptr8(int(weights) + 16)
        count -= 4
    return total


def run(arena: memoryview, operation: "array[int]", at: int, first: int, count: int) -> None:
    """Compute some pixels of an operation's output, as `portable_network.run` does."""
    portable_network.run(arena, operation, at, first, count, _dot)
