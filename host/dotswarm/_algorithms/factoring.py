"""Blocked LU. The host factors each narrow panel, and the boards update the rest."""

from typing import Any

import numpy as np

from dotswarm._common.arguments import check_whole
from dotswarm._common.exports import public
from dotswarm._common.progress import progress as bar
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats

from . import estimator


@public
def lu(
    A: Any,
    fleet: Fleet,
    *,
    block: int = 16,
    bits: int = 32,
    code: Any = "auto",
    progress: bool = True,
) -> tuple[Floats, Floats, Floats]:
    """Return P, L and U with `A = P @ L @ U`, by partial pivoting, as `scipy.linalg.lu` does."""
    from scipy import linalg  # SciPy is slow to import.

    estimator.check_fleet(fleet)
    check_whole("block", block)
    work = estimator.as_samples(A).copy()
    order, steps = np.arange(len(work)), min(work.shape)
    with bar("LU", steps, progress) as advance:
        for start in range(0, steps, block):
            end = min(start + block, steps)
            indices, lower, upper = linalg.lu(work[start:, start:end], p_indices=True)
            moved = start + np.argsort(indices)
            work[start:], order[start:] = work[moved], order[moved]
            work[start:, start:end] = np.tril(lower, -1)
            work[start:end, start:end] += upper
            right = work[start:end, end:]
            right[:] = linalg.solve_triangular(lower[: end - start], right, lower=True)
            if work[end:, end:].size:
                with fleet.load(lower[end - start :], code, bits, progress=progress) as panel:
                    work[end:, end:] -= panel @ right
            advance(end - start)
    lower = np.tril(work[:, :steps], -1) + np.eye(len(work), steps)
    return np.eye(len(work))[:, order], lower, np.triu(work[:steps])
