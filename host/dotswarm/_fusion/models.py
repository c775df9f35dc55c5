"""FusionClassifier and FusionRegressor: one prediction from several boards' views of a thing."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    RegressorMixin,
)

from dotswarm._algorithms import estimator
from dotswarm._algorithms.outliers import REMOVE_THEM, warn_of_outliers
from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._common.wording import listed
from dotswarm._fleet.fleet import Fleet
from dotswarm._nn.training import softmax, temperature
from dotswarm._numeric.arrays import Array, Floats, Singles
from dotswarm._numeric.names import Names, by_name, column_names

from . import model_files
from .base import SensingModel
from .detector import AnomalyDetector
from .fitted import Fitted, FittedDetector
from .fusion_model import FusionModel
from .scales import fences
from .views import Views

_TARGET_REACH = 5  # A target is an outlier this many ranges beyond the others.


@public
class FusionClassifier(ClassifierMixin, FusionModel, SensingModel[Fitted]):
    """A classifier over several boards' views of one thing, after FedOCS.

    Each board runs a small integer encoder on its own view. The boards pool the embeddings, and a
    head on the host decides. Without some boards it goes on, with a `MissingBoardsWarning`.

    Args:
        embedding: How many features each board's encoder gives, from 1 to 512.
        pooling: How the boards' features are combined: `"max"`, `"mean"` or `"concat"`.
        hidden: The sizes of an encoder's hidden layers, 7 at most, of up to 512 units each.
        head: The sizes of the head's hidden layers, 7 at most, of up to 4,096 units each.
        steps: How many batches to train on.
        dropout: The chance that training leaves a view out of a sample, to prepare for dead boards.
        noise: The noise that training adds to each input, in standard deviations of that input.
        seed: The seed for every random draw in training.
        views: Each board's columns, if the model gets one table: a dict by board name, or a list
            by board number. A column is a name or a position. By default, a table is one view.
        fleet: The fleet or the URL that the methods use if they get none. By default, they run on
            the host. A pickle holds only the URL, and a model's file nothing of it.
    """

    _MEANING: ClassVar = {"classes"}

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.array(self._fitted().meaning["classes"])

    def calibrate(self, views: Any, y: Any) -> Self:
        """Scale the probabilities so that they fit samples that training did not see.

        This is temperature scaling, which changes no label. `dotswarm train` does it by itself.

        Args:
            views: Held-out samples, as for `fit`.
            y: Their labels.

        Returns:
            The model itself.

        Raises:
            InputError: The views differ from those of `fit`, or a label is new.
        """
        self.fitted_ = self._fitted().with_temperature(held_out_temperature(self, views, y))
        return self

    def predict_proba(
        self, views: Any, fleet: Fleet | str | None = None, mode: str = "auto"
    ) -> Floats:
        """Return each sample's probability of each class. Its arguments are `transform`'s."""
        return self._outputs(self._known_views(views), fleet, mode)

    def predict(self, views: Any, fleet: Fleet | str | None = None, mode: str = "auto") -> Array:
        """Return the likeliest label for each sample. Its arguments are `transform`'s."""
        best = self.predict_proba(views, fleet, mode).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels

    def score(
        self,
        views: Any,
        y: Any,
        fleet: Fleet | str | None = None,
        mode: str = "auto",
        *,
        sample_weight: Any = None,
    ) -> float:
        """Return the weighted share of samples whose label `y` the model predicts."""
        given = self._known_views(views)
        predictions = self.classes_[self._outputs(given, fleet, mode).argmax(axis=1)]
        return estimator.accuracy(predictions, self.classes_, y, given.rows, sample_weight)

    def _checked_truth(self, y: Any, rows: Names, count: int) -> Array:
        return estimator.checked_labels(y, rows, count)

    def _as_targets(self, truth: Array) -> tuple[Singles, dict[str, Any]]:
        classes, numbers = np.unique(truth, return_inverse=True)
        targets = numbers[:, None] == np.arange(len(classes))
        return targets.astype(np.float32), {"classes": classes.tolist()}

    def _link(self, outputs: Singles) -> Singles:
        return softmax(outputs)


