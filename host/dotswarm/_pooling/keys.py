"""Converts values to unsigned integer keys that sort the same way, and back."""

from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._numeric.arrays import Array, as_numbers

_INTEGERS = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32)
_SIGN = np.uint32(1 << 31)


def as_poolable(value: Any) -> Array:
    """Check the values to pool, and return them as float32 or as integers of at most 32 bits.

    Wider integers become the narrowest type that holds them.
    """
    values = as_numbers(value, "array of values")
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            narrowed: Array = values.astype(np.float32) + np.float32(0)  # Which makes -0 into 0.
        if np.isnan(values).any() or (np.isinf(narrowed) != np.isinf(values)).any():
            raise InputError(
                "The values hold NaN, or a number beyond float32. Give -inf for a missing one."
            )
        return narrowed
    if values.dtype.itemsize <= 4 or not values.size:
        kind = "i" if values.dtype.kind == "i" else "u"
        return values.astype(f"{kind}{min(4, values.dtype.itemsize)}")
    low, high = int(values.min()), int(values.max())
    for dtype in _INTEGERS:
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return values.astype(dtype)
    raise InputError(
        f"The values run from {low} to {high}, which is past 32 bits. Scale them, or use floats."
    )


def to_keys(values: Array) -> Array:
    """Return unsigned integers of the values' own width, which sort as the values do."""
    bits = values.view(f"u{values.itemsize}")
    if values.dtype.kind == "f":  # Negative floats sort backwards.
        return np.where(bits & _SIGN, ~bits, bits | _SIGN)
    keys: Array = bits ^ _sign_bit(values.dtype)
    return keys


def from_keys(keys: Array, dtype: np.dtype[Any]) -> Array:
    """Convert unsigned sort keys back to values of `dtype`: the inverse of `to_keys`."""
    bits = keys.astype(f"u{dtype.itemsize}")
    if dtype.kind == "f":
        return np.where(bits & _SIGN, bits ^ _SIGN, ~bits).view(dtype)
    values: Array = (bits ^ _sign_bit(dtype)).view(dtype)
    return values


def _sign_bit(dtype: np.dtype[Any]) -> int:
    return int(dtype.kind == "i") << 8 * dtype.itemsize - 1
