"""Trains a model on recordings, and measures it on the windows that were held out."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import confusion_matrix

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Array, Ints, Mask
from dotswarm._sensing.holdout import Dataset, RecordedViews

from .detector import AnomalyDetector
from .limits import patience_of
from .models import FusionClassifier, held_out_temperature
from .predictions import ANOMALY

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """How a model did on the held-out windows."""

    labels: list[str]
    confusion: Ints  # Counts of windows: a row for each true label, a column for each predicted.
    held_out: dict[str, str]  # For each label, which of its windows were held out, in words.

    @classmethod
    def of(cls, data: Dataset, truth: Array, predicted: Array) -> "Evaluation":
        """Count the predictions for each true label. With one label, the other is an anomaly."""
        labels = [*data.held_out, ANOMALY] if len(data.held_out) == 1 else list(data.held_out)
        confusion = confusion_matrix(truth, predicted, labels=labels)[: len(data.held_out)]
        return cls(labels, confusion, data.held_out)

    @property
    def windows(self) -> int:
        """The number of windows that were held out."""
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """The share of the held-out windows that got the right label."""
        return int(np.trace(self.confusion)) / self.windows

    @property
    def balanced_accuracy(self) -> float:
        """The mean over the true labels of the share that was right, in which rare ones count."""
        totals = self.confusion.sum(axis=1)
        return float(np.mean(np.diag(self.confusion)[totals > 0] / totals[totals > 0]))

    def as_json(self) -> dict[str, Any]:
        """Return the evaluation as JSON data."""
        return {
            "labels": self.labels,
            "confusion": self.confusion.tolist(),
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "held_out": self.held_out,
        }


def check_params(*models: FusionClassifier | AnomalyDetector) -> None:
    """Raise the InputError that `fit` would, if a model's parameter is invalid."""
    for model in models:
        model._check_params()


def model_for(
    data: Dataset, classifier: FusionClassifier, detector: AnomalyDetector
) -> FusionClassifier | AnomalyDetector:
    """Choose the detector for recordings of one label, and otherwise the classifier."""
    if data.held_out.keys() == {ANOMALY}:
        raise InputError(f"The only label is {ANOMALY!r}. An alarm learns from healthy recordings.")
    if len(data.held_out) == 1:
        return detector
    for board, present in data.views.present.items():
        if lacking := sorted(data.held_out.keys() - set(data.labels[present])):
            _log.warning(
                "Board %s is in no recording of %s, so the model may be wrong about that while the "
                "board takes part. Record every label with it.",
                board,
                listed(map(repr, lacking)),
            )
    return classifier


def evaluate(
    model: FusionClassifier | AnomalyDetector,
    data: Dataset,
    fleet: Fleet | None = None,
    mode: str = "auto",
    boards: list[str] | None = None,
) -> Evaluation:
    """Train a model on the training part of `data`, with some boards or all, and test it.

    With a fleet, the boards train a classifier's encoders; the test always runs on the host.
    """
    boards = boards or _boards_in(data, data.train, model)
    views, truth = _held_out(data, boards)
    if isinstance(model, AnomalyDetector):
        alarms = model.fit(data.rows(data.train, boards)[0]).predict(views) < 0
        return Evaluation.of(data, truth, np.where(alarms, ANOMALY, truth))
    model.fit(*data.rows(data.train, boards), fleet, mode)
    return Evaluation.of(data, truth, model.predict(views))


def train_and_evaluate(
    model: FusionClassifier | AnomalyDetector, data: Dataset, fleet: Fleet | None, mode: str
) -> Evaluation:
    """Evaluate a model on the held-out part of `data`, then train it again on every window.

    The model is left ready for `infer`. A classifier keeps the calibration of the first training.
    """
    evaluation, sampling = evaluate(model, data, fleet, mode), data.sampling
    every = np.ones(len(data.labels), bool)
    views, labels = data.rows(every, _boards_in(data, every, model))
    channels = [data.columns.get(board) for board in views]
    if isinstance(model, AnomalyDetector):
        own = [view[views.present[board]] for board, view in views.items()]
        model.fitted_ = replace(
            model.fit(views).fitted_,
            sampling=sampling,
            channels=channels,
            patience=[patience_of(view, sampling.features) for view in own],
            label=str(labels[0]),
        )
        return evaluation
    tested, truth = _held_out(data, model.fitted_.names, np.isin(data.labels, model.classes_))
    temperature = held_out_temperature(model, tested, truth)
    fitted = model.fit(views, labels, fleet, mode).fitted_.with_temperature(temperature)
    fitted = replace(fitted, sampling=sampling, channels=channels, events=tuple(data.events))
    present = np.array(list(views.present.values()))
    model.fitted_ = fitted.with_limits_and_examples(list(views.values()), present, labels)
    return evaluation


def rivals(model: FusionClassifier, data: Dataset) -> dict[str, Evaluation]:
    """Evaluate what a classifier must beat, on the same split. Each comes under its description."""
    from sklearn.ensemble import RandomForestClassifier  # It is slow to import.

    truth, taught = data.labels[data.test], data.labels[data.train]
    labels, counts = np.unique(taught, return_counts=True)
    commonest = str(labels[counts.argmax()])
    present = data.views.present
    table = np.hstack(
        [np.where(present[n][:, None], view, np.nan) for n, view in data.views.items()]
    )
    forest = RandomForestClassifier(random_state=model.seed % 2**32)
    forest.fit(table[data.train], taught)
    found = {
        f"Always {commonest!r}": Evaluation.of(data, truth, np.full(len(truth), commonest)),
        "A random forest on all the features": Evaluation.of(
            data, truth, forest.predict(table[data.test])
        ),
    }
    # Only a board that has every held-out window is tested on the same ones.
    alone = [
        board for board in _boards_in(data, data.train, model) if present[board][data.test].all()
    ]
    if alone and len(data.views) > 1:
        singles = {board: evaluate(clone(model), data, boards=[board]) for board in alone}
        best = max(singles, key=lambda board: singles[board].accuracy)
        found[f"The best single board, {best}"] = singles[best]
    return found


def _boards_in(data: Dataset, rows: Mask, model: FusionClassifier | AnomalyDetector) -> list[str]:
    """Return the boards that have enough of these windows to train on, or raise if none has."""
    least = 2 * model.smoothing if isinstance(model, AnomalyDetector) else 1
    counts = {board: int(has[rows].sum()) for board, has in data.views.present.items()}
    if boards := [board for board, count in counts.items() if count >= least]:
        return boards
    raise InputError(
        f"With one label, training needs {least} windows beside the quarter that it holds out, and "
        f"has {counted(max(counts.values()), 'window')}. Record more, or a second label."
    )


def _held_out(
    data: Dataset, boards: list[str] | None, wanted: Mask | bool = True
) -> tuple[RecordedViews, Array]:
    views, truth = data.rows(data.test & wanted, boards)
    if not len(truth):
        raise InputError(
            "The held-out windows have no board in common with the earlier ones. Record each label "
            "again with the boards of today."
        )
    return views, truth
