"""Asking a board to straggle, for experiments."""

from .messages import FIELDS

STRAGGLE = 39

# ticket, the request's number, seed, then as shares of ONE: the chance that the board straggles in
# a job, its speed if it does, and the chance that it then leaves a row unfinished
FIELDS[STRAGGLE] = "<IIIHHH"

ONE = 1 << 15


def draw(seed: int, index: int) -> int:
    """Return a number below ONE that looks random. Every product fits a board's small integer."""
    low, high = (seed ^ index) & ONE - 1, (seed >> 15) + (index >> 15) & ONE - 1
    for factor in (25173, 13849, 31421, 19541):
        mixed = (low + 7919 & ONE - 1) * factor
        low, high = high ^ (mixed ^ mixed >> 11) & ONE - 1, low
    return low
