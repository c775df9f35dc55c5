"""Warns where a linear fit has missed what only the small difference between some columns tells."""

import warnings

import numpy as np
from scipy.special import expit

from dotswarm._common.callers import outside_level
from dotswarm._common.errors import RoundingWarning
from dotswarm._common.wording import listed
from dotswarm._numeric.arrays import Floats, Mask, is_sparse

from .objective import Objective

# The variances, for features of unit spread, of the combinations that rounding or the tolerance may
# hide. Anything less is an exact dependence, as among one-hot columns.
_FAINT = 1e-13, 1e-4
_MOST_WORK = 10**9  # In multiplications, for the columns' correlations.
_LEAST_GAIN = 0.01  # Of the objective of a constant prediction.


def hidden_columns(objective: Objective, models: Floats, is_varied: Mask) -> Mask:
    """Return the columns of the faint combinations, if using those would clearly improve a model.

    Sparse samples, and very many dense ones, are not examined.
    """
    X, shares = objective.X, objective.shares
    hidden = np.zeros(X.shape[1], bool)
    if is_sparse(X) or X.size * X.shape[1] > _MOST_WORK or np.count_nonzero(is_varied) < 2:
        return hidden
    centred = (X - objective.fit_intercept * (shares @ X))[:, is_varied]
    spreads = np.sqrt(shares @ np.square(centred))
    if not (np.isfinite(spreads) & (spreads > 0)).all():
        return hidden
    scaled = centred / spreads
    variances, axes = np.linalg.eigh((scaled.T * shares) @ scaled)
    if not (is_faint := (variances > _FAINT[0]) & (variances < _FAINT[1])).any():
        return hidden
    # Each is a change of the weights that moves the scores by a unit spread.
    moves = axes[:, is_faint] / np.sqrt(variances[is_faint]) / spreads[:, None]
    for positive, model in zip(objective.positives or [0], models, strict=True):
        step = _better_step(objective, positive, model, is_varied, moves, centred @ moves)
        sizes = np.abs(step) * spreads
        hidden[is_varied] |= sizes > 0.1 * sizes.max()
    return hidden


def warn_of_collinearity(columns: list[str]) -> None:
    """Give a RoundingWarning about nearly collinear columns."""
    text = (
        f"The fit misses what the small difference between {listed(columns)} tells, as they are "
        "nearly collinear. Give that difference a column, or whiten them with PCA(whiten=True)."
    )
    warnings.warn(RoundingWarning(text), stacklevel=outside_level())


def _better_step(
    objective: Objective, positive: int, model: Floats, used: Mask, moves: Floats, scores: Floats
) -> Floats:
    """Return Newton's step among `moves`, which add `scores`; or zeros, if it gains little."""
    signs, shares, penalty = objective.signs(positive), objective.shares, objective.penalty
    margins = objective.margins(objective.X @ model[:-1] + model[-1], positive)
    curvatures = shares * (expit(margins) * expit(-margins) if objective.is_logistic else 1)
    gradient = (signs * objective.slopes(margins)) @ scores + penalty * model[:-1][used] @ moves
    hessian = (scores.T * curvatures) @ scores + penalty * moves.T @ moves
    amounts = -np.linalg.lstsq(hessian, gradient)[0]
    moved = model.copy()
    moved[:-1][used] += moves @ amounts
    gain = objective.value(margins, model) - objective.value(
        margins + signs * (scores @ amounts), moved
    )
    # A constant prediction costs log 2 at most, or half the targets' variance.
    scale = np.log(2) if objective.is_logistic else np.var(objective.targets) / 2
    step: Floats = moves @ amounts * (gain > _LEAST_GAIN * scale > 0)
    return step
