"""The stream of features that `dotswarm record` writes to a file."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from dotswarm._common.errors import BoardError
from dotswarm._common.wording import listed
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._numeric.arrays import Array

from .sampler import Sampler, Window, sensing_group
from .sampling import Sampling

_log = logging.getLogger(__name__)

_MOST_DROPPED = 10  # Windows in a row.

# When a window began, in seconds since 1970, and its features by board name.
Features: TypeAlias = tuple[float, dict[str, Array]]


@contextmanager
def feature_stream(
    fleet: Fleet, sampling: Sampling, error: float | None
) -> Iterator[tuple[dict[str, int], Iterator[Features]]]:
    """Set up every board that has a sensor, and give its count of channels and the windows.

    A window that lacks a board is dropped, with a note. With an `error`, features are compressed.
    """
    with sensing_group(session_of(fleet)) as group:
        sampler = Sampler(group, range(len(group.names)), sampling)
        channels = {board.name: count for board, count in sampler.channels.items()}
        yield channels, _whole_windows(sampler, set(channels), error)


class WholeWindows:
    """Decides which windows go into a recording: those that have all of its boards."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._dropped = 0

    def accepts(self, features: dict[str, Array]) -> bool:
        """Say whether a window is whole. Note one that is not, and raise after too many."""
        absent = listed(sorted(self._names - features.keys()))
        self._dropped = self._dropped + 1 if absent else 0
        if self._dropped >= _MOST_DROPPED:
            raise BoardError(
                f"{self._dropped} windows in a row lack {absent}. "
                "Check the sensors, power and link."
            )
        if absent:
            _log.warning("Dropped a window that lacks %s.", absent)
        return not absent


def _whole_windows(sampler: Sampler, names: set[str], error: float | None) -> Iterator[Features]:
    def fetch(window: Window) -> Features:
        return window.time, {board.name: row for board, row in sampler.features(window).items()}

    whole = WholeWindows(names)
    return (window for window in sampler.windows(fetch, error) if whole.accepts(window[1]))
