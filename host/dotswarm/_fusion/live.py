"""Runs a model on the boards' own sensors, a window at a time."""

import struct
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np

from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.wording import counted, listed
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.session import Session
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._nn.layers import FINE_STEPS, IntegerEncoder
from dotswarm._nn.watch import Verdict, split_key
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm._pooling.attendance import Attendance
from dotswarm._pooling.board_group import BoardGroup
from dotswarm._sensing.sampler import Sampler, Window
from dotswarm._sensing.warning_log import WarningLog
from dotswarm_protocol import sensing, watches

from .decisions import AlarmDecider, ClassifierDecider, Reports
from .events import each_once
from .fitted import Fitted, FittedDetector
from .predictions import Prediction
from .readings import for_sensors


@dataclass(frozen=True)
class Outcome:
    """A window's prediction, and each board's part in it, by the name that the board has now."""

    prediction: Prediction
    shares: dict[str, float]  # Of the pooled values, the share that came from the board.
    scores: dict[str, float]  # For a detector: the board's highest score, if it reported one.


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
        self.sampling = self._fitted.sampling
        self.events: Sequence[str] = ()  # The labels of events that are shorter than a window.
        self._views, self._pooling = list(range(len(names))), "max"
        if isinstance(decider, ClassifierDecider):
            network = decider.fitted.network
            # A board that was lost in training has an encoder of zeros, and nothing to say.
            self._views = [view for view in self._views if network.encoders[view][0].weights.any()]
            self.events, self._pooling = decider.fitted.events, network.pooling
        self._warnings = WarningLog()

    @property
    def places(self) -> dict[str, str]:
        """For each board that the model uses, by its name now: the name in predictions."""
        return {str(self._boards[view]): str(self._fitted.boards[view]) for view in self._views}

    def predictions(self, fleet: Fleet, mode: str) -> Generator[Prediction, None, None]:
        """Yield a prediction for each window. Between two, the fleet is free for other calls."""
        is_alarm = isinstance(self._decider, AlarmDecider)
        with self.group(session_of(fleet), mode) as group:
            shards = partial(self.shards, group)
            sampler = Sampler(group, self._views, self.sampling, shards, is_quiet=is_alarm)
            predictions = sampler.windows(lambda window: self.predict(group, window).prediction)
            yield from each_once(predictions, self.events, self.sampling)

    def group(self, session: Session, mode: str, others: Sequence[str] = ()) -> BoardGroup:
        """Return a group of the model's boards, and then any `others`, which only sample."""
        # A number may pass to another board when one is away, so it becomes a name at once.
        names = {board.number: board.name for board in session.master.roster.boards}
        self._boards = [names.get(one, one) if type(one) is int else one for one in self._boards]
        others = [name for name in others if name not in self._boards]
        group = BoardGroup(session, [*self._boards, *others], mode, self._pooling)
        self._warn_of_unused(group)
        return group

    def shards(self, group: BoardGroup, board: BoardState, channels: int) -> tuple[bytes, ...]:
        """Return a board's encoder, scales and watch, as STREAM takes them."""
        decider, view, each = self._decider, group.views[board], self._fitted.features_per_channel
        if view not in self._views:
            return ()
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

    def predict(self, group: BoardGroup, window: Window) -> Outcome:
        """Have the boards pool what they made of a window that they still hold, and decide."""
        self._warn_of_unused(group)
        decider = self._decider
        views = {board: view for board, view in group.views.items() if view in self._views}
        ready = [board for board in window.ready if board in views]
        verdicts = {views[b]: Verdict.of(window.verdicts.get(b, b"")) for b in ready}
        unreadable = [view for board, view in views.items() if board.name in window.unreadable]
        reports = Reports(window.time, verdicts, unreadable, window.number * self.sampling.hop)
        if isinstance(decider, ClassifierDecider):
            trusted = decider.trusted(reports)
            boards = [board for board in ready if views[board] in trusted]
            keys, present = self._pooled(group, window, boards, decider.fitted.units, 1)
            shares = _shares(keys, self._pooling)
            named = {board.name: shares[views[board]] for board in ready}
            return Outcome(decider.decide(reports, keys, present), named, {})
        if any(verdict.far for verdict in verdicts.values()):
            # The round hears every board, so the winner is sure even if its report was lost.
            keys, _ = self._pooled(group, window, ready, 1, watches.KEY_BYTES)
            for view, verdict in verdicts.items():
                verdicts[view] = verdict._replace(key=max(verdict.key, int(keys[view, 0])))
        heard = {b.name: verdicts[views[b]].key for b in sorted(ready, key=views.__getitem__)}
        winner = max(heard, key=heard.__getitem__, default=None)
        return Outcome(
            decider.decide(reports),
            {name: float(name == winner) for name in heard},
            {name: int(split_key(key)[0]) / decider.fitted.steps for name, key in heard.items()},
        )

    def _pooled(
        self, group: BoardGroup, window: Window, boards: list[BoardState], count: int, width: int
    ) -> tuple[Ints, Mask]:
        """Pool some boards' keys of a window. Return views × keys, and which views took part."""
        views = len(self._boards)
        try:
            spec = group.round_spec(count, width)
            one = group.pooler.pool_held_keys(Attendance(boards), window.data, spec)
        except BoardError:  # No board is left.
            return np.zeros((views, count), np.int64), np.zeros(views, bool)
        keys, present = group.embeddings(one, count)
        return keys[:views, 0], present[:views, 0]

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


def predictor_for(
    fitted: Fitted | FittedDetector,
    min_boards: int,
    min_confidence: float,
    rate: float | None,
    stand_ins: Mapping[str, str],
) -> Predictor:
    """Return a predictor for a model and the settings of `infer`, or raise InputError."""
    if min_boards not in range(1, len(fitted.boards) + 1):
        raise InputError(
            f"The minimum of boards must be from 1 to the model's {len(fitted.boards)}; "
            f"got {min_boards!r}."
        )
    if not (isinstance(min_confidence, Real) and 0 <= min_confidence <= 1):
        raise InputError(f"The minimum confidence must be from 0 to 1; got {min_confidence!r}.")
    if isinstance(fitted, Fitted):
        decider = ClassifierDecider(for_sensors(fitted, rate), min_boards, min_confidence)
        return Predictor(decider, stand_ins)
    if min_confidence:
        raise InputError(
            "An alarm model gives no confidence, so it takes no minimum confidence. Leave that "
            "out; for fewer alarms, train with a lower --false-alarms."
        )
    return Predictor(AlarmDecider(for_sensors(fitted, rate), min_boards), stand_ins)


def _shares(keys: Ints, pooling: str) -> list[float]:
    """Return each view's share: of the maxima above 0, or with another pooling of the sum."""
    parts = keys.sum(axis=1)
    if pooling == "max":
        parts = np.bincount(keys.argmax(axis=0)[keys.any(axis=0)], minlength=len(keys))
    shares: list[float] = (parts / max(1, parts.sum())).tolist()
    return shares
