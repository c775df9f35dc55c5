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
    """k-means clustering by Lloyd's algorithm, from one start.

    In each step the boards multiply the samples by the centres, and the host averages.

    Args:
        n_clusters: The number of clusters, at most the number of samples.
        init: `"k-means++"`, or an array with a row for each starting centre.
        max_iter: The most steps.
        tol: The fit has converged when the centres' squared movement in a step is at most this
            times the features' mean variance.
        seed: The seed for k-means++.
        code: The code for the samples, as in `Fleet.load`.
        bits: The bits of a rounded sample, as in `Fleet.load`. Give 16 if the clusters lie close
            together compared with the spread of the data.
        progress: Whether a long run shows a bar on a terminal.

    Attributes:
        cluster_centers_ (numpy.ndarray): Clusters × features.
        labels_ (numpy.ndarray): The cluster of each sample given to `fit`.
        inertia_ (float): The sum of the samples' squared distances to their centres.
        n_features_in_ (int): The number of features.
        n_iter_ (int): The number of steps taken.
        stop_ (str): Why the fit ended: `"converged"`, `"max_iter"` or `"interrupted"`.
        elapsed_ (float): The seconds that the fleet worked, on its own clock and without uploads.
    """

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
        """Find the clusters.

        On Ctrl-C or at `max_iter`, the model keeps its result so far, with an `UnfinishedWarning`.

        Args:
            X: Samples × features.
            y: Ignored; scikit-learn passes it.
            fleet: The fleet that multiplies.

        Returns:
            The model itself.

        Raises:
            InputError: The data or a parameter cannot be used.
            CapacityError: The boards cannot hold the data.
            BoardError: Too few boards answer.
        """
        estimator.check_fleet(fleet)
        check_number("tol", self.tol)
        check_whole("max_iter", self.max_iter)
        samples = as_samples(X)
        origin = samples.mean(axis=0)  # Uncentred centres would lose precision when rounded.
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
        """Assign samples to their nearest centres, on the host.

        Args:
            X: Samples × features.

        Returns:
            The index of each sample's cluster.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The samples are not finite, or their features are not as many as in `fit`.
        """
        samples, origin = self._as_known(X), self.cluster_centers_.mean(axis=0)
        centres = self.cluster_centers_ - origin
        return _nearest((samples - origin) @ centres.T, centres)

    def _start(self, samples: Floats) -> Floats:
        """Return the starting centres: those given, or a k-means++ draw."""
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
    """Return each cluster's mean. An empty one takes a sample that is far from its own centre."""
    sums, counts = np.zeros_like(centres), np.bincount(labels, minlength=len(centres))
    np.add.at(sums, labels, samples)
    if empty := np.count_nonzero(counts == 0):
        distances = np.square(samples - centres[labels]).sum(axis=1)
        sums[counts == 0] = samples[np.argsort(-distances)[:empty]]
    return sums / np.maximum(counts, 1)[:, None]
