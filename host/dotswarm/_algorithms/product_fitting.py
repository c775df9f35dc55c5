"""Fits a linear model by two coded products a step, for samples that coded gradients cannot take.

The boards hold the samples and their transpose, dense or sparse, at 16 or 32 bits. One product
gives the scores along a direction, and the other the gradient. The host applies the loss between
them, so it can weigh the samples, and search each line exactly. Outliers need that: they change
the curvature by many orders of magnitude along one line.
"""

from collections import deque
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import diags_array
from scipy.special import expit

from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, is_sparse
from dotswarm._numeric.quantize import MAX_BITS, WHOLE_BITS, or_one

from .bulk import Bulk
from .iteration import Iteration
from .objective import Basis, History, Objective

_MEMORY = 20
_PATIENCE = 20  # The most steps on a gradient that lies within its bound of rounding.
_BLUR = 1000  # Rounding may hide this many times the tolerance before the fit counts as blurred.
_MOST_OFFSET = 8  # In widths. A bulk that lies further from zero wastes too many of 16 bits.
_LONGEST_STEP = 1e12  # In multiples of L-BFGS's own.


class ProductFit:
    """Loads the samples and their transpose, and minimizes their objective by L-BFGS.

    `is_blurred` says afterwards whether rounding kept a fit far from its tolerance.
    """

    def __init__(
        self,
        fleet: Fleet,
        objective: Objective,
        bulk: Bulk,
        has_outliers: bool,
        code: Any,
        progress: bool,
    ) -> None:
        self.elapsed, self.is_blurred = 0.0, False
        self._objective, X = objective, objective.X
        # Sparse samples keep their zeros. Below, a model's intercept is that of the shifted ones.
        self._shift = bulk.centre * (objective.fit_intercept and not is_sparse(X))
        self._X = X = X if is_sparse(X) else X - self._shift
        self._squares = X * X
        self._is_used = (bulk.width > 0) | ((bulk.centre != 0) & (not objective.fit_intercept))
        # Convergence is judged in units of the bulk, so that an outlier cannot loosen it.
        variance = self._moments(objective.shares)[1]
        offset = 0 if objective.fit_intercept else np.square(bulk.centre)
        variance = np.minimum(variance, np.square(bulk.width) + offset)
        self._judging = self._basis(bulk.centre - self._shift, variance, 1)
        self._rows, self._columns = np.ones(X.shape[0]), np.ones(X.shape[1])
        if has_outliers or not is_sparse(X):
            self._columns = or_one(np.sqrt(variance))
            X = X @ diags_array(1 / self._columns)
        if has_outliers:
            # With each row scaled to its own peak, an outlier costs the other rows no precision.
            peaks = abs(X).max(axis=1)
            self._rows = np.maximum(1, peaks.toarray().ravel() if is_sparse(X) else peaks)
            X = diags_array(1 / self._rows) @ X
        is_off_centre = np.abs(bulk.centre - self._shift) > _MOST_OFFSET * bulk.width
        needs_most = has_outliers or (is_off_centre & (bulk.width > 0)).any()
        self._matrix = fleet.load(
            X, code, MAX_BITS if needs_most else WHOLE_BITS, progress=progress
        )
        try:
            self._transpose = self._matrix.T
        except BaseException:
            self.close()
            raise

    def solve(
        self, positive: int, model: Floats, tol: float, iteration: Iteration, history: History
    ) -> None:
        """Fit the model for one class, or for a regression, and keep `model` up to date."""
        objective, point = self._objective, np.zeros(len(model))
        signs = objective.signs(positive)
        if not objective.is_logistic:
            targets = Bulk.of(objective.targets[:, None])
            model[-1] = point[-1] = targets.centre[0] * objective.fit_intercept
            peak = np.abs(objective.targets - point[-1]).max()
            tol *= min(peak, targets.width[0] or peak)
        # Margins are updated by each step's change, so that their rounding shrinks with the steps.
        margins = objective.margins(np.full(len(signs), point[-1]), positive)
        pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        gradient, noise = self._gradient(signs * objective.slopes(margins), point)
        basis, noisy_steps = self._basis_at(margins), 0
        for _ in iteration:
            steepness = np.abs(self._judging.gradient(gradient))
            noisy_steps += bool((steepness <= np.maximum(tol, noise)).all())
            if steepness.max() <= tol or noisy_steps > _PATIENCE:
                self.is_blurred |= bool(noise.max() > _BLUR * tol > 0)
                return
            move = -_inverse_hessian_times(gradient, pairs, basis)
            change = signs * self._scores(move)
            length = self._search(margins, change, point, move)
            if not length:
                if not pairs:  # Not even the gradient leads down.
                    self.is_blurred |= bool(steepness.max() > _BLUR * tol > 0)
                    return
                pairs.clear()
                continue
            point, margins = point + length * move, margins + length * change
            model[:] = np.append(point[:-1], point[-1] - self._shift @ point[:-1])
            before = gradient
            gradient, noise = self._gradient(signs * objective.slopes(margins), point)
            history.note(self.elapsed, positive, objective.value(margins, point))
            if (gradient - before) @ move > 0:
                pairs.append((length * move, gradient - before))
            if objective.is_logistic:
                basis = self._basis_at(margins)

    def close(self) -> None:
        """Free the samples on the boards."""
        self._matrix.close()

    def _scores(self, model: Floats) -> Floats:
        result = self._matrix.compute(model[:-1] * self._columns)
        self.elapsed += result.elapsed
        scores: Floats = result.y * self._rows + model[-1]
        return scores

    def _gradient(self, slopes: Floats, model: Floats) -> tuple[Floats, Floats]:
        """Return the gradient, and the most that rounding moved it in the units of `tol`."""
        result = self._transpose.compute(slopes * self._rows)
        self.elapsed += result.elapsed
        gradient = np.append(result.y * self._columns, slopes.sum())
        noise = np.append(result.bound * self._columns, 1e-14 * np.abs(slopes).sum())
        return gradient + self._objective.penalty_gradient(model), noise * self._judging.unit

    def _search(self, margins: Floats, change: Floats, point: Floats, move: Floats) -> float:
        """Return the multiple of a move that minimizes the objective, or 0 if it leads uphill."""

        def slope(length: float) -> float:
            """Return the objective's derivative along the move."""
            penalty = self._objective.penalty_gradient(point + length * move) @ move
            return float(self._objective.slopes(margins + length * change) @ change + penalty)

        if not slope(0) < 0:
            return 0
        end = 1.0
        while slope(end) < 0:
            if (end := 4 * end) > _LONGEST_STEP:
                return end
        return float(brentq(slope, 0, end, xtol=1e-300, maxiter=1000, disp=False))

    def _basis_at(self, margins: Floats) -> Basis:
        """Return the coordinates in which the objective's curvature by each is 1."""
        curvatures = self._objective.shares
        if self._objective.is_logistic:
            curvatures = curvatures * expit(margins) * expit(-margins)
        total = max(curvatures.sum(), 1e-12)
        centre, variance = self._moments(curvatures / total)
        return self._basis(centre, total * variance, total)

    def _moments(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return each feature's weighted mean and variance; without an intercept, about zero."""
        mean, square = shares @ self._X * self._objective.fit_intercept, shares @ self._squares
        return mean, np.maximum(square - mean * mean, 1e-14 * square)

    def _basis(self, centre: Floats, curvatures: Floats, of_intercept: float) -> Basis:
        has_intercept = self._objective.fit_intercept
        curvatures = np.append(curvatures + self._objective.penalty, of_intercept)
        unit = np.append(self._is_used, has_intercept) / np.sqrt(or_one(curvatures))
        return Basis(centre * has_intercept, unit)


def _inverse_hessian_times(
    gradient: Floats, pairs: deque[tuple[Floats, Floats]], basis: Basis
) -> Floats:
    """Run L-BFGS's two loops. SciPy's cannot start from a basis that changes between steps."""
    found, factors = gradient.copy(), []
    for move, change in reversed(pairs):
        factors.append(move @ found / (move @ change))
        found -= factors[-1] * change
    found = basis.model(basis.gradient(found))
    for move, change in pairs:
        found += (factors.pop() - change @ found / (move @ change)) * move
    return found
