"""Training on the host, with AdamW, allowing for rounding and for missing boards."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dotswarm._numeric.arrays import Ints, Mask, Singles

from .layers import Layer
from .network import Gradients, Network

BATCH = 64
_RATE, _DECAY = 4e-3, 0.05
_MOMENTUM, _MEMORY = 0.9, 0.999
_TEMPERATURES = 0.1, 100


@dataclass(frozen=True)
class TrainingOptions:
    """How long to train, and how to perturb the batches."""

    steps: int
    dropout: float  # The chance that a view is missing from a sample.
    noise: float  # The standard deviation of the noise added to the scaled inputs.
    quantize: bool = True
    known: Mask | None = None  # Views × samples, if some samples lack some views.

    def pace(self, step: int) -> float:
        """Return the fraction of the full learning rate for a step, on a cosine schedule."""
        return (1 + math.cos(math.pi * step / self.steps)) / 2

    def draw_present(self, views: int, rows: Ints, rng: np.random.Generator) -> Mask:
        """Draw a mask of views × these samples, in which each keeps a view that it has."""
        samples = len(rows)
        present = rng.random((views, samples)) >= self.dropout
        present[rng.integers(views, size=samples), np.arange(samples)] = True
        if self.known is not None:
            present &= self.known[:, rows]
            present |= self.known[:, rows] & ~present.any(axis=0)
        return present


class AdamW:
    """The Adam optimizer with decoupled weight decay. It updates its layers in place."""

    def __init__(self, layers: list[Layer]) -> None:
        self._layers = layers
        self._values = [value for layer in layers for value in (layer.weights, layer.bias)]
        self._moments = [(np.zeros_like(value), np.zeros_like(value)) for value in self._values]
        self._updates = 0

    def update(self, found: Gradients, pace: float) -> None:
        """Take one step down the gradients, at `pace` times the full learning rate."""
        self._updates += 1
        rate = _RATE * pace
        stride = rate * math.sqrt(1 - _MEMORY**self._updates) / (1 - _MOMENTUM**self._updates)
        gradients = [gradient for layer in self._layers for gradient in found[id(layer)]]
        for value, gradient, moments in zip(self._values, gradients, self._moments, strict=True):
            mean, square = moments
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _MEMORY) * (gradient * gradient - square)
            value -= stride * mean / (np.sqrt(square) + 1e-8) + rate * _DECAY * value


def softmax(scores: Singles) -> Singles:
    """Turn each row of scores into probabilities."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities: Singles = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def temperature(scores: Singles, truth: Ints) -> float:
    """Return the divisor of the scores under which their softmax best predicts the true classes.

    As in Platt's scaling, a truth counts as slightly unsure, so that a few samples that are all
    right do not make the model certain.
    """
    doubt = 1 / (len(truth) + 2)
    divisors = np.geomspace(*_TEMPERATURES, 241)
    scores = scores - scores.max(axis=1, keepdims=True)
    own = scores[np.arange(len(truth)), truth]
    others = (scores.sum(axis=1) - own) / max(1, scores.shape[1] - 1)
    aimed = np.mean((1 - doubt) * own + doubt * others)
    losses = [np.log(np.exp(scores / one).sum(axis=1)).mean() - aimed / one for one in divisors]
    return float(divisors[np.argmin(losses)])


def train(
    network: Network,
    views: list[Singles],
    targets: Singles,
    link: Callable[[Singles], Singles],
    options: TrainingOptions,
    rng: np.random.Generator,
    weights: Singles | None = None,
) -> None:
    """Train a network in place, on random minibatches.

    `link` is softmax for cross-entropy, or the identity for squared error. `weights` has
    a factor for each sample's loss, and a mean of 1.
    """
    optimizer = AdamW(network.layers())
    for step in range(1, options.steps + 1):
        rows = rng.integers(len(targets), size=BATCH)
        present = options.draw_present(len(views), rows, rng)
        batch = [view[rows] for view in views]
        if options.noise:
            batch = [x + options.noise * rng.standard_normal(x.shape, np.float32) for x in batch]
        outputs, backward = network.forward(batch, present, options.quantize)
        errors = link(outputs) - targets[rows]
        if weights is not None:
            errors *= weights[rows, None]
        gradients = backward(errors / np.float32(BATCH))
        optimizer.update(gradients, options.pace(step))
