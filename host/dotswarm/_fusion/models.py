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
from dotswarm._fleet.fleet import Fleet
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
    embedding: int = 32
    pooling: str = "max"
    hidden: Sequence[int] = (64,)
    head: Sequence[int] = (128,)
    steps: int = 2000
    dropout: float = 0.15
    noise: float = 0.3
    seed: int = 0

    def fit(self, views: Any, y: Any, fleet: Fleet | None = None, mode: str = "auto") -> Self:
        """`views` is a list by board number, or a dict by board name.

        With a fleet, each board trains its own encoder, and the host only the head.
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
            with fleet.turn() as backend:
                training = FleetTraining(BoardGroup(backend, names or range(count), mode), network)
                missing = training.run(samples, targets, self._link, options, rng)
            if missing:
                warnings.warn(MissingBoardsWarning(missing), stacklevel=2)
        self.fitted_ = Fitted(network, scales, names, column_names(views, names), meaning)
        return self

    def transform(self, views: Any, fleet: Fleet | None = None, mode: str = "auto") -> Floats:
        """Return the pooled embeddings, which are the same on a fleet and on the host."""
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
            encoded = {
                n: own_input.encoder.encode(own_input.samples) for n, own_input in inputs.items()
            }
            blank = np.zeros_like(next(iter(encoded.values())))
            embeddings = np.stack([encoded.get(number, blank) for number in range(count)])
            present = np.isin(np.arange(count), list(inputs))[:, None].repeat(len(blank), axis=1)
        else:
            with fleet.turn() as backend:
                group = BoardGroup(backend, fitted.boards, mode, pooling)
                embeddings, present = encode_on_fleet(group, inputs)
            if missing := [fitted.boards[n] for n in inputs if not present[n].all()]:
                warnings.warn(MissingBoardsWarning(missing), stacklevel=2)
        values = embeddings.astype(np.float32) / EMBEDDING_STEPS
        return pool(values, present, pooling)[0].astype(np.float64)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file for `dotswarm.load_model`."""
        model_files.write(Path(path), type(self).__name__, self.get_params(), self._fitted())

    @abstractmethod
    def _as_targets(self, y: Any) -> tuple[Singles, dict[str, Any]]:
        """Return what the outputs should be, and what turns them back, fit for JSON."""

    @abstractmethod
    def _link(self, outputs: Singles) -> Singles: ...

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
    """An encoder on each board, pooling, and a head on the host. docs/fusion.md has the details."""

    _MEANING: ClassVar = {"classes"}

    @property
    def classes_(self) -> Array:
        return np.array(self._fitted().meaning["classes"])

    @property
    def sampling_(self) -> Sampling | None:
        """How the windows were sampled, for a model that `dotswarm train` made."""
        return self._fitted().sampling

    @sampling_.setter
    def sampling_(self, sampling: Sampling) -> None:
        self.fitted_ = replace(self._fitted(), sampling=sampling)

    def infer(
        self, fleet: Fleet, mode: str = "auto", min_boards: int = 1, min_confidence: float = 0
    ) -> Generator[Prediction, None, None]:
        """Yield a prediction for each window that the boards sample from their own sensors."""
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
        return self._outputs(views, fleet, mode)

    def predict(self, views: Any, fleet: Fleet | None = None, mode: str = "auto") -> Array:
        labels: Array = self.classes_[self._outputs(views, fleet, mode).argmax(axis=1)]
        return labels

    def score(self, views: Any, y: Any, fleet: Fleet | None = None, mode: str = "auto") -> float:
        """Return the accuracy."""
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
    """As FusionClassifier, for a number or a row of numbers a sample."""

    _MEANING: ClassVar = {"centre", "unit"}
    noise: float = 0.0  # It would pull predictions towards the mean.

    def predict(self, views: Any, fleet: Fleet | None = None, mode: str = "auto") -> Floats:
        outputs, meaning = self._outputs(views, fleet, mode), self._fitted().meaning
        centre, unit = np.array(meaning["centre"]), np.array(meaning["unit"])
        predictions: Floats = outputs.reshape(-1, *centre.shape) * unit + centre
        return predictions

    def score(self, views: Any, y: Any, fleet: Fleet | None = None, mode: str = "auto") -> float:
        """Return R², averaged over the outputs."""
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
    """Read what a model's `save` wrote. Nothing in the file is run."""
    kinds = {kind.__name__: kind for kind in (FusionClassifier, FusionRegressor)}
    meanings = {name: kind._MEANING for name, kind in kinds.items()}
    kind, params, fitted = model_files.read(Path(path), meanings)
    model: FusionClassifier | FusionRegressor = kinds[kind]().set_params(**params)
    model.fitted_ = fitted
    return model
