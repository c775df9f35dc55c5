"""Fits a linear model by coded gradients, which the boards compute in 16-bit fixed point."""

from typing import Any

import numpy as np

from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Floats, Mask

from ..descent import minimize
from ..iteration import Iteration
from ..objective import Basis, History, Objective
from .coded import CodedGradient
from .samples import FixedPointSamples


class GradientFit:
    """Puts dense, equally weighted samples on the boards, and minimizes their objective."""

    def __init__(
        self,
        fleet: Fleet,
        objective: Objective,
        varies: Mask,
        code: Any,
        bits: int | None,
        progress: bool,
    ) -> None:
        """Upload the samples. `varies` marks the features that are not constant."""
        self._objective, X, targets = objective, objective.X, objective.targets
        self._origin, self._peak = 0.0, 1.0  # The boards' targets lie within ±1.
        if not objective.is_logistic:
            self._origin = targets.mean() * objective.fit_intercept
            self._peak = np.abs(targets - self._origin).max() or 1
        centre = X.mean(axis=0) * objective.fit_intercept
        spread = np.square(X - centre).mean(axis=0)
        is_used = (spread > 0) & (varies | (not objective.fit_intercept))
        unit = is_used / np.sqrt(np.where(is_used, spread + 4 * objective.penalty, 1))
        self._basis = Basis(centre, np.append(unit, objective.fit_intercept))
        scaled = (targets - self._origin) / self._peak
        samples = FixedPointSamples(X, scaled, objective.is_logistic, bits)
        self._gradient = CodedGradient(fleet, samples, code, progress)

    @property
    def elapsed(self) -> float:
        """The seconds that the fleet has worked so far."""
        return self._gradient.elapsed

    def solve(
        self, positive: int, model: Floats, tol: float, iteration: Iteration, history: History
    ) -> None:
        """Fit the model for one class, or for a regression, and keep `model` up to date."""
        objective, basis = self._objective, self._basis

        def slope(point: Floats) -> Floats:
            """Return the objective's gradient in the basis."""
            w = basis.model(point)
            return basis.gradient(self._gradient(w, positive) + objective.penalty_gradient(w))

        model[-1] = self._origin
        for point in minimize(slope, np.zeros(len(model)), tol, iteration):
            model[:] = self._peak * basis.model(point)
            model[-1] += self._origin
            margins = objective.margins(objective.X @ model[:-1] + model[-1], positive)
            history.note(self.elapsed, positive, objective.value(margins, model))

    def close(self) -> None:
        """Free the samples on the boards."""
        self._gradient.close()
