"""Partial sums: a row's columns are cut into slices, and a board can report a sum for each."""

from .kinds import define

# Carries i32 sums over the slices that have a bit in `finished`. `is_last` marks the last frame.
PARTIAL = define(36, job="u32", first="u32", shuffle_id="u16", finished="u16", is_last="u8")

# The order of a RUN.
BY_ROWS = 0
BY_COLUMNS = 1
AT_RANDOM = 2


def slice_count(columns: int) -> int:
    """Return how many slices a row with this many columns is cut into."""
    return columns if columns <= 12 else 8


def slice_start(columns: int, slices: int, number: int) -> int:
    """Return the first column of slice `number`, of `slices` in all."""
    return columns * number // slices
