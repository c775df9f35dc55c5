"""The fusion network of FedOCS: an encoder for each view, pooling, and a head."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from dotswarm._numeric.arrays import Mask, Singles

from .layers import RANGE, Layer, output_steps

POOLINGS = ("max", "mean", "concat")

# A backward pass maps the gradient at an output to the gradient at the input. On the way, it
# stores the gradients of each layer's weights and bias in a `Gradients`.
Backward: TypeAlias = Callable[[Singles], Singles]
Gradients: TypeAlias = dict[int, tuple[Singles, Singles]]  # By the id of the layer.


@dataclass
class Network:
    """A fusion network's float parameters, with its forward and backward passes."""

    encoders: list[list[Layer]]
    head: list[Layer]
    pooling: str

    @classmethod
    def drawn(
        cls,
        widths: list[int],
        encoder: list[int],
        head: list[int],
        pooling: str,
        rng: np.random.Generator,
    ) -> "Network":
        """Return a randomly initialized network for views with `widths` features.

        `encoder` and `head` give the units of each layer, the last included.
        """

        def stack(inputs: int, units: list[int]) -> list[Layer]:
            return [Layer.drawn(*pair, rng) for pair in zip([inputs, *units], units, strict=False)]

        pooled = encoder[-1] * (len(widths) if pooling == "concat" else 1)
        return cls([stack(width, encoder) for width in widths], stack(pooled, head), pooling)

    def layers(self) -> list[Layer]:
        """Return every layer: the encoders' first, and then the head's."""
        return [layer for stack in (*self.encoders, self.head) for layer in stack]

    def forward(
        self, views: list[Singles], present: Mask, quantize: bool
    ) -> tuple[Singles, Callable[[Singles], Gradients]]:
        """Return the outputs for a batch, and a function that backpropagates their gradient.

        `present` is views × samples. With `quantize`, the encoders round as boards do.
        """
        gradients: Gradients = {}
        encoded = [
            _encode(layers, view, quantize, gradients)
            for layers, view in zip(self.encoders, views, strict=True)
        ]
        pooled, unpool = pool(np.stack([output for output, _ in encoded]), present, self.pooling)
        outputs, back_through_head = self.decide(pooled, gradients)

        def backward(gradient: Singles) -> Gradients:
            for (_, back), share in zip(encoded, unpool(back_through_head(gradient)), strict=True):
                back(share)
            return gradients

        return outputs, backward

    def decide(self, pooled: Singles, gradients: Gradients) -> tuple[Singles, Backward]:
        """Run the head on pooled embeddings; return its outputs and its backward pass."""
        values, backs = pooled, []
        for layer in self.head:
            top = None if layer is self.head[-1] else np.inf
            values, back = _dense(layer, layer.weights, values, top, gradients)
            backs.append(back)
        return values, _chain(backs)


def pool(embeddings: Singles, present: Mask, pooling: str) -> tuple[Singles, Backward]:
    """Pool embeddings of views × samples × features; return the result and its backward pass.

    Embeddings are never negative, so an absent view counts as 0.
    """
    weights = present[:, :, None].astype(np.float32)
    embeddings = embeddings * weights
    if pooling == "concat":
        return np.hstack(list(embeddings)), lambda g: np.stack(np.hsplit(g, len(weights))) * weights
    if pooling == "mean":
        count = weights.sum(axis=0)
        return embeddings.sum(axis=0) / count, lambda gradient: gradient * weights / count
    # A feature's gradient goes only to the view that had the maximum.
    won = embeddings.argmax(axis=0) == np.arange(len(weights))[:, None, None]
    return embeddings.max(axis=0), lambda gradient: gradient * won * weights


def _encode(
    layers: list[Layer], values: Singles, quantize: bool, gradients: Gradients
) -> tuple[Singles, Backward]:
    """Run one encoder; return its embeddings and its backward pass.

    With `quantize`, round as a board does; gradients pass straight through the rounding.
    """
    backs = []
    for index, layer in enumerate(layers):
        weights, steps = layer.weights, output_steps(index, layers)
        if quantize:
            whole, exponents = layer.as_integers()
            weights = whole * (0.5**exponents).astype(np.float32)[:, None]
        values, back = _dense(layer, weights, values, RANGE - 1 / steps, gradients)
        if quantize:
            values = np.rint(values * steps) / np.float32(steps)
        backs.append(back)
    return values, _chain(backs)


def _dense(
    layer: Layer, weights: Singles, inputs: Singles, top: float | None, gradients: Gradients
) -> tuple[Singles, Backward]:
    """Run one layer; return its outputs and its backward pass.

    With a `top`, outputs are clipped between 0 and it.
    """
    sums = inputs @ weights.T + layer.bias

    def backward(gradient: Singles) -> Singles:
        if top is not None:
            gradient = gradient * ((sums > 0) & (sums < top))
        gradients[id(layer)] = gradient.T @ inputs, gradient.sum(axis=0)
        return gradient @ weights

    return sums if top is None else np.clip(sums, 0, top), backward


def _chain(backs: list[Backward]) -> Backward:
    def backward(gradient: Singles) -> Singles:
        for back in reversed(backs):
            gradient = back(gradient)
        return gradient

    return backward
