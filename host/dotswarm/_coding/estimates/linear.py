"""Linear estimators: LMMSE from whole and partial sums, and minimum norm from whole sums only."""

import numpy as np

from dotswarm._coding.decoder import distinct_rows
from dotswarm._numeric.arrays import Floats

from .observations import Observations

_JITTER = 1e-10  # Rows that depend on each other make the covariance singular.


def lmmse(seen: Observations) -> tuple[Floats, Floats]:
    """Estimate undecoded sources by linear minimum mean square error; also return the variances.

    Groups with the same arrivals and scales share one solve.
    """
    firsts, numbers = distinct_rows(np.hstack([seen.done.reshape(len(seen.done), -1), seen.scales]))
    heard = seen.done.any(axis=(0, 2))
    generator, done = seen.generator[heard].astype(float), seen.done[firsts][:, None, heard] * 1.0
    total = seen.covariance.sum(axis=(1, 2))
    # With one slice, every vector has the same weights.
    shares = seen.covariance / np.where(total > 0, total, 1)[:, None, None]
    shares = shares if done.shape[-1] > 1 else np.ones((1, 1, 1))

    # The axes are patterns, vectors, coded rows, and then coded rows or sources.
    powers = np.square(seen.scales[firsts])[:, None, None]
    weighted, overlaps = generator * powers, done @ shares
    among = (weighted @ generator.T) * (overlaps @ done.swapaxes(-1, -2))
    across = weighted * overlaps.sum(axis=-1, keepdims=True)
    diagonal = np.einsum("...ii->...i", among)
    diagonal[:] = np.where(diagonal > 0, diagonal * (1 + _JITTER), 1)
    weights = np.linalg.solve(among, across)

    left = np.maximum(powers[:, :, 0] - (weights * across).sum(axis=2), 0)
    residuals = seen.residuals[:, heard].swapaxes(1, 2)[:, :, None]
    moves = (residuals @ weights[numbers])[:, :, 0]
    return seen.means + moves.swapaxes(1, 2), left[numbers].swapaxes(1, 2) * total


def minimum_norm(seen: Observations) -> Floats:
    """Estimate undecoded sources as the values nearest the prior mean that fit the whole rows."""
    whole = seen.done.all(axis=2, keepdims=True)
    guess: Floats = seen.means + np.linalg.pinv(seen.generator * whole) @ (seen.residuals * whole)
    return guess
