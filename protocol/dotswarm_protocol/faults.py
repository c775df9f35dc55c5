"""The messages that make a board straggle, for experiments, and its random numbers."""

from .kinds import define

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# Has a board straggle in each job with a `chance`. It then works at `speed`, and leaves a row
# unfinished with the chance `unfinished`. All three are shares of ONE. `request` orders the
# requests.
STRAGGLE = define(
    39, ticket="u32", request="u32", seed="u32", chance="u16", speed="u16", unfinished="u16"
)
# Follows the STRAGGLE of the same `request`. A straggler then starts each job late. The tail has
# the microseconds that are exceeded with each of `delay_chances`, u32 each.
DELAY = define(47, ticket="u32", request="u32")

ONE = 1 << 15
LONGEST_WAIT_US = 100_000_000  # Well inside the clock's wrap.
DELAY_POINTS = 46  # Three for each halving of the chance, so that a heavy tail keeps its shape.


def draw(seed: int, index: int) -> int:
    """Hash `seed` and `index` to a number below ONE, in arithmetic that allocates nothing."""
    low, high = (seed ^ index) & ONE - 1, (seed >> 15) + (index >> 15) & ONE - 1
    for factor in (25173, 13849, 31421, 19541):
        mixed = (low + 7919 & ONE - 1) * factor
        low, high = high ^ (mixed ^ mixed >> 11) & ONE - 1, low
    return low


def delay_chances() -> "list[float]":
    """Return the chances for which a table of delays has its points, from 1 down to 1 / ONE."""
    return [(6 - point % 3) / (6 << point // 3) for point in range(DELAY_POINTS)]


def delay_for(table: "Sequence[int]", drawn: int) -> int:
    """Return the delay for a number from `draw`, by interpolation between a table's points."""
    point, chance = 0, drawn + 1  # As a share of ONE.
    while chance <= ONE // 2:
        point, chance = point + 3, 2 * chance
    steps = 6 * (ONE - chance)
    point += steps // ONE
    if not steps:
        return table[point]
    rise, share = table[point + 1] - table[point], steps % ONE
    # In two parts, as the product would not fit a small integer.
    return table[point] + (rise >> 15) * share + ((rise & ONE - 1) * share >> 15)
