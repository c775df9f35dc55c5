"""The kernels of a window's features, in plain Python. They read float32 by its bits.

`hann` is the first half of a Hann window of 256 points, with its middle, in units of 2^-28. It
also gives the transform its sines and cosines. Complex points are pairs of int32, real part first.
"""

import struct
from array import array

from dotswarm_protocol.encoders import MAX_INPUT
from dotswarm_protocol.floats import bit_length
from dotswarm_protocol.sensing import DECIBELS_A_DOUBLING


def find_extremes(arena: memoryview, out: memoryview, at: int, count: int) -> None:
    """Write the least and the greatest of some floats to `out`. A NaN counts as beyond infinity."""
    words = sorted(
        struct.unpack_from(f"<{count}i", arena, at),
        key=lambda word: word ^ 0x7FFFFFFF if word < 0 else word,
    )
    out[0], out[1] = words[0], words[-1]


def to_fixed(
    arena: memoryview,
    values: memoryview,
    sums: memoryview,
    at: int,
    count: int,
    exponent: int,
    origin: int,
) -> None:
    """Round up to 1,024 finite floats down to multiples of 2^exponent, less `origin`, modulo 2^29.

    A value has three parts, of 10, 10 and 9 bits. `sums` gets the sum of the upper two together,
    that of the lowest, and those of the products high × high, high × middle and middle × middle.
    """
    sums[0] = sums[1] = sums[2] = sums[3] = sums[4] = 0
    for i in range(count):
        mantissa, power = _split(arena, at + 4 * i)
        # Rounding towards zero would shrink a faint signal around zero.
        whole = mantissa << max(0, power - exponent) >> max(0, exponent - power)
        value = values[i] = whole - origin & 0x1FFFFFFF
        high, middle = value >> 19, value >> 9 & 0x3FF
        sums[0] += value >> 9
        sums[1] += value & 0x1FF
        sums[2] += high * high
        sums[3] += high * middle
        sums[4] += middle * middle


