"""Measures a classifier on recorded windows that were held out of its training."""

from dataclasses import dataclass

import numpy as np

from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Array, Ints
from dotswarm._sensing.holdout import Dataset
from dotswarm._sensing.sampling import Sampling

from .models import FusionClassifier


@dataclass(frozen=True)
class Evaluation:
    """How a classifier did on the held-out windows."""

    labels: list[str]
    confusion: Ints  # Counts of windows: a row for each true label, a column for each predicted.
    held_out: dict[str, str]  # For each label, which of its windows were held out, in words.

    @property
    def windows(self) -> int:
        """The number of windows that were held out."""
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """The share of the held-out windows that got the right label."""
        return int(np.trace(self.confusion)) / self.windows


def train_and_evaluate(
    model: FusionClassifier, data: Dataset, sampling: Sampling, fleet: Fleet | None, mode: str
) -> Evaluation:
    """Evaluate a model on the held-out part of `data`, then train it again on every window.

    The model is left ready for `infer`, with `sampling` as the way to sample its windows.
    With a fleet, the boards train their own encoders; the evaluation always runs on the host.
    """
    model.fit(*data.rows(data.train), fleet, mode)
    views, truth = data.rows(data.test)
    confusion = _confusion_matrix(truth, model.predict(views), model.classes_)
    evaluation = Evaluation(model.classes_.tolist(), confusion, data.held_out)
    model.fit(data.views, data.labels, fleet, mode)
    model.sampling_ = sampling
    return evaluation


def _confusion_matrix(truth: Array, predicted: Array, labels: Array) -> Ints:
    counts: Ints = (truth[:, None] == labels).T.astype(np.int64) @ (predicted[:, None] == labels)
    return counts
