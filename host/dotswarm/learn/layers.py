"""Dense layers, and an encoder's exact form in integers.

Inputs and hidden units lie within ±8 in steps of 1/256, and an embedding within 0 to 8 in steps of
1/32. Each unit's weights take 8 bits and a power of two, so a board needs only a shift.
"""

import struct
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dotswarm_protocol import encoders

from ..coding.code import Ints

Singles: TypeAlias = NDArray[np.floating[Any]]  # float32, which trains twice as fast.

RANGE = 8
FINE_STEPS, EMBEDDING_STEPS = 256, 32
MAX_INPUTS = 2048  # A board's vector; with it, no sum can pass 2^29.
_MAX_BIAS = 2**29
_EXPONENTS = 0, 14  # Weights past ±127 are clipped, and those below 2^-15 vanish.


@dataclass
class Layer:
    weights: Singles  # A row for each unit.
    bias: Singles

    @classmethod
    def drawn(cls, inputs: int, units: int, rng: np.random.Generator) -> "Layer":
        weights = rng.normal(0, np.sqrt(2 / inputs), (units, inputs)).astype(np.float32)
        return cls(weights, np.zeros(units, np.float32))

    def as_integers(self) -> tuple[Singles, Ints]:
        """Return whole weights and each unit's exponent: weights ≈ whole / 2^exponent."""
        peak = np.abs(self.weights).max(axis=1)
        exponents = np.clip(7 - np.frexp(peak)[1], *_EXPONENTS).astype(np.int64)
        scaled = self.weights * (2.0**exponents).astype(np.float32)[:, None]
        return np.clip(np.rint(scaled), -127, 127), exponents


def output_steps(index: int, layers: list[Layer]) -> int:
    return EMBEDDING_STEPS if index == len(layers) - 1 else FINE_STEPS


class IntegerEncoder:
    """What a board computes, bit for bit."""

    def __init__(self, layers: list[Layer]) -> None:
        self.units = len(layers[-1].bias)
        self._layers: list[tuple[Ints, Ints, Ints, int]] = []
        for index, layer in enumerate(layers):
            whole, exponents = layer.as_integers()
            steps = output_steps(index, layers)
            shifts = exponents + (FINE_STEPS // steps).bit_length() - 1
            # Half a step in the bias makes the shift round to nearest.
            bias = np.rint(layer.bias * 2.0**exponents * FINE_STEPS) + (1 << shifts >> 1)
            bias = np.clip(bias, -_MAX_BIAS, _MAX_BIAS).astype(np.int64)
            self._layers.append((whole.astype(np.int64), bias, shifts, RANGE * steps - 1))

    def encode(self, samples: NDArray[np.int16]) -> Ints:
        values = samples.astype(np.int64)
        for weights, bias, shifts, top in self._layers:
            values = np.clip((values @ weights.T + bias) >> shifts, 0, top)
        return values

    def as_bytes(self) -> bytes:
        parts = [struct.pack(encoders.COUNT, len(self._layers))]
        for weights, bias, shifts, top in self._layers:
            parts.append(struct.pack(encoders.LAYER, weights.shape[1], len(weights), top))
            parts.append((weights + 128).astype(np.uint8).tobytes())
            parts += [struct.pack(encoders.UNIT, *unit) for unit in zip(bias, shifts, strict=True)]
        return b"".join(parts)
