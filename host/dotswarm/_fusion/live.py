"""Runs a model on the boards' own sensors, a window at a time."""

import logging
import struct
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.wording import counted, listed
from dotswarm._core.roster import BoardState
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._nn.layers import FINE_STEPS, IntegerEncoder
from dotswarm._nn.watch import Verdict
from dotswarm._pooling.attendance import Attendance
from dotswarm._pooling.board_group import BoardGroup
from dotswarm._sensing.sampler import Sampler, Window
from dotswarm_protocol import sensing

from .decisions import Alarming, Classifying, Reports
from .predictions import Prediction

_log = logging.getLogger(__name__)


class Predictor:
    """Puts a model's encoders and watches on the boards, and hands their reports to a decider."""

    def __init__(self, decider: Classifying | Alarming, stand_ins: Mapping[str, str]) -> None:
        """`stand_ins` names the board that takes the place of any of the model's."""
        self._decider, self._fitted = decider, decider.fitted
        names = [str(board) for board in self._fitted.boards]
        if strangers := stand_ins.keys() - set(names):
            raise InputError(
                f"The model has no board {listed(sorted(strangers))}. Name one of {listed(names)}."
            )
        self._boards = [stand_ins.get(str(board), board) for board in self._fitted.boards]
        if len(set(self._boards)) < len(names):
            raise InputError("One board would take two places in the model. Give each its own.")
        self._told: set[str] = set()

    def predictions(self, fleet: Fleet, mode: str) -> Generator[Prediction, None, None]:
        """Yield a prediction for each window. Between two, the fleet is free for other calls."""
        decider, views, pooling = self._decider, list(range(len(self._boards))), "max"
        if isinstance(decider, Classifying):
            network = decider.fitted.network
            # A board that was lost in training has an encoder of zeros, and nothing to say.
            views = [view for view in views if network.encoders[view][0].weights.any()]
            pooling = network.pooling
        assert self._fitted.sampling is not None
        with BoardGroup(session_of(fleet), self._boards, mode, pooling) as group:
            self._tell_of_unused(group)
            sampler = Sampler(group, views, self._fitted.sampling, partial(self._shards, group))
            for number, prediction in enumerate(sampler.windows(partial(self._predict, group))):
                if not (isinstance(decider, Classifying) and decider.is_repeat(prediction)):
                    yield replace(prediction, sample=number * self._fitted.sampling.hop)

    def _shards(self, group: BoardGroup, board: BoardState, channels: int) -> tuple[bytes, ...]:
        """Return a board's encoder, and the scales that turn its features into inputs."""
        view, each = group.views[board], self._fitted.each
        scale = self._fitted.scales[view]
        if len(scale.unit) != channels * each:
            raise BoardError(
                f"Board {board} has {counted(channels, 'channel')}, and had "
                f"{len(scale.unit) // each} in the model's recordings. "
                "Give it the same sensor, or record and train again."
            )
        if not isinstance(self._decider, Classifying):
            raise InputError("A detector scores stored samples only. Use its method predict.")
        pairs = np.column_stack([scale.centre, np.minimum(FINE_STEPS / scale.unit, 1e30)])
        scales = struct.pack(sensing.RANK, board.number) + pairs.astype("<f4").tobytes()
        return IntegerEncoder(self._decider.fitted.network.encoders[view]).as_bytes(), scales

    def _predict(self, group: BoardGroup, window: Window) -> Prediction:
        self._tell_of_unused(group)
        decider, views = self._decider, group.views
        verdicts = {views[board]: Verdict(0, 0, 0) for board in window.ready}
        unreadable = [view for board, view in views.items() if board.name in window.unreadable]
        reports = Reports(window.time, verdicts, unreadable)
        if isinstance(decider, Alarming):
            return decider.decide(reports)
        trusted, units = decider.trusted(reports), decider.fitted.units
        embeddings = np.zeros((len(self._boards), 1, units), np.int64)
        present = np.zeros(embeddings.shape[:2], bool)
        with suppress(BoardError):  # No board is left.
            attendance = Attendance(board for board in window.ready if views[board] in trusted)
            one = group.pooler.pool_held_keys(attendance, window.data, group.round_spec(units))
            embeddings, present = group.embeddings(one, units)
        return decider.decide(reports, embeddings[:, 0], present[:, 0])

    def _tell_of_unused(self, group: BoardGroup) -> None:
        """Note, once each, the boards that have a sensor and no place in the model."""
        online = [board for board in group.session.master.roster.boards if board.online]
        places = {place for board in online for place in (board.name, board.number)}
        for board in online:
            is_used = board.name in self._boards or board.number in self._boards
            if not is_used and "sensors" in board.roles and board.name not in self._told:
                self._told.add(board.name)
                pairs = zip(self._fitted.boards, self._boards, strict=True)
                absent = [name for name, own in pairs if own not in places]
                remedy = "Record and train with it, to add it"
                if absent:
                    remedy = (
                        f"To put it in a missing board's place: --stand-in {absent[0]}={board.name}"
                    )
                _log.warning("The model does not use board %s. %s.", board.name, remedy)
