"""Blocked LU. The host factors each narrow panel, and the boards update the rest."""

from typing import Any

import numpy as np

from dotswarm._common.arguments import check_whole
from dotswarm._common.exports import public
from dotswarm._common.memory import check_memory
from dotswarm._common.progress import progress as bar
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, as_matrix

from .inputs import as_samples, check_fleet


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
    """Factor a matrix by blocked LU with partial pivoting, as `scipy.linalg.lu` does.

    The host factors each panel of `block` columns and loads it. The boards multiply the panel into
    the rest of the matrix.

    Args:
        A: An m × n matrix of finite numbers, with up to 100 million entries.
        fleet: The fleet that multiplies.
        block: The columns in a panel.
        bits: The bits to which a panel's entries are rounded, from 2 to 32.
        code: The code for each panel, as in `Fleet.load`.
        progress: Whether a long run shows a bar on a terminal.

    Returns:
        `P`, `L` and `U`, such that `A` is `P @ L @ U` up to rounding. With k = min(m, n), `P` is an
            m × m permutation, `L` is m × k and lower triangular with a unit diagonal, and `U` is k
            × n and upper triangular.

    Raises:
        InputError: The data or a parameter cannot be used.
        CapacityError: The boards cannot hold the data.
        BoardError: Too few boards answer.
    """
    from scipy import linalg  # SciPy is slow to import.

    check_fleet(fleet)
    check_whole("block", block)
    rows = as_matrix(A).shape[0]
    check_memory(16 * rows * rows, f"The permutation of {rows:,} rows", "factor a smaller matrix")
    work = as_samples(A).copy()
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
