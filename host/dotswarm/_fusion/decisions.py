"""Turns what the boards report of a window into a prediction. Nothing here talks to a board."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dotswarm._nn.layers import EMBEDDING_STEPS
from dotswarm._nn.network import pool
from dotswarm._nn.training import softmax
from dotswarm._nn.watch import Verdict, Watch, split_key
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm._sensing.recordings import UNKNOWN
from dotswarm_protocol import sensing

from .fitted import Fitted, FittedDetector, FittedViews
from .novelty import NoveltyCheck
from .predictions import ANOMALY, Prediction, SensorFault


@dataclass(frozen=True)
class Reports:
    """What the host has heard of one window, by the numbers of the views."""

    time: float
    verdicts: Mapping[int, Verdict]  # Of each board that sampled the window.
    unreadable: Collection[int] = ()  # The views whose sensor gave an error, or no number.
    sample: int = 0  # How many samples of a channel came before the window.


class ClassifierDecider:
    """Decides a classifier's windows, without the boards whose sensors are broken."""

    def __init__(self, fitted: Fitted, min_boards: int, min_confidence: float) -> None:
        self.fitted = fitted
        self._min_boards, self._min_confidence = min_boards, min_confidence
        examples = fitted.examples
        self._novelty = None if examples is None else NoveltyCheck(examples, fitted.network)

    def watch(self, view: int) -> Watch | None:
        """Return the watch for a view's board, if the model has limits."""
        return self.fitted.limits[view].watch() if self.fitted.limits else None

    def trusted(self, reports: Reports) -> list[int]:
        """Return the views whose embeddings are to be pooled."""
        return [view for view, one in reports.verdicts.items() if not (one.far or one.stuck)]

    def decide(self, reports: Reports, embeddings: Ints, present: Mask) -> Prediction:
        """Make the prediction from the embeddings, as views × features, of the `present` views."""
        fitted, network = self.fitted, self.fitted.network
        # Sensors seldom break together. If most are far out, the thing itself has changed.
        far = sum(bool(one.far) for one in reports.verdicts.values())
        is_new = far > max(1, len(reports.verdicts) / 2)
        answered = {*np.flatnonzero(present), *reports.verdicts.keys() - self.trusted(reports)}
        blank = _blank(fitted, reports, answered, not is_new)
        if is_new or not present.any():
            return blank
        values = embeddings[:, None].astype(np.float32) / EMBEDDING_STEPS
        pooled = pool(values, present[:, None], network.pooling)[0]
        odds = softmax(network.decide(pooled, {})[0])[0].tolist()
        probabilities = dict(zip(fitted.meaning["classes"], odds, strict=True))
        label = max(probabilities, key=probabilities.__getitem__)
        is_known = self._novelty is None or self._novelty.is_familiar(pooled[0], present)
        if not is_known or present.sum() < self._min_boards or max(odds) < self._min_confidence:
            label = UNKNOWN
        return replace(blank, label=label, confidence=max(odds), probabilities=probabilities)


class AlarmDecider:
    """Decides an anomaly detector's windows. A stuck channel is left out, but not its board."""

    def __init__(self, fitted: FittedDetector, min_boards: int) -> None:
        self.fitted = fitted
        self._min_boards = min_boards

    def watch(self, view: int) -> Watch:
        """Return the watch for a view's board."""
        return self.fitted.watch(view)

    def decide(self, reports: Reports) -> Prediction:
        """Make the prediction. The board with the highest key wins, and of equals the first."""
        fitted, verdicts = self.fitted, reports.verdicts
        blank = replace(_blank(fitted, reports, verdicts, False), confidence=math.nan)
        if any(one.far for one in verdicts.values()):
            view = max(sorted(verdicts), key=lambda view: verdicts[view].key)
            surprise, feature = map(int, split_key(verdicts[view].key))
            board, channel = (
                str(fitted.boards[view]),
                fitted.channel(view, feature // fitted.features_per_channel),
            )
            score = surprise / fitted.steps
            return replace(blank, label=ANOMALY, score=score, board=board, channel=channel)
        working = sum(
            one.stuck.bit_count() < len(fitted.patience[view]) for view, one in verdicts.items()
        )
        return replace(blank, label=fitted.label) if working >= self._min_boards else blank


def _blank(
    fitted: FittedViews, reports: Reports, answered: Collection[int], far_is_broken: bool
) -> Prediction:
    """Return a prediction of no label, which names the missing boards and the broken sensors."""
    names = [str(board) for board in fitted.boards]
    faults = [SensorFault(names[view], None, "unreadable") for view in sorted(reports.unreadable)]
    for view, verdict in sorted(reports.verdicts.items()):
        for cause, bits in (
            ("stuck", verdict.stuck),
            ("out of range", far_is_broken and verdict.far),
        ):
            channels = [n for n in range(sensing.MAX_CHANNELS) if bits >> n & 1] if bits else []
            faults += [SensorFault(names[view], fitted.channel(view, n), cause) for n in channels]
    # A board whose sensor cannot be read has no window, and so is missing as well.
    missing = [name for view, name in enumerate(names) if view not in answered]
    faulty = list(dict.fromkeys(fault.board for fault in faults))
    return Prediction(reports.time, UNKNOWN, 0, {}, missing, faulty, faults, sample=reports.sample)
