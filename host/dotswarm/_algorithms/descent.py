"""L-BFGS for a convex function, given only a slightly noisy gradient."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import LbfgsInvHessProduct

from dotswarm._numeric.arrays import Floats

from .iteration import Iteration

_MEMORY = 20
_TRIES = 6  # The most step lengths that a line search tries.
_OVERSHOOT = 0.5  # A step may end on an upward slope of this fraction of the downward one.
# Near the tolerance, stop after this many steps without a smaller gradient: rounding dominates.
_PATIENCE = 25


def minimize(
    gradient: Callable[[Floats], Floats], point: Floats, tol: float, iteration: Iteration
) -> Iterator[Floats]:
    """Minimize a function by L-BFGS until its gradient is within `tol`; yield each new point."""
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    slope, least, least_at = gradient(point), np.inf, 0
    for step in iteration:
        if (steepest := np.abs(slope).max()) < least:
            least, least_at = steepest, step
        if steepest <= tol or (step - least_at > _PATIENCE and least < 100 * tol):
            return
        if pairs:
            moves, changes = map(np.array, zip(*pairs, strict=True))
            scale = moves[-1] @ changes[-1] / (changes[-1] @ changes[-1])
            move = -scale * (LbfgsInvHessProduct(moves, scale * changes) @ slope)
        else:
            move = -slope
        for _ in range(_TRIES):
            after = gradient(point + move)
            fall, rise = -slope @ move, after @ move
            if rise <= _OVERSHOOT * fall:
                break
            move *= max(0.1, fall / (fall + rise))
        else:
            if not pairs:
                return  # Not even the gradient leads down.
            pairs.clear()
            continue
        if (after - slope) @ move > 0:
            pairs.append((move, after - slope))
        point, slope = point + move, after
        yield point
