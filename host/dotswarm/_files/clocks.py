"""Recognises a log's clocks, and reads them as seconds."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from dotswarm._numeric.arrays import Array, Floats

from .kinds import CLOCK, CTIME, DATE, ZONE
from .names import words_of

DAY = 86_400
# The seconds in each unit, by the word for it in a column's name.
_UNITS = {
    stem + plural: seconds
    for seconds, stems in {
        1e-9: ("nsec", "nanosec", "nanosecond"),
        1e-6: ("usec", "μsec", "microsec", "microsecond"),
        1e-3: ("msec", "millisec", "millisecond"),
        1.0: ("sec", "second"),
        60.0: ("min", "minute"),
        3600.0: ("hr", "hour"),
    }.items()
    for stem in stems
    for plural in ("", "s")
}
_UNITS |= {"ns": 1e-9, "us": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "h": 3600.0}
_UNITS |= {"nanos": 1e-9, "micros": 1e-6, "millis": 1e-3}
_UNITS |= {"nano": 1e-9, "micro": 1e-6, "milli": 1e-3}
# A name is surely a clock's if it has one of these words, and otherwise only the lesser ones.
_SURE = {
    *("time", "timestamp", "datetime", "date", "epoch", "uptime", "elapsed", "clock", "ticks"),
    *("millis", "micros", "nanos", "unixtime", "year", "month", "day", "hour", "minute", "second"),
    *("zeit", "zeitstempel", "uhrzeit", "datum", "temps", "tiempo", "fecha", "hora"),
    *("时间", "時刻"),
}
_LESSER = {
    *_UNITS,
    *("t", "ts", "stamp", "unix", "utc", "local", "since", "boot", "start", "in", "of", "rel"),
    *("n", "i", "no", "nr", "id", "index", "idx", "sample", "seq", "sequence", "counter", "tick"),
    *("frame", "row", "record", "entry", "packet", "number", "step"),
}
_PARTS = re.compile(
    rf"(?P<date>{DATE})?(?:(?:T|,? +)?(?P<clock>{CLOCK})(?:[.,:](?P<fraction>\d+))?"
    r"(?:\s?(?P<half>[AaPp])[Mm])?(?: ?(?:Z|UTC|GMT|(?P<zone>[+-]\d\d):?(?P<minutes>\d\d)?))?)?"
)
_ZONED = re.compile(rf"(?:{ZONE})$")
_DATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y"),
)
_EPOCH_SECONDS = 5e8, 5e9  # 1985 to 2128.


def is_clock_name(name: str) -> bool:
    """Say whether a column's name can only be a clock's, as `Time (s)` and `seconds_elapsed`."""
    words = set(words_of(name))
    return bool(words & _SURE) and words <= _SURE | _LESSER


def is_clock(values: Array, name: str | None, is_leading: bool) -> bool:
    """Say whether a column of numbers is a clock or a counter, and no sensor.

    A name that settles the matter beats the values. `is_leading` says that no sensor comes before.
    """
    if name and is_clock_name(name):
        return True
    values = values[:100_000]
    steps = np.diff(values[np.isfinite(values)])
    if not steps.any():
        return False
    # A clock that is coarser than the samples repeats itself. One that wraps or restarts falls.
    rises, falls = int(np.count_nonzero(steps > 0)), int(np.count_nonzero(steps < 0))
    runs_one_way = max(rises, falls) >= min(len(steps), 8) and 8 * min(rises, falls) <= len(steps)
    if name:
        words = set(words_of(name))
        is_counter = words & _LESSER and (steps == 1).all()
        may_be_clock = words & (_SURE | {"ts"}) or words <= _LESSER or is_counter
        is_dated = _epoch_unit(values) is not None and rises > falls
        return runs_one_way and bool(may_be_clock or is_dated) and (rises > falls or _even(steps))
    if _epoch_unit(values) is not None:
        return runs_one_way
    return runs_one_way and is_leading and rises > falls and (not falls or _even(steps))


def units_in(name: str) -> list[float]:
    """Return the seconds in each unit of time that a column's name mentions."""
    # As in `milliSeconds` and `micro seconds`, where the second word is no unit of its own.
    joined = re.sub(r"\b(milli|micro|nano) (?=sec)", r"\1", " ".join(words_of(name)))
    return [_UNITS[word] for word in joined.split() if word in _UNITS]


