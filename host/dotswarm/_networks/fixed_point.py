"""The fixed-point steps of int8 inference, with the roundings of LiteRT's reference kernels.

Values are held in int64, and all but the products fit 32 bits.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dotswarm._numeric.arrays import Array, Ints

from .graph import Int8, Int32, Rescale, Tensor

_ONE = 2**31 - 1  # The nearest to 1 of the numbers with 31 bits after the point.
_SMALLEST_SHIFT = -31
_SOFTMAX_SUM_BITS = 12  # The whole bits in the sum of a row's exponentials.
_EXPONENT_BITS = 26  # The bits after the point in the argument of a softmax's exponential.


def multiply_high(a: Ints, b: Array | int) -> Ints:
    """Return `a * b / 2**31`, with halves rounded up."""
    return (a * b + 2**30) >> 31


def shift_right(x: Ints, bits: Array | int) -> Ints:
    """Return `x / 2**bits`, with halves rounded away from zero."""
    half = np.int64(1) << bits >> 1
    shifted: Ints = (x + half - ((x < 0) & (half > 0))) >> bits
    return shifted


def rescale_twice(x: Ints, rescale: Rescale) -> Ints:
    """Rescale along the last axis, rounding after the multiplication and again after the shift."""
    multiplier = rescale.multiplier.astype(np.int64) << np.maximum(rescale.shift, 0)
    return shift_right(multiply_high(x, multiplier), np.maximum(-rescale.shift, 0))


def rescale_once(x: Ints, rescale: Rescale, fraction: NDArray[np.uint32]) -> Ints:
    """Rescale along the last axis by a 63-bit multiplier, with halves rounded away from zero."""
    product = np.abs(x) * rescale.multiplier + (np.abs(x) * fraction >> 32)
    rescaled: Ints = np.sign(x) * shift_right(product, 31 - rescale.shift)
    return rescaled


def round_away(x: ArrayLike) -> Array:
    """Round floats to whole ones, with halves away from zero, as C's `round` does."""
    part, whole = np.modf(x)
    rounded: Array = whole + np.trunc(2 * part)
    return rounded


def quantize(values: ArrayLike, tensor: Tensor) -> Int8:
    """Return the tensor's nearest int8 values. The division is in float32, as LiteRT's is."""
    with np.errstate(over="ignore"):
        steps = round_away(np.asarray(values, np.float32) / np.float32(tensor.scale))
    quantized: Int8 = np.clip(steps + tensor.zero_point, -128, 127).astype(np.int8)
    return quantized


def dequantize(values: Array, tensor: Tensor) -> NDArray[np.float32]:
    """Return the real numbers that a tensor's int8 values stand for."""
    with np.errstate(over="ignore"):
        return (values.astype(np.float32) - tensor.zero_point) * np.float32(tensor.scale)


def as_rescale(factors: ArrayLike) -> Rescale:
    """Return the nearest rescale to each positive factor. One below 2⁻³² becomes 0."""
    mantissa, shift = np.frexp(np.atleast_1d(factors))
    multiplier = round_away(mantissa * 2**31).astype(np.int64)
    carry = multiplier >> 31
    kept = shift + carry >= _SMALLEST_SHIFT
    return Rescale(
        np.where(kept, multiplier >> carry, 0).astype(np.int32),
        np.where(kept, shift + carry, 0).astype(np.int32),
    )


def as_long_rescale(factors: Sequence[Fraction]) -> tuple[Rescale, NDArray[np.uint32]]:
    """Return a rescale, and the next 32 bits of its multipliers, for `rescale_once`.

    They are rounded up, so that a product that is exactly a half is not taken for less.
    """
    shifts = np.array([math.frexp(factor)[1] for factor in factors], np.int32)
    bits = np.array(
        [
            math.ceil(factor * Fraction(2) ** (63 - shift)) if shift >= _SMALLEST_SHIFT else 0
            for factor, shift in zip(factors, shifts.tolist(), strict=True)
        ],
        np.int64,
    )
    return Rescale((bits >> 32).astype(np.int32), shifts * (bits > 0)), bits.astype(np.uint32)


def divide_rescale(rescale: Rescale, count: int) -> Rescale:
    """Return a rescale that also divides by `count`, as a mean's does."""
    bits = np.minimum(count.bit_length() - 1, rescale.shift - _SMALLEST_SHIFT)
    multiplier = (rescale.multiplier.astype(np.int64) << bits) // count
    return Rescale(multiplier.astype(np.int32), rescale.shift - bits)


def exponentials(step: float) -> Int32:
    """Return `exp(-d * step)` for each `d` below 256, with 31 bits after the point.

    The step must exceed 2⁻²⁶. Arguments that might not fit five whole bits give 0.
    """
    rescale = as_rescale(min(step * 2**_EXPONENT_BITS, _ONE))
    reach = min(31 << _EXPONENT_BITS >> int(rescale.shift[0]), 255)
    table = np.zeros(256, np.int32)
    table[: reach + 1] = _exponential(rescale_twice(-np.arange(reach + 1), rescale))
    return table


def _exponential(x: Ints) -> Ints:
    """Return the exponential of numbers that are at most 0, and have 26 bits after the point.

    Each is a remainder in [-1/4, 0), less whole quarters. Taylor's series about -1/8 gives the
    remainder's exponential, and each bit of the quarters gives a constant factor.
    """
    quarter = 1 << _EXPONENT_BITS - 2
    remainder = x % quarter - quarter
    d = (remainder << 31 - _EXPONENT_BITS) + 2**31 // 8
    square = multiply_high(d, d)
    higher = shift_right(multiply_high(square, square), 2) + multiply_high(square, d)
    series = d + shift_right(multiply_high(higher, _fixed(1 / 3)) + square, 1)
    centre = _fixed(math.exp(-1 / 8))
    result = centre + multiply_high(series, centre)
    quarters = (remainder - x) // quarter
    for bit in range(7):
        factor = _fixed(math.exp(-(2**bit) / 4))
        result = np.where(quarters >> bit & 1, multiply_high(result, factor), result)
    return np.where(x == 0, _ONE, result)


def softmax(x: Array, exponentials: Array) -> Ints:
    """Return the softmax along the last axis, in steps of 1/256, given `Softmax.exponentials`."""
    powers = exponentials[x.max(-1, keepdims=True).astype(np.int64) - x].astype(np.int64)
    total = shift_right(powers, _SOFTMAX_SUM_BITS).sum(-1, keepdims=True)
    leading_zeros = 32 - np.frexp(total)[1]
    shares = multiply_high(powers, reciprocal(total << leading_zeros >> 1))
    return shift_right(shares, _SOFTMAX_SUM_BITS - leading_zeros + 31 - 8)


def reciprocal(half: Ints) -> Ints:
    """Return `1 / (2 * half)`, for `half` in [1/2, 1). Both have 31 bits after the point."""
    # Three of Newton's steps from the best straight line, with 29 bits after the point.
    estimate = _fixed(48 / 17, 29) + multiply_high(half, _fixed(-32 / 17, 29))
    for _ in range(3):
        estimate += multiply_high(estimate, 2**29 - multiply_high(half, estimate)) << 2
    return np.minimum(2 * estimate, _ONE)


def _fixed(value: float, bits: int = 31) -> int:
    return round(value * (1 << bits))
