"""Turns series of samples into recordings, with the features that boards would have computed."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import counted, listed
from dotswarm._files.names import find_column, fold
from dotswarm_protocol import frames, sensing

from .features import features_of
from .labelling import Labels
from .recordings import Recording
from .sampling import Sampling
from .series import Series, is_sound

_log = logging.getLogger(__name__)
_PREFIX = re.compile(r"(.+?)[_./: ]")
_BYTES_A_FEATURE, _BYTES_A_BOARD = 60, 400  # In memory, for a window and its line of text.


def files_in(given: list[Path]) -> list[Path]:
    """Return the given files, with each folder's WAV files in its place, in the order of names."""
    files = []
    for path in given:
        found = [path]
        if path.is_dir():
            found = [one for one in sorted(path.rglob("[!.]*")) if is_sound(one) and one.is_file()]
        if not found:
            raise InputError(f"{path} holds no WAV file. Name each log by itself.")
        files += found
    return list(dict.fromkeys(files))


def boards_of(series: Series, wanted: list[str]) -> dict[str, list[str]]:
    """Return each board's channels by name, from texts such as `left=t1,l*` or else from the file.

    Names such as `S1_Temp` tell their board. Channels that tell none all go to one.
    """
    boards: dict[str, list[str]] = {}
    for text in wanted:
        board, _, columns = text.partition("=")
        if not columns:
            raise InputError(f"--board takes NAME=COLUMN,COLUMN, as left=t1,l1; got {text!r}.")
        for column in columns.split(","):
            boards.setdefault(board.strip(), []).extend(_matches(column.strip(), series))
    if not wanted:
        prefixes = [found[1] for found in map(_PREFIX.match, series.names) if found]
        are_boards = len(prefixes) == len(series.names) and 1 < len(set(prefixes)) < len(prefixes)
        owners = series.owners or (prefixes if are_boards else ["b0"] * len(series.names))
        for owner, name in zip(owners, series.names, strict=True):
            boards.setdefault(owner, []).append(name)
    for board, names in boards.items():
        is_named = 0 < len(board.encode()) <= frames.MAX_NAME_BYTES and board.isprintable()
        if len(names) > sensing.MAX_CHANNELS or not is_named:
            raise InputError(
                f"Board {board!r} would have {counted(len(names), 'channel')}. A board takes up to "
                f"{sensing.MAX_CHANNELS}, and a name of 1 to {frames.MAX_NAME_BYTES} bytes. Share "
                "the columns out with --board NAME=COLUMN,COLUMN."
            )
    return boards


def padded_with_silence(series: Series, window: int) -> Series:
    """Fill a sound that is shorter than a window up with silence."""
    if not is_sound(series.path) or len(series.times) >= window:
        return series
    values = np.pad(series.values, ((0, window - len(series.times)), (0, 0)))
    return replace(series, values=values, times=np.arange(window) / series.rate)


def recordings_of(
    series: Series,
    boards: dict[str, list[str]],
    labels: Labels,
    sampling: Sampling,
    events: set[str],
) -> Iterator[Recording]:
    """Yield a recording for each run of windows that have one label and the same boards."""
    each = _BYTES_A_FEATURE * sampling.features * len(series.names) + _BYTES_A_BOARD * len(boards)
    check_memory(each * len(series.times) / sampling.hop, f"Importing {series.path}", "raise --hop")
    mixed = 0
    for rows in series.stretches():
        views = {
            board: features_of(series.values[rows, list(map(series.names.index, names))], sampling)
            for board, names in boards.items()
        }
        present = np.column_stack([np.isfinite(view).all(axis=1) for view in views.values()])
        if not len(present):
            continue
        firsts = rows.start + sampling.hop * np.arange(len(present))
        names = labels.of_windows(firsts, sampling.window, events)
        mixed += int(np.count_nonzero(names == ""))
        changes = (names[1:] != names[:-1]) | (present[1:] != present[:-1]).any(axis=1)
        for first, end in pairwise(np.flatnonzero(np.r_[True, changes, True])):
            own = [
                board for board, is_there in zip(boards, present[first], strict=True) if is_there
            ]
            if names[first] and own:
                yield Recording(
                    names[first],
                    sampling,
                    {board: len(boards[board]) for board in own},
                    [{board: views[board][n] for board in own} for n in range(first, end)],
                    series.times[firsts[first:end]].tolist(),
                    {} if is_sound(series.path) else {board: boards[board] for board in own},
                    names[first] in events,
                )
    if mixed:
        _log.warning("%s: left out %s of mixed labels.", series.path, counted(mixed, "window"))


def _matches(column: str, series: Series) -> list[str]:
    """Return the channels that a name, a number, or a pattern with stars stands for."""
    if "*" not in column:
        index = find_column(column or " ", series.names, len(series.names), str(series.path))
        return [series.names[index]]
    pattern = re.compile(".*".join(map(re.escape, fold(column).split("*"))))
    if found := [name for name in series.names if pattern.fullmatch(fold(name))]:
        return found
    raise InputError(
        f"{series.path} has no channel like {column!r}. "
        f"Choose from {listed(map(repr, series.names))}."
    )
