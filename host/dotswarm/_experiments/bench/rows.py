"""Sums up a comparison as tidy rows, with 95% confidence intervals."""

import math
from typing import Any, TypeAlias

import numpy as np
from scipy import stats

from .entrants import Record

Row: TypeAlias = dict[str, Any]
_CONFIDENCE = 0.95


def rows_of(results: dict[str, list[Record]]) -> list[Row]:
    """Return a row for each code on each fleet. `results` has the records by the fleet's label."""
    return [
        _row(fleet, record, records[0]) for fleet, records in results.items() for record in records
    ]


def _row(fleet: str, record: Record, first: Record) -> Row:
    seconds = np.array(record.seconds)
    row: Row = {
        "code": record.code,
        "median_s": record.percentile(50),
        "p99_s": record.percentile(99),
        "air_bytes": round(np.mean(record.air_bytes)) if record.air_bytes else math.nan,
        "stored_bytes": record.stored_bytes,
        "storage": round(record.storage, 3),
        "survives": record.survives,
        "failed": record.seconds.count(math.inf),
        "fleet": fleet,
        "boards": record.boards,
        "rounds": len(seconds),
        "from_flash": record.from_flash,
    }
    row["median_low_s"], row["median_high_s"] = _quantile_interval(seconds, 0.5)
    row["p99_low_s"], row["p99_high_s"] = _quantile_interval(seconds, 0.99)
    row["mean_s"], row["mean_low_s"], row["mean_high_s"] = _ratio(seconds, np.ones(len(seconds)))
    row["ratio"], row["ratio_low"], row["ratio_high"] = _ratio(seconds, np.array(first.seconds))
    row["encode_s"] = record.encode_seconds
    row["decode_s"] = float(np.median(record.decode_seconds or math.nan))
    return row


def _quantile_interval(seconds: Any, share: float) -> tuple[float, float]:
    """Return two order statistics that enclose a quantile, or 0 and infinity if too few do."""
    low, high = stats.binom.interval(_CONFIDENCE, len(seconds), share)
    ordered = [0.0, *np.sort(seconds).tolist(), math.inf]
    return ordered[int(low)], ordered[int(high) + 1]


def _ratio(times: Any, others: Any) -> tuple[float, float, float]:
    """Return the ratio of two paired samples' means, and its interval by the delta method."""
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio = float(times.mean() / others.mean())
    if len(times) < 2 or not (0 < ratio < math.inf):
        return ratio, math.nan, math.nan
    error = stats.sem(times - ratio * others) / times.mean()  # Of the ratio's logarithm.
    factor = math.exp(error * stats.t.ppf((1 + _CONFIDENCE) / 2, len(times) - 1))
    return ratio, ratio / factor, ratio * factor
