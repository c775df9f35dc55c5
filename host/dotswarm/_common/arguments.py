"""Checks on the numbers that users pass as arguments."""

import math
from numbers import Integral, Real

from .errors import InputError


def check_whole(name: str, value: object, least: int = 1) -> None:
    """Raise InputError unless the argument called `name` is an integer of at least `least`."""
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number from {least}; got {value!r}.")


def check_number(name: str, value: object, zero: bool = True) -> None:
    """Raise InputError unless the argument called `name` is a finite, non-negative number.

    Zero is refused too if `zero` is false.
    """
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf and (zero or value != 0)):
        raise InputError(f"{name} must be a number {'from' if zero else 'over'} 0; got {value!r}.")
