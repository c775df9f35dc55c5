"""Reports a comparison of codes, as rows of figures and as a plot."""

import math
from pathlib import Path

import numpy as np

from dotswarm._files.plots import literal, new_figure, save_figure

from .race import Record


def summary(record: Record) -> dict[str, float]:
    """Return one code's figures. A percentile is infinite if it falls among failed products."""
    return {
        "median_s": record.percentile(50),
        "p99_s": record.percentile(99),
        "air_bytes": round(np.mean(record.air_bytes)) if record.air_bytes else math.nan,
        "stored_bytes": record.matrix.stored_bytes,
        "storage": round(record.storage, 3),
        "survives": record.matrix.survives,
        "failed": record.seconds.count(math.inf),
    }


def draw(records: list[Record], title: str, path: Path) -> None:
    """Plot each code's distribution of times, air bytes and storage, and save the figure."""
    figure = new_figure(10, 4)
    tails, air, stored = figure.subplots(1, 3, width_ratios=(3, 1, 1))
    for index, record in enumerate(records):
        times, colour = 1000 * np.sort(record.seconds), f"C{index}"
        label = literal(record.name)
        if not record.air_bytes:
            label += " (no answer)"
        unfinished = 1 - np.arange(len(times)) / len(times)
        tails.step(times, unfinished, where="pre", color=colour, label=label)
        air.barh(index, summary(record)["air_bytes"] / 1000, color=colour)
        stored.barh(index, record.storage, color=colour)
    tails.set(xlabel="Time, ms", ylabel="Share of products that take so long")
    tails.set_ylim(0.7 / len(records[0].seconds), 1.3)
    tails.set_yscale("log")
    tails.set_xlim(left=0)
    tails.grid(alpha=0.3)
    tails.legend(loc="upper right")
    for axes, label in ((air, "Air, kB a product"), (stored, "Storage, ×")):
        axes.set(xlabel=label, yticks=[], ylim=(len(records) - 0.5, -0.5))
    air.set_yticks(range(len(records)), [literal(record.name) for record in records])
    figure.suptitle(literal(title))
    save_figure(figure, path)
