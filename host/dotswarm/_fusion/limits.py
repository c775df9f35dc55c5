"""What training saw of each sensor, by which a board tells that one is broken."""

from dataclasses import dataclass

import numpy as np

from dotswarm._nn.watch import Watch, still_windows
from dotswarm._numeric.arrays import Array, Floats, Ints
from dotswarm_protocol import sensing, watches

from .scales import fences

_SPANS = 3  # A feature is far out this many times its range beyond that range.
_LEAST_DECIBELS = 8  # The least range of a band's power.
_LEAST_SHARE = 0.1  # The least range of a mean, as a share of its size.
_SPANS_IF_NEGATIVE = 0.25  # The same for a mean that is negative, and never was in training.
_PATIENCE = 8  # A channel is stuck after this many times its longest stillness in training.
_EVIDENCE = 20  # But only if training lasted this many times as long as that stillness.
_EDGE = 1024  # The input that a feature has at its bound.


@dataclass(frozen=True)
class Limits:
    """The bounds of one view's features, and how long each of its channels may stand still."""

    low: Floats
    high: Floats  # Infinite for a feature that never varied, which the model ignores.
    patience: Ints

    @classmethod
    def fitted(cls, view: Floats, labels: Array, each: int, frames: int) -> "Limits":
        """Compute the limits from a training view, whose channels have `each` features.

        Those are the features of so many frames. What one frame has had, any other may have.
        """
        patience, each = patience_of(view, each), each // frames
        view = (
            view.reshape(len(view), -1, frames, each).swapaxes(1, 2).reshape(len(view) * frames, -1)
        )
        labels = labels.repeat(frames)
        # A sentinel in the training data does not widen the range, but a rare label does.
        floor, ceiling = fences(view, 1)
        is_mean = np.arange(view.shape[1]) % each == 0
        usual = (floor <= view) & (view <= ceiling) | ~is_mean
        ends = [np.quantile(view[labels == one], [0.1, 0.9], axis=0) for one in np.unique(labels)]
        least = np.minimum(np.min(ends, axis=(0, 1)), view.min(axis=0, where=usual, initial=np.inf))
        most = np.maximum(np.max(ends, axis=(0, 1)), view.max(axis=0, where=usual, initial=-np.inf))

        kind = np.arange(view.shape[1]) % each
        span, size = most - least, np.maximum(most, -least)
        # A narrow range says little: a mean may drift by the signal's swing, and a level double.
        swing = np.repeat(most[2::each], each) if each > 1 else 0
        floors = [np.maximum(_LEAST_SHARE * size, swing), size]
        least_span = np.select([kind == 0, kind < sensing.STATISTICS], floors, _LEAST_DECIBELS)
        reach = np.where(span > 0, _SPANS * np.maximum(span, least_span), np.inf)
        low = least - reach
        is_unsigned = (kind == 0) & (least >= 0)
        negative = np.minimum(0, least - _SPANS_IF_NEGATIVE / _SPANS * reach)
        low[is_unsigned] = np.maximum(low, negative)[is_unsigned]
        low, high = (np.tile(one.reshape(-1, each), frames).ravel() for one in (low, most + reach))
        return cls(low, high, patience)

    def watch(self) -> Watch:
        """Return the watch that finds the channels that break these limits."""
        is_bounded = np.isfinite(self.high)
        low, high = np.where(is_bounded, self.low, -1), np.where(is_bounded, self.high, 1)
        steps = is_bounded * 2 * _EDGE / (high - low)
        return Watch((low + high) / 2, steps, 1, _EDGE, self.patience)


def patience_of(view: Floats, each: int) -> Ints:
    """Return the most windows that each channel of a view may stand still, and not be stuck."""
    longest = still_windows(view, each).max(axis=0)
    return np.where(_EVIDENCE * longest <= len(view), _PATIENCE * longest, watches.NEVER)
