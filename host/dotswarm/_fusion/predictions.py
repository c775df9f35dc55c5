"""Predictions from the boards' own sensors, a window at a time."""

import struct
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dotswarm._common.errors import BoardError
from dotswarm._common.exports import public
from dotswarm._common.wording import counted
from dotswarm._core.roster import BoardState
from dotswarm._fleet.fleet import Fleet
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
    time: float  # The start of its window, in seconds since 1970.
    label: str  # Or "unknown".
    confidence: float  # The highest probability.
    probabilities: dict[str, float]  # Empty if no board answered.
    missing: list[str]  # The names of the model's boards that took no part.


@dataclass(frozen=True)
class Predictor:
    fitted: Fitted
    sampling: Sampling
    link: Callable[[Singles], Singles]
    min_boards: int
    min_confidence: float

    def predictions(self, fleet: Fleet, mode: str) -> Generator[Prediction, None, None]:
        """Between two predictions, the fleet is free for other calls."""
        with fleet.turn() as backend:
            group = BoardGroup(backend, self.fitted.boards, mode, self.fitted.network.pooling)
        # A board that was lost in training has an encoder of zeros, and nothing to say.
        views = [n for n, own in enumerate(self.fitted.network.encoders) if own[0].weights.any()]
        with group:
            with fleet.turn():
                windows = Sampler(group, views, self.sampling, self._model_shards).windows()
            while True:
                with fleet.turn():
                    if (window := next(windows, None)) is None:
                        return
                    prediction = self._predict(group, window)
                yield prediction

    def _model_shards(self, board: BoardState, channels: int) -> tuple[bytes, bytes]:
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
            one = group.pooler.settle(window.ready, window.data, group.round_spec(units))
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
