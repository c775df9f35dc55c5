"""Lloyd's k-means. The boards multiply the samples by the centres, which is most of the work."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from dotswarm._common.arguments import check_number, check_whole
from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, Ints

from . import estimator
from .estimator import Estimator, as_samples
from .runs import running


@public
@dataclass(eq=False)
class KMeans(Estimator):
    """`init` is "k-means++", or a row for each centre. docs/learning.md has the rest."""

    _KIND = "clusterer"
    n_clusters: int = 8
    _: KW_ONLY
    init: Any = "k-means++"
    max_iter: int = 300
    tol: float = 1e-4
    seed: int = 0
    code: Any = "auto"
    bits: int | None = None
    progress: bool = True

    def fit(self, X: Any, y: None = None, *, fleet: Fleet) -> Self:
        estimator.check_fleet(fleet)
        check_number("tol", self.tol)
        check_whole("max_iter", self.max_iter)
        samples = as_samples(X)
        origin = samples.mean(axis=0)  # Far from it, the centres would lose their precision.
        centred = samples - origin
        centres, self.elapsed_ = self._start(samples) - origin, 0.0
        with (
            fleet.load(samples, self.code, self.bits, progress=self.progress) as A,
            running("k-means", self.max_iter, self.progress) as run,
        ):
            for _ in run:
                result = A.compute(centres.T)
                self.elapsed_ += result.elapsed
                labels = _nearest(result.y - centres @ origin, centres)
                before, centres = centres, _means(centred, labels, centres)
                if np.square(centres - before).sum() <= self.tol * centred.var(axis=0).mean():
                    break
        self.n_features_in_, self.n_iter_, self.stop_ = samples.shape[1], run.steps, run.stop
        self.cluster_centers_: Floats = centres + origin
        self.labels_ = self.predict(samples)
        self.inertia_ = float(np.square(centred - centres[self.labels_]).sum())
        return self

    def predict(self, X: Any) -> Ints:
        samples, origin = self._as_known(X), self.cluster_centers_.mean(axis=0)
        centres = self.cluster_centers_ - origin
        return _nearest((samples - origin) @ centres.T, centres)

    def _start(self, samples: Floats) -> Floats:
        check_whole("n_clusters", self.n_clusters)
        check_whole("seed", self.seed, 0)
        shape = self.n_clusters, samples.shape[1]
        if self.n_clusters > len(samples):
            raise InputError(f"There are only {len(samples):,} samples. Ask for fewer clusters.")
        if not isinstance(self.init, str) and (given := as_samples(self.init)).shape == shape:
            return given
        if not isinstance(self.init, str) or self.init != "k-means++":
            raise InputError(f"init must be 'k-means++', or centres of the shape {shape}.")
        rng, chosen = np.random.default_rng(self.seed), []
        distances = np.full(len(samples), np.inf)
        for _ in range(self.n_clusters):
            odds = distances / distances.sum() if 0 < distances.sum() < np.inf else None
            chosen.append(samples[rng.choice(len(samples), p=odds)])
            distances = np.minimum(distances, np.square(samples - chosen[-1]).sum(axis=1))
        return np.array(chosen)


def _nearest(products: Floats, centres: Floats) -> Ints:
    labels: Ints = (np.square(centres).sum(axis=1) - 2 * products).argmin(axis=1)
    return labels


def _means(samples: Floats, labels: Ints, centres: Floats) -> Floats:
    """A centre that has lost all its samples takes one of those farthest from their own."""
    sums, counts = np.zeros_like(centres), np.bincount(labels, minlength=len(centres))
    np.add.at(sums, labels, samples)
    if empty := np.count_nonzero(counts == 0):
        distances = np.square(samples - centres[labels]).sum(axis=1)
        sums[counts == 0] = samples[np.argsort(-distances)[:empty]]
    return sums / np.maximum(counts, 1)[:, None]
