"""What the host expects of a product before any board answers, from statistics of the matrix."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dotswarm._numeric.arrays import Floats, Ints
from dotswarm_protocol.slices import slice_start

_MOST_SAMPLES = 2048


@dataclass(frozen=True)
class Moments:
    """The prior mean and covariance of a band's products with given vectors.

    Rows are independent. Row i's sums over the slices of columns have the mean `means[kinds[i]]`
    and the covariance `scales[i] ** 2 * covariance`.
    """

    kinds: Ints
    scales: Floats
    means: Floats  # Kinds × slices × vectors.
    covariance: Floats  # Vectors × slices × slices.
    limit: int  # No product is larger.


class Prior(Protocol):
    """Statistics of a band, from which its products can be estimated."""

    def moments(self, vectors: Ints, slices: int) -> Moments:
        """Return the prior for the products with `vectors`, with the columns cut into `slices`."""


class DensePrior:
    """A prior that models a dense band's rows as random, with the band's own mean and covariance.

    High and low limbs are two `kinds` of row. Each has its own mean and scale, and both use the
    covariance of the first kind that varies.
    """

    def __init__(self, entries: NDArray[np.int16], kinds: int) -> None:
        parts = np.split(entries, kinds)
        self._means: Floats = np.array([part.mean(axis=0) for part in parts])
        self._reach = int(np.abs(entries, dtype=np.int32).sum(axis=1).max())
        rows = np.random.default_rng(0).permutation(len(parts[0]))[:_MOST_SAMPLES]
        samples = [
            (part[rows] - mean).astype(np.float32) / np.float32(len(rows) ** 0.5)
            for part, mean in zip(parts, self._means, strict=True)
        ]
        spreads = np.array([np.linalg.norm(sample) for sample in samples], np.float64)
        lead = int((spreads > 0).argmax())
        self._root: Any = np.linalg.qr(samples[lead], mode="r")  # The covariance's square root.
        self._kinds = np.repeat(np.arange(kinds), len(parts[0]))
        self._scales: Floats = (spreads / (spreads[lead] or 1))[self._kinds]

    def moments(self, vectors: Ints, slices: int) -> Moments:
        """Return the prior mean and covariance of the rows' products with `vectors`."""
        starts = [slice_start(len(vectors), slices, number) for number in range(slices + 1)]
        cuts = list(map(slice, starts, starts[1:]))
        means = np.stack([self._means[:, cut] @ vectors[cut] for cut in cuts], axis=1)
        roots = np.stack([self._root[:, cut] @ vectors[cut].astype(np.float32) for cut in cuts])
        covariance = np.einsum("arv,brv->vab", roots, roots, dtype=np.float64)
        limit = self._reach * int(np.abs(vectors).max())
        return Moments(self._kinds, self._scales, means, covariance, limit)


class SparsePrior:
    """A prior that takes the vector's entries to be random, since sparse rows share few columns."""

    def __init__(self, entries: Any) -> None:
        entries = entries.astype(np.float64)
        self._sums: Floats = entries.sum(axis=1)
        self._lengths: Floats = np.sqrt(entries.power(2).sum(axis=1))
        self._reach = int(abs(entries).sum(axis=1).max())
        uses = np.bincount(entries.indices, minlength=entries.shape[1])
        self._odds: Floats = uses / max(1, uses.sum())

    def moments(self, vectors: Ints, slices: int) -> Moments:
        """Return the prior mean and covariance of the rows' products with `vectors`."""
        mean = self._odds @ vectors
        variance = self._odds @ np.square(vectors - mean)
        means = self._sums[:, None, None] * mean
        limit = self._reach * int(np.abs(vectors).max())
        return Moments(np.arange(len(means)), self._lengths, means, variance[:, None, None], limit)
