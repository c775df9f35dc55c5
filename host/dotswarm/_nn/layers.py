"""Dense layers, and an encoder's exact form in integers.

Inputs and hidden units lie within ±8 in steps of 1/256, and an embedding within 0 to 8 in steps of
1/32. Each unit's weights take 8 bits and a power of two, so a board needs only a shift.
"""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dotswarm._numeric.arrays import Ints, Singles
from dotswarm_protocol import encoders

RANGE = 8
FINE_STEPS, EMBEDDING_STEPS = 1 << encoders.FINE_BITS, 1 << encoders.KEY_BITS
MAX_INPUTS = 2048  # The length of a board's vector. It also keeps every sum below 2^29.
_EXPONENTS = 0, 14  # Weights past ±127 are clipped, and those below 2^-15 vanish.


@dataclass
class Layer:
    """A dense layer's weights and biases, in floats."""

    weights: Singles  # A row for each unit.
    bias: Singles

    @classmethod
    def drawn(cls, inputs: int, units: int, rng: np.random.Generator) -> "Layer":
        """Return a layer with random weights (He initialization) and zero biases."""
        weights = rng.normal(0, np.sqrt(2 / inputs), (units, inputs)).astype(np.float32)
        return cls(weights, np.zeros(units, np.float32))

    def as_integers(self, peak: float | None = None) -> tuple[Singles, Ints]:
        """Quantize the weights to 8 bits; return them and each unit's exponent of two.

        Weights ≈ integers / 2^exponent. With a `peak`, every unit gets the exponent that leaves
        room for a weight of that size.
        """
        peaks = np.full(len(self.bias), peak) if peak else np.abs(self.weights).max(axis=1)
        exponents = np.clip(7 - np.frexp(peaks)[1], *_EXPONENTS).astype(np.int64)
        scaled = self.weights * (2.0**exponents).astype(np.float32)[:, None]
        return np.clip(np.rint(scaled), -127, 127), exponents


def output_steps(index: int, layers: list[Layer]) -> int:
    """Return the fixed-point scale (integer steps per 1.0) of an encoder layer's output."""
    return EMBEDDING_STEPS if index == len(layers) - 1 else FINE_STEPS


class IntegerEncoder:
    """An encoder quantized to integers, which computes bit for bit what a board does."""

    def __init__(self, layers: list[Layer], headroom: float = 0) -> None:
        """Quantize the layers.

        For training on a board, `headroom` leaves room for weights of that many times the standard
        deviation with which their layer is initialized.
        """
        self.units = len(layers[-1].bias)
        self._layers: list[tuple[Ints, Ints, Ints, int]] = []
        for index, layer in enumerate(layers):
            whole, exponents = layer.as_integers(headroom * (2 / layer.weights.shape[1]) ** 0.5)
            steps = output_steps(index, layers)
            shifts = exponents + (FINE_STEPS // steps).bit_length() - 1
            # Half a step in the bias makes the shift round to nearest.
            bias = np.rint(layer.bias * 2.0**exponents * FINE_STEPS) + (1 << shifts >> 1)
            bias = np.clip(bias, -encoders.MAX_BIAS, encoders.MAX_BIAS).astype(np.int64)
            self._layers.append((whole.astype(np.int64), bias, shifts, RANGE * steps - 1))

    def encode(self, samples: NDArray[np.int16]) -> Ints:
        """Return the embeddings of samples × features, both in fixed point."""
        values = samples.astype(np.int64)
        for weights, bias, shifts, top in self._layers:
            values = np.clip((values @ weights.T + bias) >> shifts, 0, top)
        return values

    def as_bytes(self) -> bytes:
        """Serialize the encoder in the layout of `dotswarm_protocol.encoders`."""
        parts = [struct.pack(encoders.COUNT, len(self._layers))]
        for weights, bias, shifts, top in self._layers:
            parts.append(struct.pack(encoders.LAYER, weights.shape[1], len(weights), top))
            parts.append((weights + 128).astype(np.uint8).tobytes())
            parts += [struct.pack(encoders.UNIT, *unit) for unit in zip(bias, shifts, strict=True)]
        return b"".join(parts)

    def layers_from(self, data: bytes) -> list[Layer]:
        """Return the layers that a board has trained, from bytes laid out as this encoder's."""
        layers, at = [], struct.calcsize(encoders.COUNT)
        for weights, _, shifts, top in self._layers:
            at += struct.calcsize(encoders.LAYER)
            whole = np.frombuffer(data, np.uint8, weights.size, at).reshape(weights.shape) - 128.0
            at += weights.size
            units = data[at : (at := at + len(shifts) * struct.calcsize(encoders.UNIT))]
            bias = np.array([bias for bias, _ in struct.iter_unpack(encoders.UNIT, units)])
            step = 0.5**shifts * RANGE / (top + 1)  # The value of one unit of a sum.
            bias = (bias - (1 << shifts >> 1)) * step
            scaled = whole * step[:, None] * FINE_STEPS
            layers.append(Layer(scaled.astype(np.float32), bias.astype(np.float32)))
        return layers
