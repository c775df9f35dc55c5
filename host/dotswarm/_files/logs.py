"""Reads a log of sensor readings: its channels, their names, its times and its gaps."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, duration
from dotswarm._numeric.arrays import Array, Floats, as_numbers

from . import clocks
from .headers import no_numbers
from .hints import Hints
from .kinds import TIME
from .names import find_column, words_of
from .notes import Notes, preview
from .reading import as_dense, read_content
from .sheets import Sheet, numeric_columns, read_sheet
from .splitting import split_table
from .tables import value_columns

_Clock = tuple[Floats, bool]  # Seconds, and whether they count from 1970.
_MOST_WIDTH = 1000  # A wider table is not searched for clocks.
_BOARD_WORDS = {"device", "board", "node"}
_ID_NAMES = {f"{name}_id" for name in ("entity", "sensor", "device", "board", "node")}
_NAMING_NAMES = {
    *("sensor", "device", "board", "node", "topic", "field", "measurement", "channel", "name"),
    *("metric", "variable", "parameter", "tag", "sensor_name", "device_name"),
}


@dataclass(frozen=True)
class Log:
    """A log's readings, oldest first. Clocks and counters are not among its channels."""

    values: Floats  # Samples × channels, with NaN for each gap.
    names: list[str] | None  # The channels' names.
    # Each sample's seconds, or NaN. They may step back, where a clock restarted or was set.
    times: Floats | None = None
    is_dated: bool = False  # Whether the times count from 1970.
    texts: dict[str, Array] = field(default_factory=dict)  # Columns of labels, by name or number.
    labels: Array | None = None  # The texts of the column that the caller set apart.
    sensors: tuple[Array, ...] = ()  # In long form, the columns that name each row's sensor.
    lacks_zone: bool = False  # Whether its times are written without a time zone.


def read_log(
    path: Path, hints: Hints, notes: Notes, label: str | None = None, by: list[str] | None = None
) -> Log:
    """Read a log from a file of any known format. `hints.gaps` should be set.

    The column `label` is set apart as text. So are the columns `by`, which name each row's sensor
    in long form; an empty list stands for those with the usual names.
    """
    content = read_content(path, notes)
    if isinstance(content, str):
        split = split_table(content, hints, notes)
        del content  # The cells are a copy of the text.
        log, titles = _from_sheet(read_sheet(split, hints, notes), hints, notes, label, by)
    elif label or by:
        raise InputError(f"{path} has no named columns. Save it as CSV, or use --label or --spans.")
    else:
        values = as_numbers(as_dense(content, path).values, f"signal in {path}")
        if values.ndim not in (1, 2) or not values.size:
            raise InputError(f"{path} has the shape {values.shape}. Give it a row for each sample.")
        log = Log(values.reshape(len(values), -1).astype(np.float64), None)
        titles = [f"column {n + 1} (a clock)" for n in range(min(log.values.shape[1], _MOST_WIDTH))]
    log = _without_clocks(log, titles, notes, uses_times=by is not None)
    if log.times is not None:
        log = _rows_of(log, _order(log.times, bool(log.sensors), notes))
    _remark_on_sensors(log.texts, notes)
    return log


def _from_sheet(
    sheet: Sheet, hints: Hints, notes: Notes, label: str | None, by: list[str] | None
) -> tuple[Log, list[str]]:
    """Return a log whose channels may include clocks, and what a note would call each of them."""
    labels = [find_column(label, sheet.names, sheet.width, notes.file)] if label else []
    sensors = [] if by is None else _sensor_columns(sheet, by, labels, notes)
    columns, others = value_columns(sheet, hints, notes, [*labels, *sensors])
    if not len(columns):
        raise no_numbers(notes.file)
    values = sheet.cells(columns, hints).parse(notes)
    timed = [n for n in others if 2 * sheet.count(TIME)[n] > len(values)]
    times, is_dated = _written_times(sheet, timed) or (None, False)
    if times is not None and by is not None:  # The caller uses the times, so they are not skipped.
        used = [sheet.describe(column, "times") for column in timed[:2]]
        notes.skipped = [part for part in notes.skipped if part not in used]
    written = [sheet.texts(column) for column in timed[:2]] or [iter(sheet.stamps or [])]

    def texts(column: int) -> Array:
        return np.array(list(sheet.texts(column)), np.dtypes.StringDType())

    log = Log(
        values,
        [sheet.names[column] for column in columns] if sheet.names else None,
        times,
        is_dated,
        {sheet.names[n] if sheet.names else str(n + 1): texts(n) for n in others if n not in timed},
        texts(labels[0]) if labels else None,
        tuple(map(texts, sensors)),
        any(map(clocks.lacks_zone, written)),
    )
    return log, [sheet.describe(column, "a clock") for column in columns]


