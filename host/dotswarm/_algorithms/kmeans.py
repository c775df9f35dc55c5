"""Lloyd's k-means. The boards multiply the samples by the centres, which is most of the work."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.cluster import kmeans_plusplus

from dotswarm._common.arguments import check_number, check_whole
from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import counted
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, Ints
from dotswarm._numeric.names import Names, by_name, column_names, row_names

from . import estimator
from .bulk import Bulk
from .estimator import FleetMixin
from .iteration import iterating
from .outliers import load_samples


@public
@dataclass(eq=False, repr=False)
class KMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, FleetMixin, BaseEstimator
):
    """k-means clustering by Lloyd's algorithm, from one start.

    In each step the boards multiply the samples by the centres, and the host averages.

    Args:
        n_clusters: The number of clusters, at most the number of samples.
        init: `"k-means++"`, or an array with a row for each starting centre.
        max_iter: The most steps.
        tol: The fit has converged when the centres' squared movement in a step is at most this
            times the features' mean variance, which outliers are not allowed to inflate.
        seed: The seed for k-means++.
        code: The code for the samples, as in `Fleet.load`.
        bits: The bits of a rounded sample, as in `Fleet.load`. By default 8, or 16 or 32 if
            outliers or tight clusters need them.
        progress: Whether a long run shows a bar on a terminal.
        fleet: The fleet that `fit` uses, or a URL to which it connects. By default, the default
            emulator. A pickle holds only the URL.

    Attributes:
        cluster_centers_ (numpy.ndarray): Clusters × features.
        labels_ (numpy.ndarray): The cluster of each sample given to `fit`.
        inertia_ (float): The sum of the samples' squared distances to their centres.
        n_features_in_ (int): The number of features.
        feature_names_in_ (numpy.ndarray): Their names, if `X` had columns named by text.
        n_iter_ (int): The number of steps taken.
        stop_ (str): Why the fit ended: `"converged"`, `"max_iter"` or `"interrupted"`.
        elapsed_ (float): The seconds that the fleet worked, on its own clock and without uploads.
    """

    n_clusters: int = 8
    _: KW_ONLY
    init: Any = "k-means++"
    max_iter: int = 300
    tol: float = 1e-4
    seed: int = 0
    code: Any = "auto"
    bits: int | None = None
    progress: bool = True
    fleet: Fleet | str | None = None

    def fit(
        self, X: Any, y: None = None, *, fleet: Fleet | str | None = None, sample_weight: Any = None
    ) -> Self:
        """Find the clusters.

        On Ctrl-C or at `max_iter`, the model keeps its result so far, with an `UnfinishedWarning`.

        Args:
            X: Samples × features.
            y: Ignored; scikit-learn passes it.
            fleet: A fleet or a URL, in place of the model's own.
            sample_weight: How much each sample counts, from 0. By default, 1.

        Returns:
            The model itself.

        Raises:
            InputError: The data or a parameter cannot be used.
            CapacityError: The boards cannot hold the data.
            BoardError: Too few boards answer.
        """
        check_number("tol", self.tol)
        check_whole("max_iter", self.max_iter)
        samples, names = estimator.checked_samples(X), column_names(X)
        weights = estimator.checked_weights(sample_weight, row_names(X), len(samples))
        check_whole("n_clusters", self.n_clusters)
        distances = len(samples) * min(self.n_clusters, len(samples))
        check_memory(64 * distances, "Each step of k-means", "use fewer samples or clusters")
        kept, weights = samples[weights > 0], weights[weights > 0]
        bulk = Bulk.of(kept)
        centred = kept - bulk.centre  # Uncentred centres would lose precision when rounded.
        # An outlier would inflate the variance, and so end the fit at once.
        tol = self.tol * np.minimum(centred.var(axis=0), np.square(bulk.width)).mean()
        centres, elapsed = self._start(centred, bulk.centre, weights, names), 0.0
        with (
            estimator.connected(fleet, self.fleet) as boards,
            load_samples(
                boards, centred, bulk, self.code, self.bits, names, progress=self.progress
            ) as A,
            iterating("k-means", self.max_iter, self.progress) as iteration,
        ):
            for _ in iteration:
                result = A.compute(centres.T)
                elapsed += result.elapsed
                labels = (np.square(centres).sum(axis=1) - 2 * result.y).argmin(axis=1)
                before, centres = centres, _means(centred, weights, labels, centres)
                if np.square(centres - before).sum() <= tol:
                    break
        estimator.remember_columns(self, X, samples.shape[1])
        self.n_iter_, self.stop_, self.elapsed_ = iteration.steps, iteration.stop, elapsed
        self.cluster_centers_: Floats = centres + bulk.centre
        self.labels_: Ints = cdist(samples, self.cluster_centers_).argmin(axis=1)
        self.inertia_ = float(weights @ cdist(centred, centres, "sqeuclidean").min(axis=1))
        return self

    def predict(self, X: Any) -> Ints:
        """Assign samples to their nearest centres, on the host.

        Args:
            X: Samples × features.

        Returns:
            The index of each sample's cluster.

        Raises:
            NotFittedError: The model has not been fitted.
            InputError: The samples are not finite, or their features are not those of `fit`.
        """
        labels: Ints = self._distances(X).argmin(axis=1)
        return labels

    def transform(self, X: Any) -> Floats:
        """Measure each sample's distance to each centre, on the host.

        Args:
            X: Samples × features.

        Returns:
            Samples × clusters.
        """
        return self._distances(X)

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Return minus the sum of the samples' squared distances to their nearest centres.

        Args:
            X: Samples × features.
            y: Ignored; scikit-learn passes it.
            sample_weight: How much each sample counts.

        Returns:
            A number up to 0, which is higher for a better fit.
        """
        distances = self._distances(X).min(axis=1)
        weights = estimator.checked_weights(sample_weight, row_names(X), len(distances))
        return -float(weights @ np.square(distances))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _distances(self, X: Any) -> Floats:
        distances: Floats = cdist(estimator.known_samples(self, X), self.cluster_centers_)
        return distances

    def _start(self, centred: Floats, origin: Floats, weights: Floats, names: Names) -> Floats:
        """Return the starting centres, less `origin`: those given, or a k-means++ draw."""
        check_whole("seed", self.seed, 0)
        shape = self.n_clusters, centred.shape[1]
        if self.n_clusters > len(centred):
            raise InputError(
                f"There are only {counted(len(centred), 'sample')}. Ask for fewer clusters."
            )
        if not isinstance(self.init, str):
            given = estimator.checked_samples(self.init, "init")
            given = by_name(given.T, column_names(self.init), names, "init", "X").T
            if given.shape == shape:
                return np.asarray(given - origin)
        elif self.init == "k-means++":
            options = {"sample_weight": weights, "random_state": self.seed % 2**32}
            return np.asarray(kmeans_plusplus(centred, self.n_clusters, **options)[0])
        raise InputError(f"init must be 'k-means++', or centres of the shape {shape}.")


def _means(samples: Floats, weights: Floats, labels: Ints, centres: Floats) -> Floats:
    """Return each cluster's mean. An empty one takes a sample that is far from its own centre."""
    sums, totals = np.zeros_like(centres), np.bincount(labels, weights, len(centres))
    np.add.at(sums, labels, samples * weights[:, None])
    if empty := np.count_nonzero(totals == 0):
        distances = np.square(samples - centres[labels]).sum(axis=1)
        sums[totals == 0] = samples[np.argsort(-distances)[:empty]]
    means: Floats = sums / np.where(totals > 0, totals, 1)[:, None]
    return means