def taper(
    values: memoryview,
    points: memoryview,
    hann: "array[int]",
    first: int,
    size: int,
    mean: int,
    part: int,
) -> None:
    """Multiply a segment, less `mean`, by a Hann window, into one part of `size` points.

    Part 0 is the real one, and writing it clears the imaginary one.
    """
    for i in range(size):
        weight = hann[min(i, size - i) * 256 // size]
        points[2 * i + 1] = 0
        points[2 * i + part] = _products(values[first + i] - mean, weight, 0, 0)


def transform(points: memoryview, hann: "array[int]", size: int) -> None:
    """Replace 2 to 256 points by their discrete Fourier transform, divided by 2^shift.

    The parts must lie within ±2^29, and `size` be a power of two. The last `shift` stages halve
    their results, and are as few as keep every sum in range. `shift` is written after the points.
    """
    given = list(points[: 2 * size])
    bits = bit_length(size - 1)
    shift = points[2 * size] = max(0, bit_length(max(max(given), ~min(given))) + bits - 29)
    for i in range(size):
        other = sum((i >> bit & 1) << bits - 1 - bit for bit in range(bits))
        points[2 * other], points[2 * other + 1] = given[2 * i], given[2 * i + 1]
    for stage in range(bits):
        half, halve = 1 << stage, int(stage >= bits - shift)
        for k in range(half):
            angle = 128 * k // half
            cosine, sine = (1 << 28) - 2 * hann[angle], (1 << 28) - 2 * hann[abs(angle - 64)]
            for low in range(2 * k, 2 * size, 4 * half):
                high = low + 2 * half
                x, y = points[high], points[high + 1]
                x, y = _products(x, cosine, y, sine), _products(y, cosine, x, sine, -1)
                a, b = points[low], points[low + 1]
                points[low], points[low + 1] = a + x >> halve, b + y >> halve
                points[high], points[high + 1] = a - x >> halve, b - y >> halve


def add_powers(points: memoryview, sums: memoryview, size: int, bands: int, keep: int) -> None:
    """Add up the squares of a transform of tapered points, in equal bands of frequency.

    A band includes its negative frequencies, and frequency 0 is left out. A band's sum is a
    mantissa and a binary exponent. With `keep`, this adds to the sums so far, for up to 128 calls.
    """
    powers = [0] * bands
    for k in range(1, size):
        band = (min(k, size - k) - 1) * 2 * bands // size
        powers[band] += points[2 * k] ** 2 + points[2 * k + 1] ** 2
    scale = 2 * points[2 * size]
    for band, power in enumerate(powers):
        total, before = sums[2 * band] * keep, sums[2 * band + 1] * keep
        exponent = max(before, scale + max(0, bit_length(power) - 23))
        sums[2 * band] = (total >> exponent - before) + (power >> exponent - scale)
        sums[2 * band + 1] = exponent


def to_decibels(
    sums: memoryview, arena: memoryview, at: int, bands: int, scale: int, exponent: int
) -> None:
    """Write `10 log10(1 + sum × scale × 2^exponent) - 120` for each band, as a float32.

    `scale` has 21 to 28 bits.
    """
    for band in range(bands):
        spare = 30 - bit_length(sums[2 * band])
        value = _products(sums[2 * band] << spare, scale, 0, 0)
        power = sums[2 * band + 1] + exponent + 28 - spare
        if not value or power < -29:
            value, power = value >> max(0, -29 - power), -29
        value += _shifted(1, -power)
        spare = 29 - bit_length(value)
        value, logarithm = _shifted(value, spare), power - spare + 28
        for _ in range(18):  # Each squaring gives one more bit of the logarithm.
            value = _products(value, value, 0, 0)
            value, logarithm = value >> (value >> 29), 2 * logarithm + (value >> 29)
        level = _products(logarithm, DECIBELS_A_DOUBLING, 0, 0) - (120 << 18)
        lost = max(0, bit_length(abs(level)) - 24)
        struct.pack_into("<f", arena, at + 4 * band, (_shifted(level, -lost) << lost) / (1 << 18))


def standardize(
    arena: memoryview, inputs: "array[int]", features_at: int, scales_at: int, count: int
) -> None:
    """Round each `(feature - centre) × steps` to an encoder's input, within ±MAX_INPUT.

    The scales are pairs of float32: a centre, and the factor `steps`, whose sign is ignored.
    """
    for i in range(count):
        feature, feature_power = _split(arena, features_at + 4 * i)
        centre, centre_power = _split(arena, scales_at + 8 * i)
        steps, power = _split(arena, scales_at + 8 * i + 4)
        unit = max(feature_power, centre_power)
        difference = 0
        for term, shift in (feature, unit - feature_power), (-centre, unit - centre_power):
            difference += term << 4 >> shift if shift < 28 else 0
        spare = 29 - bit_length(abs(difference))
        size = _products(abs(difference) << spare, abs(steps) << 4, 0, 0)
        twice = _shifted(size, min(0, power + unit - spare + 21))
        size = min(twice + 1 >> 1, MAX_INPUT)
        inputs[i] = -size if difference < 0 else size


def _split(arena: memoryview, at: int) -> "tuple[int, int]":
    """Return a float32 as a signed whole number and an exponent of two."""
    (word,) = struct.unpack_from("<i", arena, at)
    biased = word >> 23 & 0xFF
    mantissa = word & 0x7FFFFF | (0x800000 if biased else 0)
    return -mantissa if word < 0 else mantissa, (biased or 1) - 150


def _shifted(value: int, shift: int) -> int:
    """Return `value × 2^shift`, rounded towards zero."""
    size = abs(value) << shift if shift >= 0 else abs(value) >> -shift
    return -size if value < 0 else size


def _products(x: int, a: int, y: int, b: int, sign: int = 1) -> int:
    """Return about `(x × a + sign × y × b) / 2^28`, from halves whose products fit 32 bits."""
    upper = (x >> 14) * (a >> 14) + sign * (y >> 14) * (b >> 14)
    cross = (x >> 14) * (a & 0x3FFF) + (x & 0x3FFF) * (a >> 14)
    cross += sign * ((y >> 14) * (b & 0x3FFF) + (y & 0x3FFF) * (b >> 14))
    return upper + (cross + 0x2000 >> 14)