def _without_clocks(log: Log, titles: list[str], notes: Notes, uses_times: bool) -> Log:
    """Drop the channels that are clocks or counters. Without written times, one may give them."""
    values, names = log.values, log.names
    if not (found := _clock_columns(values, names, log.times is not None)):
        return log
    for n in found:
        if log.times is not None or not uses_times:
            notes.skipped.append(titles[n])
        name = names[n] if names else None
        if log.times is None and (clock := clocks.numbers_as_seconds(values[:, n], name)):
            log = replace(log, times=clock[0], is_dated=clock[1])
    kept = [n for n in range(values.shape[1]) if n not in found]
    return replace(log, values=values[:, kept], names=[names[n] for n in kept] if names else None)


def _rows_of(log: Log, rows: slice) -> Log:
    return replace(
        log,
        values=log.values[rows],
        times=None if log.times is None else log.times[rows],
        texts={name: column[rows] for name, column in log.texts.items()},
        labels=None if log.labels is None else log.labels[rows],
        sensors=tuple(column[rows] for column in log.sensors),
    )


def _sensor_columns(sheet: Sheet, by: list[str], taken: list[int], notes: Notes) -> list[int]:
    """Return the columns that name each row's sensor: those `by`, or any with the usual names."""
    if by:
        return [find_column(name, sheet.names, sheet.width, notes.file) for name in by]
    is_value = numeric_columns(sheet.kinds)
    names, found = ["_".join(words_of(name)) for name in sheet.names], []
    # Telemetry keeps its boards' names, even with one board, or one channel on each.
    always = {"board", "channel"} if {"board", "channel"} <= {*names} else set()
    for n, name in enumerate(names):
        # A column of numbers that is called `sensor` may be the readings themselves.
        is_id = name in _ID_NAMES or (name in _NAMING_NAMES and not is_value[n])
        if is_id and n not in taken and (name in always or len(set(sheet.texts(n))) > 1):
            found.append(n)
    # The first part of a channel's name is its board.
    return sorted(found, key=lambda n: _BOARD_WORDS.isdisjoint(names[n].split("_")))


def _written_times(sheet: Sheet, columns: list[int]) -> _Clock | None:
    """Read the first column of times, with another that has its dates; or else the stamps."""
    if columns:
        firsts = [next(filter(None, sheet.texts(column))) for column in columns[:2]]
        if len(firsts) == 2 and (":" in firsts[0]) != (":" in firsts[1]):
            date, time = columns[1::-1] if ":" in firsts[0] else columns[:2]
            pairs = zip(sheet.texts(date), sheet.texts(time), strict=True)
            return clocks.texts_as_seconds(map(" ".join, pairs))
        return clocks.texts_as_seconds(sheet.texts(columns[0]))
    if stamps := sheet.stamps:
        own = [stamps[line - 1] for line in sheet.grid.lines(sheet.rows)]
        if any(":" in stamp for stamp in own):
            return clocks.texts_as_seconds(own)
        # A whole number may count seconds, milliseconds or lines.
        unit = None if all(stamp.isdigit() for stamp in own if stamp) else "s"
        return clocks.numbers_as_seconds(np.array([stamp or "nan" for stamp in own], float), unit)
    return None


def _clock_columns(values: Floats, names: list[str] | None, has_clock: bool) -> list[int]:
    """Return the columns that are clocks or counters. One column is always left as a channel."""
    found: list[int] = []
    if len(values) > 1 and values.shape[1] <= _MOST_WIDTH:
        for n, column in enumerate(values.T):
            # Beside written times, or after two clocks, a rising column is more likely a sensor.
            is_leading = n == len(found) and n + has_clock < 2
            if clocks.is_clock(column, names[n] if names else None, is_leading):
                found.append(n)
    return found[: values.shape[1] - 1]


def _order(times: Floats, is_long: bool, notes: Notes) -> slice:
    """Return the slice that puts the oldest row first, and note where the clock jumps.

    In long form, the times may jump from one sensor's rows to the next's.
    """
    steps, order = np.diff(times[~np.isnan(times)]), slice(None)
    if np.count_nonzero(steps < 0) > 4 * np.count_nonzero(steps > 0):
        notes.remarks.append("the newest row comes first, so the rows are taken in reverse")
        steps, order = -steps[::-1], slice(None, None, -1)
    if is_long:
        return order
    if backs := np.count_nonzero(steps < 0):
        notes.remarks.append(
            f"the clock goes back {counted(int(backs), 'time')}, first after sample "
            f"{int((steps < 0).argmax()) + 1:,}; the rows stay in the file's order"
        )
    if (steps > 0).any() and steps.max() > 10 * np.median(steps[steps > 0]):
        notes.remarks.append(
            f"it pauses for {duration(steps.max())} after sample {int(steps.argmax()) + 1:,}"
        )
    return order


def _remark_on_sensors(texts: dict[str, Array], notes: Notes) -> None:
    """Note a log in long form, whose rows come from several sensors."""
    for name, column in texts.items():
        is_naming = "_".join(words_of(name)) in _ID_NAMES | _NAMING_NAMES
        if is_naming and (column != column[0]).any():
            notes.remarks.append(
                f"{preview(name)} names {len(set(column.tolist()))} sensors, whose rows count as "
                "one series. To keep them apart, give each a column or a file"
            )
