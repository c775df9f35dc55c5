"""Tells whether a window is like any that a classifier was trained on, by its pooled embedding."""

import numpy as np
from scipy.spatial.distance import cdist

from dotswarm._nn.layers import EMBEDDING_STEPS
from dotswarm._nn.network import pool
from dotswarm._numeric.arrays import Array, Ints, Mask, Singles

_EXAMPLES = 512  # About so many samples are kept, and at least _LEAST of each label.
_LEAST = 8
_REACH = 2.5  # Times the distance from the loneliest example to its nearest neighbour.


def example_rows(labels: Array) -> Ints:
    """Choose the samples to keep as examples: equally many of each label, over its time."""
    classes = np.unique(labels)
    count = max(_LEAST, _EXAMPLES // len(classes))
    rows = [np.flatnonzero(labels == label) for label in classes]
    return np.concatenate([own[:: -(-len(own) // count)] for own in rows])


class Familiar:
    """Compares pooled embeddings with those that the same boards gave for examples in training."""

    def __init__(self, examples: Array, pooling: str) -> None:
        """Take the examples' integer embeddings, as views × samples × features."""
        self._examples = examples.astype(np.float32) / EMBEDDING_STEPS
        self._pooling = pooling
        self._present = np.zeros(0, bool)

    def knows(self, pooled: Singles, present: Mask) -> bool:
        """Say whether an embedding, pooled from the `present` views, is near an example."""
        if not np.array_equal(present, self._present):
            self._present = present
            own = present[:, None].repeat(self._examples.shape[1], axis=1)
            self._pooled = pool(self._examples, own, self._pooling)[0]
            apart = cdist(self._pooled, self._pooled)
            np.fill_diagonal(apart, np.inf)
            # Noiseless examples repeat each other, and rounding alone must not be unfamiliar.
            rounding = np.sqrt(len(pooled)) / EMBEDDING_STEPS
            self._reach = _REACH * max(apart.min(axis=1).max(), rounding)
        return bool(cdist(pooled[None], self._pooled).min() <= self._reach)