def numbers_as_seconds(values: Array, name: str | None) -> tuple[Floats, bool] | None:
    """Return a clock's seconds and whether they count from 1970, or None if its unit is unknown."""
    if unit := _epoch_unit(values):
        return values * unit, True
    units = units_in(name or "")
    is_calendar = (name or "").lower() in ("hour", "minute", "second")
    return (values * units[-1], False) if units and not is_calendar else None


def texts_as_seconds(texts: Iterable[str]) -> tuple[Floats, bool] | None:
    """Return written times as seconds, and whether those count from 1970; None if none is a time.

    A time without a zone is taken as UTC, and one without a date goes on past midnight. A text that
    is no time gives NaN.
    """
    dates: dict[str, int] = {}
    pairs = (_split_time(text, dates) for text in texts)
    numbers, seconds = np.fromiter(pairs, np.dtype((np.float64, 2))).T
    if np.isnan(seconds).all():
        return None
    if not (readings := _read_dates([date for date in dates if date])):
        known = np.flatnonzero(~np.isnan(seconds))
        seconds[known[1:]] += DAY * np.cumsum(np.diff(seconds[known]) < -DAY * 0.9)
        return seconds, False
    # Of 1/2 and 1/3, the reading that makes them neighbours is the likely one.
    spans = [max(days.values()) - min(days.values()) for days in readings]
    likely = [days for days, span in zip(readings, spans, strict=True) if span == min(spans)]
    starts = np.array([likely[0].get(date, np.nan) for date in dates])
    seconds = seconds + starts[numbers.astype(np.int64)]
    if all(days == likely[0] for days in likely):
        return seconds, True
    return seconds - min(likely[0].values()), False


def lacks_zone(texts: Iterable[str]) -> bool:
    """Say whether the first of some texts that has a time of day names no time zone."""
    first = next((text for text in texts if ":" in text), None)
    return first is not None and not _ZONED.search(first)


def _split_time(text: str, dates: dict[str, int]) -> tuple[int, float]:
    """Return the number that `dates` gives a time's date, and its seconds on that day."""
    if re.fullmatch(CTIME, text):
        _, month, day, clock, *_, year = text.split()
        text = f"{day} {month} {year} {clock}"
    parts = _PARTS.fullmatch(text) if text else None
    number = dates.setdefault((parts and parts["date"]) or "", len(dates))
    if parts is None:
        return number, np.nan
    fields = [int(field) for field in (parts["clock"] or "0:0").split(":")]
    hours, minutes, seconds = (
        [0, *fields] if parts["fraction"] and not fields[2:] else [*fields, 0][:3]
    )
    if parts["half"]:
        hours = hours % 12 + (12 if parts["half"] in "Pp" else 0)
    if zone := parts["zone"]:
        hours, minutes = hours - int(zone), minutes - int(zone[0] + (parts["minutes"] or "0"))
    return number, 3600 * hours + 60 * minutes + seconds + float(f"0.{parts['fraction'] or 0}")


def _read_dates(dates: list[str]) -> list[dict[str, float]]:
    """Return the dates' seconds from 1970, in each format that fits them all."""
    readings = []
    plain = {date: " ".join(re.findall(r"\w+", date)) for date in dates}
    for form in _DATE_FORMATS if dates else ():
        with suppress(ValueError):
            days = {date: datetime.strptime(words, form) for date, words in plain.items()}
            readings.append({d: day.replace(tzinfo=UTC).timestamp() for d, day in days.items()})
    return readings


def _epoch_unit(values: Array) -> float | None:
    """Return the unit in which a column counts from 1970, if its values are that large."""
    some = values[:100][np.isfinite(values[:100])]
    low, high = _EPOCH_SECONDS
    middle = np.median(some) if len(some) else 0
    return next((unit for unit in (1, 1e-3, 1e-6, 1e-9) if low < middle * unit < high), None)


def _even(steps: Array) -> bool:
    """Say whether most of a column's steps are about the same."""
    moves = steps[steps != 0]
    usual = np.median(moves)
    return bool(np.mean(np.abs(moves - usual) <= abs(usual) / 3) >= 0.8)
