"""Partial sums. A row's columns are cut into slices, which a board may do in another order."""

from .messages import FIELDS

PARTIAL = 36

# job, first row, recipe, a bit for each slice that the i32 sums are over, whether the RUN ends here
FIELDS[PARTIAL] = "<IIHHB"

# The order of a RUN.
BY_ROWS = 0
BY_COLUMNS = 1
AT_RANDOM = 2


def slice_count(columns: int) -> int:
    return columns if columns <= 12 else 8


def slice_start(columns: int, slices: int, number: int) -> int:
    return columns * number // slices
