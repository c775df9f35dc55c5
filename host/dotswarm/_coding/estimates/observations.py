"""Gathers the sums of undecoded groups, with their prior, in batches for the estimators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dotswarm._coding.decoder import Evidence
from dotswarm._numeric.arrays import Floats, Ints, Mask

from .priors import Moments

_MOST_ENTRIES = 2**21  # In the covariance matrices of one batch.
# Larger groups ignore their partial sums, which would take a solve for each vector.
_MOST_ROWS_WITH_PARTS = 256


@dataclass(frozen=True)
class Observations:
    """The sums that arrived for some groups with one generator, and what the prior expected.

    The axes are g for groups, n for coded rows, k for sources, s for slices, v for vectors.
    """

    generator: Ints  # n k
    sources: Ints  # g k
    values: Ints  # g n v: the sums over the slices that are done.
    done: Mask  # g n s
    scales: Floats  # g k
    covariance: Floats  # v s s: of a source's slices, at scale 1.
    means: Floats  # g k v
    residuals: Floats  # g n v: the values, less their means.
    limit: int  # No product is larger in magnitude.


def observe(
    evidence: Evidence, exact: Mask, moments_for: Callable[[int], Moments], slices: int
) -> Iterator[Observations]:
    """Yield `Observations` of the groups that are not fully decoded, in batches of bounded size."""
    if max(batch.coded.shape[1] for batch in evidence.plan.group_batches) > _MOST_ROWS_WITH_PARTS:
        evidence = evidence.of_rows(evidence.slices == (1 << slices) - 1)
    bits, slices = evidence.coarsest(slices)
    moments = moments_for(slices)
    for batch in evidence.plan.group_batches:
        (groups,) = np.nonzero(~exact[batch.sources].all(axis=1))
        generator = batch.solver.generator
        size = max(1, _MOST_ENTRIES // (len(generator) ** 2 * evidence.values.shape[1]))
        for first in range(0, len(groups), size):
            sources, coded = (
                rows[groups[first : first + size]] for rows in (batch.sources, batch.coded)
            )
            done = bits[coded][..., None] >> np.arange(slices) & 1 > 0
            means = moments.means[moments.kinds[sources]]
            mixed = generator.astype(float) @ means.reshape(*sources.shape, -1)
            expected = np.einsum("gns,gnsv->gnv", done, mixed.reshape(*done.shape, -1))
            values = evidence.values[coded]
            yield Observations(
                generator,
                sources,
                values,
                done,
                moments.scales[sources],
                moments.covariance,
                means.sum(axis=2),
                values - expected,
                moments.limit,
            )
