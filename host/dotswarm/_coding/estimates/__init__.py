"""Estimates for the values that have not been decoded when the deadline comes."""

from collections.abc import Callable

import numpy as np

from dotswarm._coding.decoder import Evidence
from dotswarm._numeric.arrays import Floats, Ints, Mask

from . import multistage
from .linear import lmmse, minimum_norm
from .observations import Observations, observe
from .priors import Moments

# Each decoder returns groups × sources × vectors. The default, lmmse, always runs: it gives the
# standard errors.
DECODERS: dict[str, Callable[[Observations], Floats] | None] = {
    "lmmse": None,
    "minimum-norm": minimum_norm,
    "multistage": multistage.decode,
}


def estimate(
    evidence: Evidence,
    values: Ints,
    exact: Mask,
    moments_for: Callable[[int], Moments],
    slices: int,
    decoder: str,
) -> tuple[Ints, Mask, Floats]:
    """Estimate the `values` that were not decoded; return values, `exact` and standard errors.

    `moments_for(n)` returns the prior for columns that are cut into n slices.
    """
    stderr = np.zeros(values.shape)
    if exact.all():
        return values, exact, stderr
    for seen in observe(evidence, exact, moments_for, slices):
        guess, variance = lmmse(seen)
        if rival := DECODERS[decoder]:
            # Another estimate's squared error is the LMMSE's plus their squared distance.
            best, guess = guess, rival(seen)
            variance = variance + np.square(guess - best)
        unknown = ~exact[seen.sources]
        values[seen.sources[unknown]] = np.rint(np.clip(guess[unknown], -seen.limit, seen.limit))
        stderr[seen.sources[unknown]] = np.sqrt(variance[unknown])
    return values, exact, stderr
