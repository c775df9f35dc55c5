"""A watch: the integer arithmetic by which a board scores its features and finds stuck channels.

`dotswarm_protocol.watches` says what it computes. Rows are in the order of time.
"""

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dotswarm._numeric.arrays import Array, Floats, Ints
from dotswarm_protocol import encoders, watches


class Verdict(NamedTuple):
    """What a board's watch makes of one window."""

    key: int  # The highest of a channel that is not stuck.
    far: int  # A bit for each channel whose surprise is over the limit.
    stuck: int  # A bit for each channel that has stood still for too long.

    @classmethod
    def of(cls, tail: bytes) -> "Verdict":
        """Read the tail of a board's report. One without a verdict has found nothing."""
        is_whole = len(tail) == struct.calcsize(watches.VERDICT)
        return cls(*struct.unpack(watches.VERDICT, tail)) if is_whole else cls(0, 0, 0)


@dataclass(frozen=True)
class Watch:
    """One board's watch, which computes on the host what the board does."""

    centre: Floats
    steps: Floats  # The integer steps for each 1.0 of a feature.
    length: int  # How many inputs of a feature are added up.
    limit: int  # The highest surprise that is not far out.
    patience: Ints  # For each channel, the most windows that it may stand still.

    def to_integers(self, view: Floats) -> NDArray[np.int16]:
        """Standardize a view, and round and clip it to a board's inputs."""
        with np.errstate(over="ignore"):
            steps = np.rint((view - self.centre) * self.steps)
        return np.clip(steps, -encoders.MAX_INPUT, encoders.MAX_INPUT).astype(np.int16)

    def keys(self, view: Floats) -> Ints:
        """Return the key of every feature in every row. Inputs before the first row count as 0."""
        totals = np.cumsum(self.to_integers(view), axis=0, dtype=np.int64)
        totals[self.length :] -= totals[: -self.length].copy()
        keys: Ints = np.abs(totals) << watches.FEATURE_BITS | np.arange(view.shape[1])
        return keys

    def verdicts(self, view: Floats) -> list[Verdict]:
        """Return the verdict on each of a board's windows, from its features."""
        channels = len(self.patience)
        each = view.shape[1] // channels
        stuck = still_windows(view, each) > self.patience
        keys = self.keys(np.where(stuck.repeat(each, axis=1), self.centre, view))
        keys = keys.reshape(len(view), channels, each).max(axis=2)
        keys[stuck] = 0
        far, bits = keys >> watches.FEATURE_BITS > self.limit, 1 << np.arange(channels)
        rows = np.column_stack([keys.max(axis=1), far @ bits, stuck @ bits])
        return [Verdict(*row) for row in rows.tolist()]

    def for_samples(self) -> bytes:
        """Serialize the watch for stored samples, whose features all count as one channel."""
        return self._state([watches.NEVER])

    def for_sensors(self) -> bytes:
        """Serialize the watch for a board's own windows, with the scales of their features."""
        pairs = np.column_stack([self.centre, np.minimum(self.steps, 1e30)])
        return self._state(self.patience.tolist()) + pairs.astype("<f4").tobytes()

    def _state(self, patience: list[int]) -> bytes:
        channels, inputs = len(patience), len(self.centre)
        shape = channels, inputs // channels, self.length
        parts = [struct.pack(watches.HEADER, 0, *shape, 0, self.limit)]
        parts += [struct.pack(watches.CHANNEL, most, 0, 0, 0) for most in patience]
        return b"".join(parts).ljust(watches.scales_at(channels, inputs, self.length), b"\0")


def split_key(key: Array | int) -> tuple[Array, Array]:
    """Return the surprise and the feature's number that a key, or each of several, holds."""
    return np.divmod(key, 1 << watches.FEATURE_BITS)


def still_windows(view: Floats, each: int) -> Ints:
    """Return for how many windows each channel has stood still, as rows × channels.

    A channel has `each` features: its mean, and then, unless it is a single reading, its RMS and
    its peak about that mean.
    """
    means = view[:, ::each]
    is_flat = view[:, 2::each] == 0 if each > 1 else np.ones(means.shape, bool)
    rows = np.arange(len(view))[:, None]
    is_new = np.vstack([np.ones_like(is_flat[:1]), (means[1:] != means[:-1]) | ~is_flat[:-1]])
    counts: Ints = is_flat * (1 + rows - np.maximum.accumulate(rows * is_new, axis=0))
    return counts
