"""What fitting a model produces, which is also what its file stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dotswarm._nn.layers import IntegerEncoder, Layer
from dotswarm._nn.network import Network
from dotswarm._nn.watch import Watch
from dotswarm._numeric.arrays import Array, Floats, Ints, Mask
from dotswarm._sensing.sampling import Sampling

from .limits import Limits
from .novelty import example_rows
from .scales import Scale
from .tables import TableLayout

SURPRISE_STEPS = 16  # A detector's integer steps for each unit of a feature's spread.


@dataclass(frozen=True, kw_only=True)
class FittedViews:
    """What every fitted model knows of its views."""

    scales: list[Scale]
    names: list[str] | None  # Each view's board name. With None, view n belongs to board n.
    columns: list[list[str] | None]  # The column names of each view that was a data frame.
    sampling: Sampling | None = None  # Set if the inputs are features of sensor windows.
    table: TableLayout | None = None  # Set if the views were columns of one table.
    channels: list[list[str] | None] | None = None  # Each view's, if recordings named them.

    @property
    def boards(self) -> Sequence[str | int]:
        """Each view's board, by name or else by number."""
        return self.names or range(len(self.scales))

    @property
    def features_per_channel(self) -> int:
        """The inputs that a channel gives: a window's features, or else its one reading."""
        return self.sampling.features if self.sampling else 1

    def channel(self, view: int, number: int) -> str | int:
        """Return the name of one of a view's channels, or its number if it has none."""
        if self.channels:
            names = self.channels[view]
        else:  # The columns of a sampled view are features, and not channels.
            names = None if self.sampling else self.columns[view]
        return names[number] if names else number


@dataclass(frozen=True, kw_only=True)
class Fitted(FittedViews):
    """A fitted fusion classifier or regressor."""

    network: Network
    meaning: dict[str, Any]  # How to read the outputs: their classes, or a centre and a unit.
    # These serve `infer` alone, and the first release's models have none of them.
    limits: list[Limits] | None = None
    examples: Array | None = None  # Embeddings from training, as views × samples × features.
    events: Sequence[str] = ()  # The labels of events that are shorter than a window.

    @property
    def units(self) -> int:
        """The features of an embedding."""
        return len(self.network.encoders[0][-1].bias)

    def encode(self, samples: Mapping[int, NDArray[np.int16]]) -> Ints:
        """Return the embeddings of some views' samples, as views × samples × features, else 0."""
        count = len(next(iter(samples.values())))
        embeddings = np.zeros((len(self.scales), count, self.units), np.int64)
        for view, own in samples.items():
            embeddings[view] = IntegerEncoder(self.network.encoders[view]).encode(own)
        return embeddings

    def with_limits_and_examples(
        self, views: Sequence[Floats], present: Mask, labels: Array
    ) -> "Fitted":
        """Return the model with the limits and the examples of its training samples."""
        pairs = zip(views, present, strict=True)
        frames = (self.sampling and self.sampling.frames) or 1
        limits = [
            Limits.fitted(view[has], labels[has], self.features_per_channel, frames)
            for view, has in pairs
        ]
        rows = example_rows(labels)
        samples = {n: self.scales[n].to_integers(view[rows]) for n, view in enumerate(views)}
        examples = (self.encode(samples) * present[:, rows, None]).astype(np.uint8)
        return replace(self, limits=limits, examples=examples)

    def with_sampling(self, sampling: Sampling) -> "Fitted":
        """Return the model with its inputs taken as windows' features, and without limits."""
        if sampling == self.sampling:
            return self
        return replace(self, sampling=sampling, limits=None, examples=None)

    def with_temperature(self, temperature: float) -> "Fitted":
        """Return the model with its head's outputs divided by `temperature`."""
        *hidden, last = self.network.head
        head = [*hidden, Layer(last.weights / temperature, last.bias / temperature)]
        return replace(self, network=replace(self.network, head=head))


@dataclass(frozen=True, kw_only=True)
class FittedDetector(FittedViews):
    """A fitted anomaly detector. The unit of a scale is the spread of a feature's moving mean."""

    smoothing: int
    threshold: float  # In those units.
    patience: list[Ints]  # For each view, the most windows that each channel may stand still.
    label: str = "healthy"  # What `infer` calls a window without an anomaly.

    @property
    def steps(self) -> int:
        """The integer steps of a surprise, for each unit of a score."""
        return SURPRISE_STEPS * self.smoothing

    def with_sampling(self, sampling: Sampling) -> "FittedDetector":
        """Return the model with its inputs taken as windows' features, channel by channel."""
        if self.sampling is not None:  # Its patience is already by channel.
            return replace(self, sampling=sampling)
        patience = [own[:: sampling.features] for own in self.patience]
        return replace(self, sampling=sampling, patience=patience)

    def watch(self, view: int) -> Watch:
        """Return the watch that scores a view."""
        scale, limit = self.scales[view], int(np.floor(self.threshold * self.steps))
        steps = SURPRISE_STEPS / scale.unit
        return Watch(scale.centre, steps, self.smoothing, limit, self.patience[view])
