"""Predictions from the boards' own sensors, a window at a time."""

import struct
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from dotswarm._common.errors import BoardError
from dotswarm._common.exports import public
from dotswarm._common.wording import counted
from dotswarm._core.roster import BoardState
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._nn.layers import EMBEDDING_STEPS, FINE_STEPS, IntegerEncoder
from dotswarm._nn.network import pool
from dotswarm._numeric.arrays import Singles
from dotswarm._pooling.board_group import BoardGroup
from dotswarm._sensing.sampler import Sampler, Window
from dotswarm._sensing.sampling import Sampling
from dotswarm_protocol import sensing

from .model_files import Fitted

UNKNOWN = "unknown"


@public
@dataclass(frozen=True)
class Prediction:
    """What a fusion model makes of one window, as `FusionClassifier.infer` yields it.

    Attributes:
        time: The start of the window, in seconds since 1970.
        label: The likeliest class, or `"unknown"` with too few boards or too little confidence.
        confidence: The highest probability.
        probabilities: The probability of each class. It is empty if no board answered.
        missing: The names of the model's boards that took no part.
    """

    time: float
    label: str
    confidence: float
    probabilities: dict[str, float]
    missing: list[str]


@dataclass(frozen=True)
class Predictor:
    """Runs a fitted classifier on live windows: encoders on the boards, the head on the host."""

    fitted: Fitted
    sampling: Sampling
    link: Callable[[Singles], Singles]
    min_boards: int
    min_confidence: float

    def predictions(self, fleet: Fleet, mode: str) -> Generator[Prediction, None, None]:
        """Yield a prediction for each window. Between two, the fleet is free for other calls."""
        session, network = session_of(fleet), self.fitted.network
        # A board that was lost in training has an encoder of zeros, and nothing to say.
        views = [n for n, own in enumerate(network.encoders) if own[0].weights.any()]
        with BoardGroup(session, self.fitted.boards, mode, network.pooling) as group:
            sampler = Sampler(group, views, self.sampling, self._model_shards)
            yield from sampler.windows(partial(self._predict, group))

    def _model_shards(self, board: BoardState, channels: int) -> tuple[bytes, bytes]:
        """Return a board's encoder, and the scales that turn its features into inputs."""
        view = self.fitted.boards.index(board.name)
        scale = self.fitted.scales[view]
        if len(scale.unit) != channels * self.sampling.features:
            raise BoardError(
                f"Board {board} has {counted(channels, 'channel')}, and had "
                f"{len(scale.unit) // self.sampling.features} in the model's recordings. "
                "Give it the same sensor, or record and train again."
            )
        pairs = np.column_stack([scale.centre, np.minimum(FINE_STEPS / scale.unit, 1e30)])
        scales = struct.pack(sensing.RANK, board.number) + pairs.astype("<f4").tobytes()
        return IntegerEncoder(self.fitted.network.encoders[view]).as_bytes(), scales

    def _predict(self, group: BoardGroup, window: Window) -> Prediction:
        network, names = self.fitted.network, [str(board) for board in self.fitted.boards]
        units, one = len(network.encoders[0][-1].bias), None
        with suppress(BoardError):  # No board is left.
            spec = group.round_spec(units)
            one = group.pooler.pool_held_keys(window.attendance, window.data, spec)
        if one is None:
            return Prediction(window.time, UNKNOWN, 0, {}, names)
        embeddings, present = group.embeddings(one, units)
        pooled = pool(embeddings.astype(np.float32) / EMBEDDING_STEPS, present, network.pooling)[0]
        odds = self.link(network.decide(pooled, {})[0])[0].tolist()
        probabilities = dict(zip(self.fitted.meaning["classes"], odds, strict=True))
        label = max(probabilities, key=probabilities.__getitem__)
        if present.sum() < self.min_boards or max(odds) < self.min_confidence:
            label = UNKNOWN
        missing = [name for name, there in zip(names, present[:, 0], strict=True) if not there]
        return Prediction(window.time, label, max(odds), probabilities, missing)
