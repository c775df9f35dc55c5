"""Training on the host, with AdamW, allowing for rounding and for missing boards."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .layers import Singles
from .network import Network

_BATCH = 64
_RATE, _DECAY = 4e-3, 0.05
_MOMENTUM, _MEMORY = 0.9, 0.999


@dataclass(frozen=True)
class Regimen:
    steps: int
    dropout: float  # The chance that a view is missing from a sample.
    noise: float  # Added to the scaled inputs.
    quantize: bool = True


def softmax(scores: Singles) -> Singles:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities: Singles = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def train(
    network: Network,
    views: list[Singles],
    targets: Singles,
    link: Callable[[Singles], Singles],
    regimen: Regimen,
    rng: np.random.Generator,
) -> None:
    """`link` is softmax for cross-entropy, or the identity for squared error."""
    layers = network.layers()
    values = [value for layer in layers for value in (layer.weights, layer.bias)]
    means, squares = ([np.zeros_like(value) for value in values] for _ in range(2))
    for step in range(1, regimen.steps + 1):
        rows = rng.integers(len(targets), size=_BATCH)
        present = rng.random((len(views), _BATCH)) >= regimen.dropout
        present[rng.integers(len(views), size=_BATCH), np.arange(_BATCH)] = True
        batch = [view[rows] for view in views]
        if regimen.noise:
            batch = [x + regimen.noise * rng.standard_normal(x.shape, np.float32) for x in batch]
        outputs, backward = network.forward(batch, present, regimen.quantize)
        found = backward((link(outputs) - targets[rows]) / np.float32(_BATCH))

        rate = _RATE * (1 + math.cos(math.pi * step / regimen.steps)) / 2
        stride = rate * math.sqrt(1 - _MEMORY**step) / (1 - _MOMENTUM**step)
        gradients = [gradient for layer in layers for gradient in found[id(layer)]]
        for value, gradient, mean, square in zip(values, gradients, means, squares, strict=True):
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _MEMORY) * (gradient * gradient - square)
            value -= stride * mean / (np.sqrt(square) + 1e-8) + rate * _DECAY * value
