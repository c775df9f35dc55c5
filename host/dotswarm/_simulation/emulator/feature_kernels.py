"""NumPy twins of the kernels of a window's features. `portable_features` defines them."""

from array import array
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dotswarm_node.kernels import portable_features
from dotswarm_protocol.encoders import MAX_INPUT

_Wholes: TypeAlias = NDArray[np.int64]

_FEW = 12  # Below this many values, plain Python is quicker than NumPy.

to_decibels = portable_features.to_decibels  # There are too few bands for NumPy to gain.


def find_extremes(arena: memoryview, out: memoryview, at: int, count: int) -> None:
    """Write the least and the greatest of some floats to `out`."""
    if count < _FEW:
        portable_features.find_extremes(arena, out, at, count)
        return
    words = np.frombuffer(arena, "<i4", count, at)
    keys = words ^ words >> 31 & 0x7FFFFFFF
    out[0], out[1] = int(words[keys.argmin()]), int(words[keys.argmax()])


def to_fixed(arena: memoryview, values: memoryview, sums: memoryview, *numbers: int) -> None:
    """Turn finite floats into whole numbers on a grid, and sum their parts."""
    at, count, exponent, origin = numbers
    scaled = np.frombuffer(arena, "<f4", count, at) * np.float64(2.0**-exponent)
    wholes = np.fmod(np.floor(scaled), 1 << 29).astype(np.int64) - origin & 0x1FFFFFFF
    _words(values, count)[:] = wholes
    upper = wholes >> 9
    high, middle = upper >> 10, upper & 0x3FF
    totals = upper.sum(), (wholes & 0x1FF).sum(), high @ high, high @ middle, middle @ middle
    _words(sums, 5)[:] = totals


def taper(values: memoryview, points: memoryview, hann: "array[int]", *numbers: int) -> None:
    """Multiply a segment, less its mean, by a Hann window, into one part of the points."""
    first, size, mean, part = numbers
    weights = _words(hann, 129)[128 - abs(np.arange(-128, 128, 256 // size))]
    centred = _words(values, first + size)[first:].astype(np.int64) - mean
    pairs = _words(points, 2 * size).reshape(size, 2)
    pairs[:, 1] = 0
    pairs[:, part] = _coarse_product(centred, weights) + 0x2000 >> 14


def transform(points: memoryview, hann: "array[int]", size: int) -> None:
    """Replace the points by their Fourier transform, scaled, and append the exponent."""
    words, (order, stages) = _words(points, 2 * size), _plan(bytes(hann), size)
    largest = int((words ^ words >> 31).max())
    shift = points[2 * size] = max(0, largest.bit_length() + size.bit_length() - 30)
    parts = np.ascontiguousarray(words.reshape(size, 2)[order].T, np.int64)
    for stage, (cosines, sines) in enumerate(stages):
        low, high = parts.reshape(2, -1, 2, len(cosines)).transpose(2, 0, 1, 3)
        turned, across = _coarse_product(high, cosines), _coarse_product(high, sines)
        turned[0] += across[1]
        turned[1] -= across[0]
        turned = turned + 0x2000 >> 14
        high[:] = low - turned
        low += turned
        if stage >= len(stages) - shift:
            parts >>= 1
    words[:] = parts.T.ravel()


def add_powers(points: memoryview, sums: memoryview, size: int, bands: int, keep: int) -> None:
    """Add up the squares of a transform in equal bands, as mantissas and exponents."""
    squares = (_words(points, 2 * size).reshape(size, 2).astype(np.int64) ** 2).sum(axis=1)
    squares[1 : size // 2] += squares[: size // 2 : -1]
    powers = np.add.reduceat(squares[1 : size // 2 + 1], -(np.arange(bands) * size // (-2 * bands)))
    pairs, scale = _words(sums, 2 * bands).reshape(bands, 2), 2 * points[2 * size]
    totals, before = pairs.T * keep
    exponents = np.maximum(before, scale + _bit_lengths(powers >> 23))
    pairs[:, 0] = (totals >> exponents - before) + (powers >> exponents - scale)
    pairs[:, 1] = exponents


def standardize(arena: memoryview, inputs: "array[int]", *numbers: int) -> None:
    """Round each `(feature - centre) × steps` to an encoder's input."""
    features_at, scales_at, count = numbers
    if count < _FEW:
        portable_features.standardize(arena, inputs, *numbers)
        return
    scales = np.frombuffer(arena, "<i4", 2 * count, scales_at).reshape(count, 2).T
    words = np.vstack([np.frombuffer(arena, "<i4", count, features_at), scales]).astype(np.int64)
    biased = words >> 23 & 0xFF
    powers, mantissas = np.maximum(biased, 1), (words & 0x7FFFFF | (biased > 0) << 23) << 4
    unit = powers[:2].max(axis=0)
    terms = np.where(words[:2] < 0, -1, 1) * mantissas[:2] * [[1], [-1]] >> unit - powers[:2]
    differences = (terms * (unit - powers[:2] < 28)).sum(axis=0)
    spare = 29 - _bit_lengths(abs(differences))
    sizes = _coarse_product(abs(differences) << spare, mantissas[2]) + 0x2000 >> 14
    twice = sizes >> np.maximum(0, 279 - powers[2] - unit + spare)
    _words(inputs, count)[:] = np.sign(differences) * np.minimum(twice + 1 >> 1, MAX_INPUT)


def _words(buffer: "memoryview | array[int]", count: int) -> NDArray[np.intc]:
    return np.frombuffer(buffer, np.intc, count)


def _bit_lengths(values: _Wholes) -> NDArray[np.intc]:
    """Return the bits that each of some numbers from 0 to 2^53 needs."""
    return np.frexp(values)[1]


def _coarse_product(x: _Wholes, a: NDArray[np.intc]) -> _Wholes:
    """Return `x × a / 2^14`, without the product of their lowest 14 bits, as a board does."""
    return x * (a >> 14) + (x >> 14) * (a & 0x3FFF)


@cache
def _plan(
    hann: bytes, size: int
) -> tuple[list[int], list[tuple[NDArray[np.intc], NDArray[np.intc]]]]:
    """Return the order of a transform's points, and the cosines and sines of each of its stages."""
    bits, cosines = size.bit_length() - 1, (1 << 28) - 2 * np.frombuffer(hann, np.intc)
    angles = [np.arange(0, 128, 128 >> stage) for stage in range(bits)]
    order = [int(f"{i:0{bits}b}"[::-1], 2) for i in range(size)]
    return order, [(cosines[angle], cosines[abs(angle - 64)]) for angle in angles]
