"""FusionClassifier and FusionRegressor: one prediction from several boards' views of a thing."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from dotswarm._algorithms.estimator import Estimator, accuracy
from dotswarm._algorithms.labels import as_labels
from dotswarm._common.errors import InputError, MissingBoardsWarning, NotFittedError
from dotswarm._common.exports import public
from dotswarm._common.wording import listed
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._nn.layers import EMBEDDING_STEPS, FINE_STEPS, MAX_INPUTS, IntegerEncoder
from dotswarm._nn.network import POOLINGS, Network, pool
from dotswarm._nn.training import TrainingOptions, softmax, train
from dotswarm._numeric.arrays import Array, Floats, Singles, as_finite
from dotswarm._pooling.board_group import BoardGroup
from dotswarm._pooling.schedule import MODES
from dotswarm._sensing.sampling import Sampling
from dotswarm_protocol import encoders

from . import model_files
from .fleet_training import FleetTraining
from .inference import EncoderInput, encode_on_fleet
from .model_files import Fitted
from .predictions import Prediction, Predictor
from .views import Scale, as_views, column_names, count_views


@dataclass(eq=False)
class _Fusion(Estimator, ABC):
    """What the fusion classifier and regressor share: parameters, training and pooling."""

    embedding: int = 32
    pooling: str = "max"
    hidden: Sequence[int] = (64,)
    head: Sequence[int] = (128,)
    steps: int = 2000
    dropout: float = 0.15
    noise: float = 0.3
    seed: int = 0

    def fit(self, views: Any, y: Any, fleet: Fleet | None = None, mode: str = "auto") -> Self:
        """Train the encoders and the head.

        Args:
            views: An array for each board, with a row for each sample: in a list by board number,
                or in a dict by board name.
            y: The target of each sample.
            fleet: With one, each board trains its own encoder, and the host only the head.
            mode: How the boards pool, as for `Fleet.pool`.

        Returns:
            The model itself.

        Raises:
            InputError: A parameter is invalid, or the views and targets do not match.
            CapacityError: A board cannot hold its encoder and its samples.
        """
        self._check_params()
        _check_fleet(fleet, mode)
        if fleet is not None and self.pooling != "max":
            raise InputError(f"A fleet trains by max pooling. Fit {self.pooling} without one.")
        names = list(views) if isinstance(views, Mapping) else None
        count = count_views(views)
        given = as_views(list(views.values()) if names else views, None, count)
        arrays = [view for view in given if view is not None and view.shape[1] <= MAX_INPUTS]
        if len(arrays) != count:
            raise InputError(f"Training needs every view, each of {MAX_INPUTS} inputs at most.")
        targets, meaning = self._as_targets(y)
        if len(targets) != len(arrays[0]):
            raise InputError(
                f"There are {len(arrays[0])} samples and {len(targets)} targets. Give one for each."
            )
        rng, scales = np.random.default_rng(self.seed), [Scale.fitted(view) for view in arrays]
        network = Network.drawn(
            [view.shape[1] for view in arrays],
            [*self.hidden, self.embedding],
            [*self.head, targets.shape[1]],
            self.pooling,
            rng,
        )
        samples = [scale.to_integers(view) for scale, view in zip(scales, arrays, strict=True)]
        options = TrainingOptions(self.steps, self.dropout, self.noise)
        if fleet is None:
            inputs: list[Singles] = [view / np.float32(FINE_STEPS) for view in samples]
            train(network, inputs, targets, self._link, options, rng)
        else:
            group = BoardGroup(session_of(fleet), names or range(count), mode)
            missing = FleetTraining(group, network).run(samples, targets, self._link, options, rng)
            if missing:
                warnings.warn(MissingBoardsWarning(missing), stacklevel=2)
        self.fitted_ = Fitted(network, scales, names, column_names(views, names), meaning)
        return self

    def transform(self, views: Any, fleet: Fleet | None = None, mode: str = "auto") -> Floats:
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
        fitted = self._fitted()
        count, pooling = len(fitted.scales), fitted.network.pooling
        count_views(views)
        _check_fleet(fleet, mode)
        inputs = {}
        for number, view in enumerate(as_views(views, fitted.names, count)):
            if view is None:
                continue
            scale = fitted.scales[number]
            if view.shape[1] != len(scale.unit):
                raise InputError(
                    f"View {number} has {view.shape[1]} inputs, and had {len(scale.unit)} in "
                    "training. Check the order of the views."
                )
            now, then = column_names(views, fitted.names)[number], fitted.columns[number]
            if now and then and now != then:
                raise InputError(
                    f"View {number} has the columns {listed(now)}, and had {listed(then)} in "
                    "training. Give the same, in the same order."
                )
            encoder = IntegerEncoder(fitted.network.encoders[number])
            inputs[number] = EncoderInput(encoder, scale.to_integers(view))

        if fleet is None:
            encoded = {n: own.encoder.encode(own.samples) for n, own in inputs.items()}
            blank = np.zeros_like(next(iter(encoded.values())))
            embeddings = np.stack([encoded.get(number, blank) for number in range(count)])
            present = np.isin(np.arange(count), list(inputs))[:, None].repeat(len(blank), axis=1)
        else:
            group = BoardGroup(session_of(fleet), fitted.boards, mode, pooling)
            embeddings, present = encode_on_fleet(group, inputs)
            if missing := [fitted.boards[n] for n in inputs if not present[n].all()]:
                warnings.warn(MissingBoardsWarning(missing), stacklevel=2)
        values = embeddings.astype(np.float32) / EMBEDDING_STEPS
        return pool(values, present, pooling)[0].astype(np.float64)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a zip file, which `load_model` reads.

        Args:
            path: The file. An existing one is replaced only once the new one is whole.
        """
        model_files.write(Path(path), type(self).__name__, self.get_params(), self._fitted())

    @abstractmethod
    def _as_targets(self, y: Any) -> tuple[Singles, dict[str, Any]]:
        """Return the outputs to train for, and JSON data that turns outputs back into targets."""

    @abstractmethod
    def _link(self, outputs: Singles) -> Singles:
        """Turn the head's raw outputs into probabilities or values."""

    def _outputs(self, views: Any, fleet: Fleet | None, mode: str) -> Floats:
        pooled = self.transform(views, fleet, mode).astype(np.float32)
        return self._link(self._fitted().network.decide(pooled, {})[0]).astype(np.float64)

    def _fitted(self) -> Fitted:
        if not hasattr(self, "fitted_"):
            raise NotFittedError
        return self.fitted_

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
class FusionClassifier(_Fusion):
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
    """

    _MEANING: ClassVar = {"classes"}

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.array(self._fitted().meaning["classes"])

    @property
    def sampling_(self) -> Sampling | None:
        """How the windows were sampled if `dotswarm train` made the model, or else None."""
        return self._fitted().sampling

    @sampling_.setter
    def sampling_(self, sampling: Sampling) -> None:
        self.fitted_ = replace(self._fitted(), sampling=sampling)

    def infer(
        self, fleet: Fleet, mode: str = "auto", min_boards: int = 1, min_confidence: float = 0
    ) -> Generator[Prediction, None, None]:
        """Predict from the boards' own sensors, a window at a time.

        Args:
            fleet: The boards, with the names that they had in the recordings.
            mode: How the boards pool, as for `Fleet.pool`.
            min_boards: With fewer boards in a window, its label is `"unknown"`.
            min_confidence: Below this probability, the label is `"unknown"`.

        Yields:
            A prediction for each window, until a replayed file ends.

        Raises:
            InputError: The model does not come from `dotswarm train`.
            BoardError: None of its boards is online, or one has another sensor than it had.
        """
        fitted = self._fitted()
        _check_fleet(fleet or "none", mode)
        if fitted.sampling is None or fitted.names is None:
            raise InputError("The model was not trained on recordings. Use `dotswarm train`.")
        if min_boards not in range(1, len(fitted.names) + 1):
            raise InputError(
                f"The minimum of boards must be from 1 to the model's {len(fitted.names)}; "
                f"got {min_boards!r}."
            )
        if not (isinstance(min_confidence, Real) and 0 <= min_confidence <= 1):
            raise InputError(f"The minimum confidence must be from 0 to 1; got {min_confidence!r}.")
        predictor = Predictor(fitted, fitted.sampling, self._link, min_boards, min_confidence)
        return predictor.predictions(fleet, mode)

    def predict_proba(self, views: Any, fleet: Fleet | None = None, mode: str = "auto") -> Floats:
        """Return each sample's probability of each class. Its arguments are `transform`'s."""
        return self._outputs(views, fleet, mode)

    def predict(self, views: Any, fleet: Fleet | None = None, mode: str = "auto") -> Array:
        """Return the likeliest label for each sample. Its arguments are `transform`'s."""
        labels: Array = self.classes_[self._outputs(views, fleet, mode).argmax(axis=1)]
        return labels

    def score(self, views: Any, y: Any, fleet: Fleet | None = None, mode: str = "auto") -> float:
        """Return the share of samples whose label `y` the model predicts."""
        return accuracy(self.predict(views, fleet, mode), y, self.classes_)

    def _as_targets(self, y: Any) -> tuple[Singles, dict[str, Any]]:
        classes, numbers = np.unique(as_labels(y), return_inverse=True)
        targets = numbers[:, None] == np.arange(len(classes))
        return targets.astype(np.float32), {"classes": classes.tolist()}

    def _link(self, outputs: Singles) -> Singles:
        return softmax(outputs)


