"""Labels a series' samples from a column or from spans of time, and then its windows."""

import logging
import re
from collections import Counter
from functools import partial
from pathlib import PurePath
from unicodedata import normalize

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._files.clocks import DAY
from dotswarm._files.names import fold
from dotswarm._files.spans import Spans
from dotswarm._numeric.arrays import Array, Ints

from .sampling import Sampling
from .series import Series

_log = logging.getLogger(__name__)
_WHOLE = re.compile(r"(-?\d+)[.,]0+")


class Labels:
    """The label of each sample of a series, as runs of samples with one label."""

    def __init__(
        self, series: Series, spans: Spans | None, rest: str, spellings: dict[str, str]
    ) -> None:
        """Take the labels from the series' column, then from the spans. Others get `rest`.

        Labels that differ only in case become the one in `spellings`, which gains the new ones.
        """
        tidy = partial(_tidy, spellings)
        rest = tidy(rest)
        codes, numbers = np.zeros(len(series.times), np.int64), {rest: 0}
        if series.labels is not None:
            texts = series.labels.tolist()
            usual_first = [text for text, _ in Counter(texts).most_common()]
            own = {
                text: numbers.setdefault(tidy(text) or rest, len(numbers)) for text in usual_first
            }
            codes = np.array([own[text] for text in texts])
        covered = _covered(series, spans) if spans else []
        self.spans = sum(len(rows) > 0 for rows, _ in covered)  # Those that label any sample.
        for rows, label in covered:
            codes[rows] = numbers.setdefault(tidy(label), len(numbers))
        self._starts = np.flatnonzero(np.r_[True, np.diff(codes) != 0])
        self.lengths: Ints = np.diff(self._starts, append=len(codes))
        self.names: Array = np.array(list(numbers), object)[codes[self._starts]]

    def of_windows(self, firsts: Ints, window: int, events: set[str]) -> Array:
        """Return the label of each window that starts at one of these samples, or "" for none.

        A window has a label if all its samples do, or if it holds half or more of a short event.
        """
        first, last = (
            np.searchsorted(self._starts, firsts + n, "right") - 1 for n in (0, window - 1)
        )
        labels = np.where(first == last, self.names[first], "")
        for start, length, name in zip(self._starts, self.lengths, self.names, strict=True):
            if name in events:
                half = (min(length, window) + 1) // 2
                low, high = np.searchsorted(
                    firsts, [start + half - window, start + length - half + 1]
                )
                labels[low:high] = name
        return labels


def short_events(labels: list[Labels], sampling: Sampling) -> set[str]:
    """Return the labels that mostly last less than a window, amid samples of a commoner one."""
    if not (labels := [one for one in labels if len(one.names) > 1]):
        return set()
    names = np.concatenate([one.names for one in labels])
    lengths = np.concatenate([one.lengths for one in labels])
    own = {name: lengths[names == name] for name in dict.fromkeys(names)}
    commonest = max(own, key=lambda name: own[name].sum())
    return {name for name in own if np.median(own[name]) < sampling.window} - {commonest}


def _tidy(spellings: dict[str, str], label: str) -> str:
    """Return a label's one spelling, however it was typed or saved: 1.0 is the label 1."""
    label = " ".join(normalize("NFC", label).split())
    label = found[1] if (found := _WHOLE.fullmatch(label)) else label
    return spellings.setdefault(fold(label), label)


def _covered(series: Series, spans: Spans) -> list[tuple[Ints, str]]:
    """Return the samples and the label of each span that is about this series."""
    if spans.is_dated and not series.is_dated:
        raise InputError(
            f"{spans.path} has dates, and {series.path} has none that are certain. Give the spans "
            "in seconds, or write the log's dates as 2026-03-02."
        )
    is_on_clock = series.is_dated and (spans.is_dated or spans.is_written)
    if is_on_clock and spans.lacks_zone != series.lacks_zone:
        _log.warning(
            "%s names no time zone, so its times are taken as UTC. If they are local, the labels "
            "are shifted: give each time its zone, as 09:30+01:00, and import to a new file.",
            spans.path if spans.lacks_zone else series.path,
        )
    order = np.argsort(series.times, kind="stable")
    times, origin = series.times[order], 0.0
    if series.is_dated and not spans.is_dated:
        origin = times[0] - (times[0] % DAY if spans.is_written else 0)
    # Half a sample keeps rounding from moving an edge, and lets a span of no length mark a sample.
    half = 0.5 / series.rate
    starts, ends = spans.starts + origin - half, spans.ends + origin - half
    lows, highs = np.searchsorted(times, [starts, np.maximum(ends, starts + 2 * half)])
    own = [
        n
        for n in range(len(lows))
        if spans.files is None
        or PurePath(spans.files[n]).name in (series.path.name, series.path.stem)
    ]
    if outside := sum(lows[n] == highs[n] for n in own):
        _log.warning("%s has no samples in %s.", series.path, counted(int(outside), "span"))
    return [(order[lows[n] : highs[n]], spans.labels[n]) for n in own]
