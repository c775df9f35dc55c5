"""Coefficients that a board chooses itself, for a coded shuffle."""

from .kinds import define

# Has the board choose the weights of `count` entries of the shuffle table in the shard `table`,
# from entry `first`. The REPLY's tail has them, i8 each. Asking again gives the same weights.
CHOOSE = define(45, ticket="u32", table="u32", first="u32", count="u8")

MAX_WEIGHTS = 192  # In one request, so that its REPLY fits the smallest frame.
