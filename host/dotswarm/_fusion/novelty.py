"""Tells whether a window is like any that a classifier was trained on, by its pooled embedding."""

import numpy as np
from scipy.spatial.distance import cdist

from dotswarm._nn.layers import EMBEDDING_STEPS
from dotswarm._nn.network import Network, pool
from dotswarm._numeric.arrays import Array, Ints, Mask, Singles

_EXAMPLES = 512  # About so many samples are kept, and at least _LEAST of each label.
_LEAST = 8
_REACH = 1.5  # Times the distance from the loneliest example to its nearest neighbour.
_SPARSE = 32  # With so few examples, new samples lie much further off, so the reach is 1 more.
_FEW = 8  # So few examples say nothing of the directions in which a label's samples scatter.
_LEAST_SHRINKAGE = 0.05


def example_rows(labels: Array) -> Ints:
    """Choose the samples to keep as examples: equally many of each label, over its time."""
    classes = np.unique(labels)
    count = max(_LEAST, _EXAMPLES // len(classes))
    rows = [np.flatnonzero(labels == label) for label in classes]
    return np.concatenate([own[:: -(-len(own) // count)] for own in rows])


class NoveltyCheck:
    """Compares pooled embeddings with those that the same boards gave for examples in training.

    The distance is Mahalanobis's, by the scatter within the labels, shrunk towards a sphere.
    """

    def __init__(self, examples: Array, network: Network) -> None:
        """Take the examples' integer embeddings, as views × samples × features."""
        self._examples = examples.astype(np.float32) / EMBEDDING_STEPS
        self._network = network
        self._present = np.zeros(0, bool)

    def is_familiar(self, pooled: Singles, present: Mask) -> bool:
        """Say whether an embedding, pooled from the `present` views, is near an example."""
        if not np.array_equal(present, self._present):
            self._prepare(present)
        return bool(cdist(pooled[None] @ self._whitening, self._whitened).min() <= self._reach)

    def _prepare(self, present: Mask) -> None:
        count, network = self._examples.shape[1], self._network
        pooled = pool(self._examples, present[:, None].repeat(count, axis=1), network.pooling)[0]
        labels, residuals = network.decide(pooled, {})[0].argmax(axis=1), pooled.astype(np.float64)
        for label in np.unique(labels):
            residuals[labels == label] -= pooled[labels == label].mean(axis=0)
        scatter = residuals.T @ residuals / count
        shrinkage = min(1, max(_LEAST_SHRINKAGE, (_FEW / count) ** 1.5))
        sphere = shrinkage * np.trace(scatter) / len(scatter) + EMBEDDING_STEPS**-2
        scatter = (1 - shrinkage) * scatter + sphere * np.eye(len(scatter))
        self._whitening = np.linalg.inv(np.linalg.cholesky(scatter)).T
        self._present, self._whitened = present, pooled @ self._whitening
        apart = cdist(self._whitened, self._whitened)
        np.fill_diagonal(apart, np.inf)
        # Noiseless examples repeat each other, and one step in each feature must stay familiar.
        rounding = np.linalg.norm(self._whitening) / EMBEDDING_STEPS
        self._reach = (_REACH + (_SPARSE / count) ** 2) * max(apart.min(axis=1).max(), rounding)
