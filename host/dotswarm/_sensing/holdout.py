"""Turns recordings into samples, and splits those into a training set and a fair test set.

Neighbouring windows are nearly copies, so a random split would flatter any model.
"""

from dataclasses import dataclass

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._numeric.arrays import Array, Mask

from .recordings import Recording

MIN_WINDOWS = 4
_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.25, 0.1, 0.6


@dataclass(frozen=True)
class Dataset:
    """Labelled windows, as a view for each board, with masks of those to train and to test on."""

    views: dict[str, Array]
    labels: Array
    train: Mask
    test: Mask
    held_out: dict[str, str]  # For each label, a description of what the test set took.

    def rows(self, chosen: Mask) -> tuple[dict[str, Array], Array]:
        """Return the views and labels of the windows in a mask."""
        return {name: view[chosen] for name, view in self.views.items()}, self.labels[chosen]


def split(recordings: list[Recording]) -> Dataset:
    """Make a dataset from recordings, holding out about a quarter of each label's windows."""
    if len(setups := {recording.setup: recording.label for recording in recordings}) > 1:
        told = "; ".join(f"{label} has {setup}" for setup, label in setups.items())
        raise InputError(f"The recordings differ: {told}. Train on those of one kind.")
    labels = sorted({recording.label for recording in recordings})
    if len(labels) < 2:
        found = f"{labels[0]} alone" if labels else "no recording"
        raise InputError(
            f"Training needs two labels or more, and there is {found}. "
            "Run `dotswarm record --label NAME` for each."
        )
    ordered, tests, trains, held_out = [], [], [], {}
    for label in labels:
        own = [recording for recording in recordings if recording.label == label]
        train, test, held_out[label] = _hold_out([len(r.windows) for r in own], label)
        ordered += own
        trains.append(train)
        tests.append(test)
    windows = [window for recording in ordered for window in recording.windows]
    return Dataset(
        {name: np.array([window[name] for window in windows]) for name in ordered[0].channels},
        np.repeat([r.label for r in ordered], [len(r.windows) for r in ordered]),
        np.concatenate(trains),
        np.concatenate(tests),
        held_out,
    )


def _hold_out(lengths: list[int], label: str) -> tuple[Mask, Mask, str]:
    """Return one label's training mask, its test mask, and a description of the split."""
    total = sum(lengths)
    if total < MIN_WINDOWS:
        raise InputError(
            f"{label!r} has {counted(total, 'window')}, and needs {MIN_WINDOWS}. Record more."
        )
    # The last recordings, or any one, whichever comes nearest to a quarter of the windows.
    owners = np.repeat(np.arange(len(lengths)), lengths)
    choices = [
        pick(owners, n) for n in range(len(lengths))[::-1] for pick in (np.greater_equal, np.equal)
    ]
    test = min(choices, key=lambda choice: abs(choice.mean() - _SHARE))
    if _LEAST_SHARE <= test.mean() <= _MOST_SHARE:
        return ~test, test, f"{len(set(owners[test]))} of {len(lengths)} recordings"
    start = total - round(total * _SHARE)
    indices = np.arange(total)
    return indices < start - 1, indices >= start, "the last quarter of its time"
