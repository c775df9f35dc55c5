"""What a linear model minimizes, and the coordinates in which that is well conditioned."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from dotswarm._numeric.arrays import Floats


@dataclass(frozen=True)
class Objective:
    """The weighted mean of the samples' losses, plus an L2 penalty.

    The loss is logistic if there are `positives`, and otherwise half the squared error. A model is
    a vector with a weight for each feature, and the intercept last, which is not penalized.
    """

    X: Any  # Samples × features, dense or CSR.
    targets: Floats  # With `positives`, class numbers.
    shares: Floats  # Each sample's weight. They are positive, and add up to 1.
    penalty: float
    fit_intercept: bool
    positives: list[int] | None  # The classes that each get a model, against the rest.

    @classmethod
    def of(
        cls,
        X: Any,
        targets: Floats,
        weights: Floats,
        alpha: float,
        fit_intercept: bool,
        positives: list[int] | None = None,
    ) -> "Objective":
        """Return the weighted sum of losses, with a penalty of strength `alpha`, as a mean."""
        if not (kept := weights > 0).all():
            X, targets, weights = X[kept], targets[kept], weights[kept]
        total = weights.sum()
        return cls(X, targets, weights / total, alpha / total, bool(fit_intercept), positives)

    @property
    def is_logistic(self) -> bool:
        """Whether the loss is logistic."""
        return self.positives is not None

    def margins(self, scores: Floats, positive: int) -> Floats:
        """Return the argument of each sample's loss: its error, or its score against its class."""
        return self.signs(positive) * scores if self.is_logistic else scores - self.targets

    def signs(self, positive: int) -> Floats:
        """Return the derivative of each margin by its score."""
        return np.where(self.is_logistic & (self.targets == positive), -1.0, 1.0)

    def slopes(self, margins: Floats) -> Floats:
        """Return the derivative of the objective by each margin."""
        slopes: Floats = self.shares * (expit(margins) if self.is_logistic else margins)
        return slopes

    def value(self, margins: Floats, model: Floats) -> float:
        """Return the objective of a model, given its margins."""
        losses = np.logaddexp(0, margins) if self.is_logistic else np.square(margins) / 2
        return float(self.shares @ losses + self.penalty / 2 * model[:-1] @ model[:-1])

    def penalty_gradient(self, model: Floats) -> Floats:
        """Return the gradient of the penalty."""
        return np.append(self.penalty * model[:-1], 0)


@dataclass(frozen=True)
class Basis:
    """A change of coordinates that centres and scales the features, so that units do not matter."""

    centre: Floats
    unit: Floats  # For each weight, and the intercept last. One that must stay at zero has 0.

    def model(self, point: Floats) -> Floats:
        """Convert a point in these coordinates to a model."""
        model = point * self.unit
        model[-1] -= self.centre @ model[:-1]
        return model

    def gradient(self, gradient: Floats) -> Floats:
        """Convert the gradient by a model to that by a point in these coordinates."""
        found: Floats = (gradient - np.append(self.centre, 0) * gradient[-1]) * self.unit
        return found


class History:
    """The sum of all the models' objectives after each step, with the fleet's seconds so far."""

    def __init__(self, objective: Objective) -> None:
        zeros, model = np.zeros(len(objective.targets)), np.zeros(1)
        self._values = {
            positive: objective.value(objective.margins(zeros, positive), model)
            for positive in objective.positives or [0]
        }
        self.steps = [(0.0, sum(self._values.values()))]

    def note(self, elapsed: float, positive: int, value: float) -> None:
        """Record the new objective of the model for one class."""
        self._values[positive] = value
        self.steps.append((elapsed, sum(self._values.values())))
