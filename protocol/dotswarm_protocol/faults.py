"""The message that makes a board straggle, for experiments, and its random numbers."""

from .kinds import define

# Has a board straggle in each job with a `chance`. It then works at `speed`, and leaves a row
# unfinished with the chance `unfinished`. All three are shares of ONE. `request` orders the
# requests.
STRAGGLE = define(
    39, ticket="u32", request="u32", seed="u32", chance="u16", speed="u16", unfinished="u16"
)

ONE = 1 << 15


def draw(seed: int, index: int) -> int:
    """Hash `seed` and `index` to a number below ONE, in arithmetic that allocates nothing."""
    low, high = (seed ^ index) & ONE - 1, (seed >> 15) + (index >> 15) & ONE - 1
    for factor in (25173, 13849, 31421, 19541):
        mixed = (low + 7919 & ONE - 1) * factor
        low, high = high ^ (mixed ^ mixed >> 11) & ONE - 1, low
    return low
