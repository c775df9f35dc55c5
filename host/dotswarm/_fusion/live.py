"""Runs a model on the boards' own sensors, a window at a time."""

import struct
from collections.abc import Generator, Mapping
from functools import partial

import numpy as np

from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.wording import counted, listed
from dotswarm._core.roster import BoardState, check_role
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._nn.layers import FINE_STEPS, IntegerEncoder
from dotswarm._nn.watch import Verdict
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm._pooling.attendance import Attendance
from dotswarm._pooling.board_group import BoardGroup
from dotswarm._sensing.sampler import Sampler, Window
from dotswarm._sensing.warning_log import WarningLog
from dotswarm_protocol import sensing, watches

from .decisions import AlarmDecider, ClassifierDecider, Reports
from .events import each_once
from .predictions import Prediction


class Predictor:
    """Puts a model's encoders and watches on the boards, and hands their reports to a decider."""

    def __init__(
        self, decider: ClassifierDecider | AlarmDecider, stand_ins: Mapping[str, str]
    ) -> None:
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
        assert self._fitted.sampling is not None
        self._sampling = self._fitted.sampling
        self._warnings = WarningLog()

    def predictions(self, fleet: Fleet, mode: str) -> Generator[Prediction, None, None]:
        """Yield a prediction for each window. Between two, the fleet is free for other calls."""
        decider, views, pooling = self._decider, list(range(len(self._boards))), "max"
        if isinstance(decider, ClassifierDecider):
            network = decider.fitted.network
            # A board that was lost in training has an encoder of zeros, and nothing to say.
            views = [view for view in views if network.encoders[view][0].weights.any()]
            pooling = network.pooling
        session, is_alarm = session_of(fleet), isinstance(decider, AlarmDecider)
        # A number may pass to another board when one is away, so it becomes a name at once.
        names = {board.number: board.name for board in session.master.roster.boards}
        self._boards = [names.get(one, one) if type(one) is int else one for one in self._boards]
        with BoardGroup(session, self._boards, mode, pooling) as group:
            self._warn_of_unused(group)
            shards = partial(self._shards, group)
            sampler = Sampler(group, views, self._sampling, shards, is_quiet=is_alarm)
            events = decider.fitted.events if isinstance(decider, ClassifierDecider) else ()
            predictions = sampler.windows(partial(self._predict, group))
            yield from each_once(predictions, events, self._sampling)

    def _shards(self, group: BoardGroup, board: BoardState, channels: int) -> tuple[bytes, ...]:
        """Return a board's encoder, scales and watch, as STREAM takes them."""
        decider, view, each = self._decider, group.views[board], self._fitted.features_per_channel
        scale, rank = self._fitted.scales[view], struct.pack(sensing.RANK, board.number)
        if len(scale.unit) != channels * each:
            raise BoardError(
                f"Board {board} has {counted(channels, 'channel')}, and had "
                f"{len(scale.unit) // each} in the model's recordings. "
                "Give it the same sensor, or record and train again."
            )
        if isinstance(decider, AlarmDecider):
            check_role(board, "alarms")
            return decider.watch(view).for_sensors(), rank
        pairs = np.column_stack([scale.centre, np.minimum(FINE_STEPS / scale.unit, 1e30)])
        encoder = IntegerEncoder(decider.fitted.network.encoders[view]).as_bytes()
        shards = encoder, rank + pairs.astype("<f4").tobytes()
        if (watch := decider.watch(view)) is None:
            return shards
        if "alarms" not in board.roles:
            self._warnings.warn_once(
                f"Board {board} cannot check its sensor. Run `dotswarm flash` on it."
            )
            return shards
        return *shards, watch.for_sensors()

    def _predict(self, group: BoardGroup, window: Window) -> Prediction:
        self._warn_of_unused(group)
        decider, views = self._decider, group.views
        verdicts = {views[b]: Verdict.of(window.verdicts.get(b, b"")) for b in window.ready}
        unreadable = [view for board, view in views.items() if board.name in window.unreadable]
        reports = Reports(window.time, verdicts, unreadable, window.number * self._sampling.hop)
        if isinstance(decider, AlarmDecider):
            if any(verdict.far for verdict in verdicts.values()):
                # The round hears every board, so the winner is sure even if its report was lost.
                keys, _ = _pooled(group, window, window.ready, 1, watches.KEY_BYTES)
                for view, verdict in verdicts.items():
                    verdicts[view] = verdict._replace(key=max(verdict.key, int(keys[view, 0])))
            return decider.decide(reports)
        trusted = decider.trusted(reports)
        boards = [board for board in window.ready if views[board] in trusted]
        return decider.decide(reports, *_pooled(group, window, boards, decider.fitted.units, 1))

    def _warn_of_unused(self, group: BoardGroup) -> None:
        """Warn of the boards that have a sensor and no place in the model."""
        online = [board for board in group.session.master.roster.boards if board.online]
        names = {board.name for board in online}
        pairs = zip(self._fitted.boards, self._boards, strict=True)
        absent = [name for name, own in pairs if own not in names]
        for board in online:
            if "sensors" in board.roles and not {board.name, board.number} & {*self._boards}:
                remedy = "Record and train with it, to add it"
                if absent and board.name not in absent:
                    remedy = (
                        f"Give it a missing board's place by --stand-in {absent[0]}={board.name}"
                    )
                self._warnings.warn_once(f"The model does not use board {board.name}. {remedy}.")


def _pooled(
    group: BoardGroup, window: Window, boards: list[BoardState], count: int, width: int
) -> tuple[Ints, Mask]:
    """Pool some boards' keys of a window. Return views × keys, and which views took part."""
    try:
        spec = group.round_spec(count, width)
        one = group.pooler.pool_held_keys(Attendance(boards), window.data, spec)
    except BoardError:  # No board is left.
        return np.zeros((len(group.names), count), np.int64), np.zeros(len(group.names), bool)
    keys, present = group.embeddings(one, count)
    return keys[:, 0], present[:, 0]