@public
@dataclass(eq=False)
class FusionRegressor(_Fusion):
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
    """

    _MEANING: ClassVar = {"centre", "unit"}
    noise: float = 0.0  # It would pull predictions towards the mean.

    def predict(self, views: Any, fleet: Fleet | None = None, mode: str = "auto") -> Floats:
        """Return the predicted targets of each sample. The arguments are as for `transform`."""
        outputs, meaning = self._outputs(views, fleet, mode), self._fitted().meaning
        centre, unit = np.array(meaning["centre"]), np.array(meaning["unit"])
        predictions: Floats = outputs.reshape(-1, *centre.shape) * unit + centre
        return predictions

    def score(self, views: Any, y: Any, fleet: Fleet | None = None, mode: str = "auto") -> float:
        """Return R² against the true targets `y`, averaged over the outputs."""
        predictions = self.predict(views, fleet, mode)
        truth = as_finite(y, "array of targets")
        if truth.shape != predictions.shape:
            raise InputError(f"The targets' shape is {truth.shape}. Make it {predictions.shape}.")
        errors, spread = np.square(predictions - truth).mean(axis=0), truth.var(axis=0)
        return float(np.mean(1 - errors / np.where(spread > 0, spread, 1)))

    def _as_targets(self, y: Any) -> tuple[Singles, dict[str, Any]]:
        values = as_finite(y, "array of targets").astype(np.float64)
        if values.ndim not in (1, 2) or not values.size:
            raise InputError(f"The targets' shape is {values.shape}. Give a row for each sample.")
        centre, unit = values.mean(axis=0), values.std(axis=0)
        targets = (values - centre) / np.where(unit > 0, unit, 1)
        meaning = {"centre": centre.tolist(), "unit": unit.tolist()}
        return targets.reshape(len(values), -1).astype(np.float32), meaning

    def _link(self, outputs: Singles) -> Singles:
        return outputs


def _check_fleet(fleet: object, mode: str) -> None:
    if not isinstance(fleet, Fleet | None) or mode not in ("auto", *MODES):
        raise InputError(
            f"fleet is from dotswarm.connect, and mode one of {listed(['auto', *MODES])}."
        )


@public
def load_model(path: str | PathLike[str]) -> FusionClassifier | FusionRegressor:
    """Read a fusion model from a file. Nothing in the file is run.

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
    model: FusionClassifier | FusionRegressor = kinds[kind]().set_params(**params)
    model.fitted_ = fitted
    return model
