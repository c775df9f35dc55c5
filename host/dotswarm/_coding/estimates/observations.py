"""The groups that are not wholly known, in batches, beside what was expected of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dotswarm._coding.decoder import Evidence
from dotswarm._numeric.arrays import Floats, Ints, Mask

from .priors import Belief

_MOST_ENTRIES = 2**21  # Of a batch's covariances.
_MOST_ROWS_WITH_PARTS = 256  # In a group. Partial sums take a solve for each vector.


@dataclass(frozen=True)
class Observations:
    """The axes are g for groups, n for coded rows, k for sources, s for slices, v for vectors."""

    generator: Ints  # n k
    sources: Ints  # g k
    values: Ints  # g n v: the sums over the slices that are done.
    done: Mask  # g n s
    scales: Floats  # g k
    covariance: Floats  # v s s: of a source's slices, at scale 1.
    means: Floats  # g k v
    surprises: Floats  # g n v: the values, less their means.
    limit: int


def observe(
    evidence: Evidence, exact: Mask, believe: Callable[[int], Belief], slices: int
) -> Iterator[Observations]:
    if max(batch.coded.shape[1] for batch in evidence.plan.group_batches) > _MOST_ROWS_WITH_PARTS:
        evidence = evidence.of_rows(evidence.slices == (1 << slices) - 1)
    bits, slices = evidence.coarsest(slices)
    belief = believe(slices)
    for batch in evidence.plan.group_batches:
        (groups,) = np.nonzero(~exact[batch.sources].all(axis=1))
        generator = batch.solver.generator
        size = max(1, _MOST_ENTRIES // (len(generator) ** 2 * evidence.values.shape[1]))
        for first in range(0, len(groups), size):
            sources, coded = (
                rows[groups[first : first + size]] for rows in (batch.sources, batch.coded)
            )
            done = bits[coded][..., None] >> np.arange(slices) & 1 > 0
            means = belief.means[belief.kinds[sources]]
            mixed = generator.astype(float) @ means.reshape(*sources.shape, -1)
            expected = np.einsum("gns,gnsv->gnv", done, mixed.reshape(*done.shape, -1))
            values = evidence.values[coded]
            yield Observations(
                generator,
                sources,
                values,
                done,
                belief.scales[sources],
                belief.covariance,
                means.sum(axis=2),
                values - expected,
                belief.limit,
            )
