"""The trainer's kernels in plain Python, which faster ones must match."""

import struct
from array import array

from dotswarm_protocol.encoders import FINE_BITS, MAX_BIAS, MAX_DELTA, MAX_INPUT, UNIT

_UNIT_BYTES = struct.calcsize(UNIT)


def perturb(vectors: "array[int]", count: int, seed: int, noise: int) -> None:
    """Add to each input a number within ±`noise`, which its index and the seed decide."""
    for i in range(count):
        mixed = (seed + i & 0xFFFF) * 15797 & 0xFFFF
        mixed = (mixed ^ mixed >> 7) * 11477 & 0xFFFF
        value = vectors[i] + ((2 * (mixed >> 8) - 255) * noise + 128 >> 8)
        vectors[i] = max(-MAX_INPUT, min(value, MAX_INPUT))


def descend_biases(
    arena: memoryview,
    vectors: "array[int]",
    deltas: "array[int]",
    back: "array[int]",
    units_at: int,
    outputs_at: int,
    units: int,
    top: int,
    exponent: int,
    shift: int,
) -> None:
    """Set a layer's deltas to `back >> exponent`, or 0 where a unit's output was clipped.

    Each bias then takes the step that `descend` would give a weight whose input is one.
    """
    for unit in range(units):
        delta = 0
        if 0 < vectors[outputs_at + unit] < top:
            delta = _clip(back[unit] + (1 << exponent >> 1) >> exponent, MAX_DELTA)
        deltas[unit] = delta
        if delta:
            at = units_at + _UNIT_BYTES * unit
            change = (delta << FINE_BITS) + (1 << shift >> 1) >> shift
            bias = struct.unpack_from("<i", arena, at)[0] - change
            struct.pack_into("<i", arena, at, _clip(bias, MAX_BIAS))


def descend(
    arena: memoryview,
    vectors: "array[int]",
    deltas: "array[int]",
    back: "array[int]",
    weights_at: int,
    low_at: int,
    inputs_at: int,
    inputs: int,
    units: int,
    shift: int,
) -> None:
    """Subtract `delta × input >> shift` from each 16-bit weight, whose high byte stays within ±127.

    `back` gets the old weights times the deltas, for the layer below. The first layer, whose
    `inputs_at` is 0, has none below it and skips that.
    """
    if inputs_at:
        for j in range(inputs):
            back[j] = 0
    for unit in range(units):
        delta, at = deltas[unit], unit * inputs
        for j in range(inputs if delta else 0):
            high = arena[weights_at + at + j]
            if inputs_at:
                back[j] += (high - 128) * delta
            change = delta * vectors[inputs_at + j] + (1 << shift >> 1) >> shift
            weight = max(0x100, min((high << 8 | arena[low_at + at + j]) - change, 0xFFFF))
            arena[weights_at + at + j], arena[low_at + at + j] = weight >> 8, weight & 0xFF


def _clip(value: int, most: int) -> int:
    return most if value > most else -most if value < -most else value
