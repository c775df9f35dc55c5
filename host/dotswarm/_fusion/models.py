"""FusionClassifier and FusionRegressor: one prediction from several boards' views of a thing."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    RegressorMixin,
    TransformerMixin,
    is_classifier,
)

from dotswarm._algorithms import estimator
from dotswarm._algorithms.bulk import REMOVE_THEM, named, warn_of_outliers
from dotswarm._common.callers import outside_level
from dotswarm._common.errors import InputError, MissingBoardsWarning
from dotswarm._common.exports import public
from dotswarm._common.wording import listed
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._nn.layers import EMBEDDING_STEPS, FINE_STEPS, IntegerEncoder
from dotswarm._nn.network import POOLINGS, Network, pool
from dotswarm._nn.training import TrainingOptions, softmax, temperature, train
from dotswarm._numeric.arrays import Array, Floats, Singles
from dotswarm._numeric.names import Names, by_name, column_names
from dotswarm._pooling.board_group import BoardGroup
from dotswarm_protocol import encoders

from . import model_files
from .base import SensingModel, ViewsModel
from .detector import AnomalyDetector
from .fitted import Fitted, FittedDetector
from .fleet_training import FleetTraining
from .inference import EncoderInput, encode_on_fleet
from .readings import has_readings
from .scales import Scale, fences
from .views import Views

_TARGET_REACH = 5  # A target is an outlier this many ranges beyond the others.


# scikit-learn's wrapper of `transform` would rename its first argument.
@dataclass(eq=False, repr=False)
class _Fusion(TransformerMixin, ViewsModel[Fitted], ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """What the fusion classifier and regressor share: parameters, training and pooling."""

    embedding: int = 32
    pooling: str = "max"
    hidden: Sequence[int] = (64,)
    head: Sequence[int] = (128,)
    steps: int = 2000
    dropout: float = 0.15
    noise: float = 0.3
    seed: int = 0
    _: KW_ONLY
    views: Any = None
    fleet: Fleet | str | None = None

    _target_names = None  # The column names of the targets in fit, if they were a frame.

    def fit(
        self,
        views: Any,
        y: Any,
        fleet: Fleet | str | None = None,
        mode: str = "auto",
        *,
        sample_weight: Any = None,
    ) -> Self:
        """Train the encoders and the head.

        Args:
            views: An array for each board, with a row for each sample: in a list by board number,
                or in a dict by board name. Or one table, which the parameter `views` divides.
            y: The target of each sample.
            fleet: With one, each board trains its own encoder, and the host only the head.
            mode: How the boards pool, as for `Fleet.pool`.
            sample_weight: How much each sample counts, from 0. By default, 1.

        Returns:
            The model itself.

        Raises:
            InputError: A parameter is invalid, or the views and targets do not match.
            CapacityError: A board cannot hold its encoder and its samples.
        """
        self._check_params()
        fleet = self._chosen(fleet, mode)
        if fleet is not None and self.pooling != "max":
            raise InputError(f"A fleet trains by max pooling. Fit {self.pooling} without one.")
        given, names, table = self._training_views(views)
        arrays = given.for_training()
        truth = self._checked_truth(y, given.rows, len(arrays[0]))
        weights = estimator.checked_weights(sample_weight, given.rows, len(truth))
        kept = weights > 0
        arrays, weights = [view[kept] for view in arrays], weights[kept]
        shares = (weights / weights.mean()).astype(np.float32)
        targets, meaning = self._as_targets(truth[kept])
        known = given.presence()[:, kept]
        scales = [
            self._scale(
                view[has], targets[has], given.columns[n], repr(names[n]) if names else str(n)
            )
            for n, (view, has) in enumerate(zip(arrays, known, strict=True))
        ]
        rng = np.random.default_rng(self.seed)
        network = Network.drawn(
            [view.shape[1] for view in arrays],
            [*self.hidden, self.embedding],
            [*self.head, targets.shape[1]],
            self.pooling,
            rng,
        )
        samples = [scale.to_integers(view) for scale, view in zip(scales, arrays, strict=True)]
        options = TrainingOptions(self.steps, self.dropout, self.noise, known=known)
        if fleet is None:
            inputs: list[Singles] = [view / np.float32(FINE_STEPS) for view in samples]
            train(network, inputs, targets, self._link, options, rng, shares)
        else:
            with estimator.connected(fleet) as boards:
                group = BoardGroup(session_of(boards), names or range(len(arrays)), mode)
                training = FleetTraining(group, network)
                missing = training.run(samples, targets, self._link, options, rng, shares)
            if missing:
                warnings.warn(MissingBoardsWarning(missing), stacklevel=outside_level())
        self.fitted_ = Fitted(
            network=network,
            scales=scales,
            names=names,
            columns=given.columns,
            meaning=meaning,
            table=table,
        )
        if is_classifier(self) and has_readings(self.fitted_):
            self.fitted_ = self.fitted_.remembering(arrays, known, truth[kept])
        self._target_names = column_names(y)
        return self

    def transform(self, views: Any, fleet: Fleet | str | None = None, mode: str = "auto") -> Floats:
        """Encode each view, and pool the embeddings.

        Args:
            views: As for `fit`. A view that is None or absent counts as a missing board.
            fleet: The boards that run the encoders. Without one, the host computes the same.
            mode: How the boards pool, as for `Fleet.pool`.

        Returns:
            A row of pooled features for each sample.

        Raises:
            NotFittedError: `fit` has not been called.
            InputError: The views differ from those of `fit`.
        """
        return self._pooled(self._known_views(views), fleet, mode)

    def _pooled(self, given: Views, fleet: Fleet | str | None, mode: str) -> Floats:
        fitted, fleet = self._fitted(), self._chosen(fleet, mode)
        samples = {n: fitted.scales[n].to_integers(one) for n, one in self._in_order(given).items()}
        pooling = fitted.network.pooling
        if fleet is None:
            embeddings, present = fitted.encode(samples), given.presence()
        else:
            inputs = {
                n: EncoderInput(IntegerEncoder(fitted.network.encoders[n]).as_bytes(), own)
                for n, own in samples.items()
            }
            with estimator.connected(fleet) as boards:
                group = BoardGroup(session_of(boards), fitted.boards, mode, pooling)
                embeddings, present = encode_on_fleet(group, inputs, "encoder", fitted.units, 1)
            if missing := [fitted.boards[n] for n in inputs if not present[n].all()]:
                warnings.warn(MissingBoardsWarning(missing), stacklevel=outside_level())
        values = embeddings.astype(np.float32) / EMBEDDING_STEPS
        return pool(values, present, pooling)[0].astype(np.float64)

    @abstractmethod
    def _checked_truth(self, y: Any, rows: Names, count: int) -> Array:
        """Return the user's targets, checked and in the order of the samples."""

    @abstractmethod
    def _as_targets(self, truth: Array) -> tuple[Singles, dict[str, Any]]:
        """Return the outputs to train for, and JSON data that turns outputs back into targets."""

    @abstractmethod
    def _link(self, outputs: Singles) -> Singles:
        """Turn the head's raw outputs into probabilities or values."""

    def _outputs(self, given: Views, fleet: Fleet | str | None, mode: str) -> Floats:
        # In float32, a sample's outputs would depend on the others in its batch.
        outputs = self._fitted().network.decide(self._pooled(given, fleet, mode), {})[0]
        return self._link(outputs).astype(np.float64)

    def _scale(self, view: Floats, targets: Singles, columns: Names, name: str) -> Scale:
        """Return a view's scale, with a warning if heavy tails hide what its columns tell."""
        scale = Scale.fitted(view)
        if not (hidden := scale.hides(view, targets)).any():
            return scale
        places = [f"{column} of view {name}" for column in named(hidden, columns)]
        # A class rarely turns on how far out a value lies, but an amount does.
        if is_classifier(self):
            warn_of_outliers(places, "were clipped, so that the others count", REMOVE_THEM)
            return scale.zoomed(view, hidden)
        warn_of_outliers(places, "the others are too close to tell apart", REMOVE_THEM)
        return scale

    def _check_params(self) -> None:
        def are_sizes(sizes: Any, most: int) -> bool:
            return (
                isinstance(sizes, Sequence)
                and len(sizes) < encoders.MAX_LAYERS
                and all(
                    np.issubdtype(type(size), np.integer) and 0 < int(size) <= most
                    for size in sizes
                )
            )

        units = encoders.MAX_UNITS
        for name, valid, wanted in (
            ("embedding", are_sizes([self.embedding], units), f"from 1 to {units}"),
            ("pooling", self.pooling in POOLINGS, f"one of {listed(POOLINGS)}"),
            ("hidden", are_sizes(self.hidden, units), f"up to 7 sizes of 1 to {units}, as (64,)"),
            ("head", are_sizes(self.head, 4096), "up to 7 sizes of 1 to 4096, as (128,)"),
            ("steps", are_sizes([self.steps], 10**9), "a positive whole number"),
            (
                "dropout",
                isinstance(self.dropout, Real) and 0 <= self.dropout < 1,
                "from 0 to under 1",
            ),
            ("noise", isinstance(self.noise, Real) and 0 <= self.noise <= 8, "from 0 to 8"),
            ("seed", isinstance(self.seed, Integral) and self.seed >= 0, "a whole number from 0"),
        ):
            if not valid:
                raise InputError(f"{name} must be {wanted}; got {getattr(self, name)!r}.")


@public
class FusionClassifier(ClassifierMixin, _Fusion, SensingModel[Fitted]):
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
        self.fitted_ = self._fitted().tempered(held_out_temperature(self, views, y))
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
class FusionRegressor(RegressorMixin, _Fusion):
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