@public
@dataclass(eq=False, repr=False)
class FusionRegressor(RegressorMixin, FusionModel):
    """A regressor over several boards' views of one thing, for a number or a row of them.

    It works as `FusionClassifier` does, but adds no noise by default.

    Args:
        embedding: How many features each board's encoder gives, from 1 to 512.
        pooling: How the boards' features are combined: `"max"`, `"mean"` or `"concat"`.
        hidden: The sizes of an encoder's hidden layers, 7 at most, of up to 512 units each.
        head: The sizes of the head's hidden layers, 7 at most, of up to 4,096 units each.
        steps: How many batches to train on.
        dropout: The chance that training leaves a view out of a sample, to prepare for dead boards.
        noise: The noise that training adds to each input, in standard deviations of that input.
        seed: The seed for every random draw in training.
        views: Each board's columns, if the model gets one table: a dict by board name, or a list
            by board number. A column is a name or a position. By default, a table is one view.
        fleet: The fleet or the URL that the methods use if they get none. By default, they run on
            the host. A pickle holds only the URL, and a model's file nothing of it.
    """

    _MEANING: ClassVar = {"centre", "unit"}
    noise: float = 0.0  # It would pull predictions towards the mean.

    def predict(self, views: Any, fleet: Fleet | str | None = None, mode: str = "auto") -> Floats:
        """Return the predicted targets of each sample. The arguments are as for `transform`."""
        return self._predicted(self._known_views(views), fleet, mode)

    def score(
        self,
        views: Any,
        y: Any,
        fleet: Fleet | str | None = None,
        mode: str = "auto",
        *,
        sample_weight: Any = None,
    ) -> float:
        """Return the weighted R² against the true targets `y`, averaged over the outputs."""
        given = self._known_views(views)
        predictions = self._predicted(given, fleet, mode)
        truth = self._checked_truth(y, given.rows, len(predictions))
        if truth.size > len(truth):
            truth = by_name(truth.T, column_names(y), self._target_names, "the targets", "fit").T
        return estimator.r_squared(predictions, truth, given.rows, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _predicted(self, given: Views, fleet: Fleet | str | None, mode: str) -> Floats:
        outputs, meaning = self._outputs(given, fleet, mode), self._fitted().meaning
        centre, unit = np.array(meaning["centre"]), np.array(meaning["unit"])
        predictions: Floats = outputs.reshape(-1, *centre.shape) * unit + centre
        return predictions

    def _checked_truth(self, y: Any, rows: Names, count: int) -> Array:
        return estimator.checked_targets(y, rows, count, has_columns=True)

    def _as_targets(self, truth: Array) -> tuple[Singles, dict[str, Any]]:
        table = truth.reshape(len(truth), -1)
        low, high = fences(table, _TARGET_REACH)
        if ((table < low) | (table > high)).any():
            warn_of_outliers(["the targets"], "were clipped", REMOVE_THEM)
            low, high = fences(table, 0.1)
        values = table.clip(low, high).reshape(truth.shape)
        centre, unit = values.mean(axis=0), values.std(axis=0)
        targets = (values - centre) / np.where(unit > 0, unit, 1)
        meaning = {"centre": centre.tolist(), "unit": unit.tolist()}
        return targets.reshape(len(values), -1).astype(np.float32), meaning

    def _link(self, outputs: Singles) -> Singles:
        return outputs


def held_out_temperature(model: FusionClassifier, views: Any, y: Any) -> float:
    """Return the divisor of a classifier's scores that calibrates it on some held-out samples."""
    given, classes = model._known_views(views), model.classes_.tolist()
    scores = model._fitted().network.decide(model._pooled(given, None, "auto"), {})[0]
    truth = estimator.checked_labels(y, given.rows, len(scores)).tolist()
    if new := set(truth) - set(classes):
        raise InputError(f"Give labels that fit had; {listed(map(repr, new))} it had not.")
    return temperature(scores, np.array([classes.index(label) for label in truth]))


@public
def load_model(path: str | PathLike[str]) -> FusionClassifier | FusionRegressor | AnomalyDetector:
    """Read a fusion model or an anomaly detector from a file. Nothing in the file is run.

    Args:
        path: A file from a model's `save`, or from `dotswarm train`.

    Returns:
        The fitted model.

    Raises:
        InputError: The file is missing, damaged, or from a later version of dotswarm.
    """
    kinds = {kind.__name__: kind for kind in (FusionClassifier, FusionRegressor)}
    meanings = {name: kind._MEANING for name, kind in kinds.items()}
    kind, params, fitted = model_files.read(Path(path), meanings)
    if isinstance(fitted, FittedDetector):
        detector = AnomalyDetector().set_params(**params)
        detector.fitted_ = fitted
        return detector
    model: FusionClassifier | FusionRegressor = kinds[kind]().set_params(**params)
    model.fitted_ = fitted
    return model


def load_sensing_model(path: Path) -> FusionClassifier | AnomalyDetector:
    """Read a model that gives labels, or raise InputError."""
    if path.suffix.lower() == ".tflite":
        raise InputError(
            f"{path} is a network, which only `dotswarm infer` and `run` take. "
            "Use a model from `dotswarm train`."
        )
    if isinstance(model := load_model(path), FusionRegressor):
        raise InputError(
            f"{path} is a regressor, and gives no label. Use one from `dotswarm train`."
        )
    return model
