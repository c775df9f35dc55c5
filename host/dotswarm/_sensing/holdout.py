"""Turns recordings into samples, and splits those into a training set and a fair test set.

Neighbouring windows are nearly copies, so a random split would flatter any model.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._numeric.arrays import Array, Floats, Mask

from .recordings import Recording, check_alike
from .sampling import Sampling

MIN_WINDOWS = 4
_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.25, 0.1, 0.6
_LOG_RUNS = 4  # With so many recordings a label, they count as one log.


class RecordedViews(dict[str, Array]):
    """Each board's view of some windows. The rows of a board that was not there are fillers."""

    def __init__(self, views: dict[str, Array], present: dict[str, Mask]) -> None:
        super().__init__(views)
        self.present = present


@dataclass(frozen=True)
class Dataset:
    """Labelled windows, as a view for each board, with masks of those to train and to test on."""

    views: RecordedViews
    labels: Array
    train: Mask
    test: Mask
    held_out: dict[str, str]  # For each label, a description of what the test set took.
    sampling: Sampling
    columns: dict[str, list[str]]  # The names of the channels, of the boards that have them.
    events: list[str]  # The labels of events that are shorter than a window.

    def rows(self, chosen: Mask, boards: list[str] | None = None) -> tuple[RecordedViews, Array]:
        """Return some boards' views, or all, of the windows in a mask, and the labels.

        A window that has none of those boards is left out.
        """
        boards, present = boards or list(self.views), self.views.present
        chosen = chosen & np.any([present[name] for name in boards], axis=0)
        views = {name: self.views[name][chosen] for name in boards}
        present = {name: present[name][chosen] for name in boards}
        return RecordedViews(views, present), self.labels[chosen]


def split(recordings: list[Recording]) -> Dataset:
    """Make a dataset from recordings, holding out about a quarter of the windows, by time."""
    if not recordings:
        raise InputError("There is no recording. Run `dotswarm record` or `dotswarm import` first.")
    check_alike(recordings, "Train on those of one kind")
    sampling = recordings[0].sampling
    gap = -(-sampling.window // sampling.hop)  # So that no sample is in both parts.
    names = sorted({recording.label for recording in recordings})
    ordered = sorted(recordings, key=lambda recording: recording.label)
    labels = np.repeat([r.label for r in ordered], [len(r.windows) for r in ordered])
    trains, tests, hows = zip(
        *(_hold_out([len(r.windows) for r in ordered if r.label == n], n, gap) for n in names),
        strict=True,
    )
    train, test = np.concatenate(trains), np.concatenate(tests)
    if len(names) > 1 and (by_time := _last_quarter(ordered, labels, gap)):
        (train, test), hows = by_time, ("the last quarter of all the time",) * len(names)

    windows = [window for recording in ordered for window in recording.windows]
    views, present = {}, {}
    for board in dict.fromkeys(board for recording in ordered for board in recording.channels):
        filler = next(window[board] for window in windows if board in window)
        views[board] = np.array([window.get(board, filler) for window in windows], np.float64)
        present[board] = np.array([board in window for window in windows])
    columns = {board: own for recording in ordered for board, own in recording.columns.items()}
    events = sorted({recording.label for recording in ordered if recording.is_event})
    held_out = dict(zip(names, hows, strict=True))
    return Dataset(
        RecordedViews(views, present), labels, train, test, held_out, sampling, columns, events
    )


def _last_quarter(recordings: list[Recording], labels: Array, gap: int) -> tuple[Mask, Mask] | None:
    """Split at one time, if the recordings follow each other, and the labels are well mixed."""
    times: Floats = np.concatenate([recording.times for recording in recordings])
    if len(times) != len(labels):
        return None
    spans = sorted((min(recording.times), max(recording.times)) for recording in recordings)
    if any(end >= start for (_, end), (start, _) in pairwise(spans)):
        return None
    ranks, start = np.argsort(np.argsort(times, kind="stable")), round(len(times) * (1 - _SHARE))
    train, test = ranks < start - gap, ranks >= start
    shares = [test[labels == label].mean() for label in np.unique(labels)]
    # A log's labels come and go by themselves, so its last quarter need not have them all.
    is_log = len(recordings) >= _LOG_RUNS * len(shares)
    is_mixed = np.count_nonzero(shares) > len(shares) / 2 if is_log else min(shares) > 0
    is_fair = is_mixed and max(shares) <= _MOST_SHARE
    return (train, test) if is_fair and set(labels[train]) == set(labels) else None


def _hold_out(lengths: list[int], label: str, gap: int) -> tuple[Mask, Mask, str]:
    """Return one label's training mask, its test mask, and a description of the split."""
    total = sum(lengths)
    if total < MIN_WINDOWS:
        raise InputError(
            f"{label!r} has {counted(total, 'window')}, and needs {MIN_WINDOWS}. Record more."
        )
    # The last recordings, or else any one: whichever come nearest to a quarter of the windows.
    edges, count, indices = np.cumsum([0, *lengths]), len(lengths), np.arange(total)
    firsts = np.arange(count)[::-1]
    for ends in (np.full(count, count), firsts + 1):
        best = np.abs((edges[ends] - edges[firsts]) / total - _SHARE).argmin()
        test = (edges[firsts[best]] <= indices) & (indices < edges[ends[best]])
        if _LEAST_SHARE <= test.mean() <= _MOST_SHARE:
            return ~test, test, f"{ends[best] - firsts[best]} of {count} recordings"
    start = total - round(total * _SHARE)
    return indices < max(1, start - gap), indices >= start, "the last quarter of its time"
