"""The base of the fusion classifier and regressor: their parameters, training and pooling."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import (
    TransformerMixin,
    is_classifier,
)

from dotswarm._algorithms import estimator
from dotswarm._algorithms.outliers import REMOVE_THEM, name_columns, warn_of_outliers
from dotswarm._common.callers import outside_level
from dotswarm._common.errors import InputError, MissingBoardsWarning
from dotswarm._common.wording import listed
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._nn.layers import EMBEDDING_STEPS, FINE_STEPS, IntegerEncoder
from dotswarm._nn.network import POOLINGS, Network, pool
from dotswarm._nn.training import TrainingOptions, train
from dotswarm._numeric.arrays import Array, Floats, Singles
from dotswarm._numeric.names import Names, column_names
from dotswarm._pooling.board_group import BoardGroup
from dotswarm_protocol import encoders

from .base import ViewsModel
from .fitted import Fitted
from .fleet_encoding import EncoderInput, encode_on_fleet
from .fleet_training import FleetTraining
from .readings import has_readings
from .scales import Scale
from .views import Views


# scikit-learn's wrapper of `transform` would rename its first argument.
@dataclass(eq=False, repr=False)
class FusionModel(TransformerMixin, ViewsModel[Fitted], ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A model that encodes each view, pools the embeddings, and decides with a head."""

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
                training = FleetTraining(
                    group, network, samples, targets, self._link, options, shares
                )
                missing = training.run(rng)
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
            self.fitted_ = self.fitted_.with_limits_and_examples(arrays, known, truth[kept])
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
        places = [f"{column} of view {name}" for column in name_columns(hidden, columns)]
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
