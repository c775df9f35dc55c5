"""Draws a comparison of codes, at the width of a paper's page and legible without colour."""

from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from dotswarm._files.plots import literal, new_figure, save_figure

from .entrants import Record
from .rows import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INCHES = 7.2, 2.9
# The palette of Okabe and Ito, which readers with colour blindness can tell apart.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
_LINES, _MARKERS = ("-", "--", "-.", ":"), "os^Dv"


def draw(results: dict[str, list[Record]], rows: list[Row], path: Path) -> None:
    """Save a figure: for one fleet the distributions of the times, and for more their trends."""
    figure = new_figure(*_INCHES)
    codes = list(dict.fromkeys(row["code"] for row in rows))
    styles = {
        code: {"color": colour, "linestyle": line, "marker": marker, "label": literal(code)}
        for code, colour, line, marker in zip(
            codes, cycle(_COLOURS), cycle(_LINES), cycle(_MARKERS)
        )
    }
    if len(results) == 1:
        _draw_one_fleet(figure, next(iter(results.values())), rows, styles)
    else:
        _draw_trends(figure, list(results), rows, styles)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=min(len(codes), 4),
        frameon=False,
    )
    save_figure(figure, path)


def _draw_one_fleet(
    figure: "Figure", records: list[Record], rows: list[Row], styles: dict[str, Any]
) -> None:
    tails, air, stored = figure.subplots(1, 3, width_ratios=(3, 1, 1))
    for index, (record, row) in enumerate(zip(records, rows, strict=True)):
        times, style = 1000 * np.sort(record.seconds), styles[record.code] | {"marker": None}
        if not record.air_bytes:
            style["label"] += " (no answer)"
        tails.step(times, 1 - np.arange(len(times)) / len(times), where="pre", **style)
        air.bar(index, row["air_bytes"] / 1000, color=style["color"])
        stored.bar(index, record.storage, color=style["color"])
    tails.set(xlabel="Time (ms)", ylabel="Share that take longer", yscale="log")
    tails.set_ylim(0.7 / len(records[0].seconds), 1.3)
    tails.set_xlim(left=0)
    tails.grid(alpha=0.3)
    for axes, label in ((air, "Air (kB)"), (stored, "Storage (× plain)")):
        names = [literal(record.code) for record in records]
        axes.set_xticks(range(len(names)), names, rotation=40, ha="right", fontsize="small")
        axes.set_ylabel(label)


def _draw_trends(
    figure: "Figure", fleets: list[str], rows: list[Row], styles: dict[str, Any]
) -> None:
    title, ticks = _axis_of(fleets)
    median, p99, air = panels = figure.subplots(1, 3, sharex=True)
    for index, (code, style) in enumerate(styles.items()):
        own = [row for row in rows if row["code"] == code]
        # Side by side, so that one code's intervals do not hide another's.
        x = (
            np.array([fleets.index(row["fleet"]) for row in own])
            + (index - (len(styles) - 1) / 2) / 20
        )
        for axes, name in ((median, "median"), (p99, "p99")):
            times = [[row[f"{name}{part}_s"] for part in ("", "_low", "_high")] for row in own]
            middle, low, high = 1000 * np.where(np.isfinite(times), times, np.nan).T
            margins = np.nan_to_num([middle - low, high - middle])
            axes.errorbar(x, middle, margins, markersize=4, elinewidth=0.8, **style)
        air.plot(x, [row["air_bytes"] / 1000 for row in own], markersize=4, **style)
    labels = "Median time (ms)", "99th percentile (ms)", "Air (kB)"
    slant = {"rotation": 30, "ha": "right"} if sum(map(len, ticks)) > 20 else {}
    for axes, label in zip(panels, labels, strict=True):
        axes.set(xlabel=literal(title), ylabel=label, ylim=(0, None))
        axes.set_xticks(range(len(ticks)), [literal(tick) for tick in ticks], **slant)
        axes.grid(axis="y", alpha=0.3)


def _axis_of(fleets: list[str]) -> tuple[str, list[str]]:
    """Return an axis's title and ticks: the options in which the fleets' URLs differ."""
    parts = [urlsplit(fleet) for fleet in fleets]
    options = [dict(parse_qsl(part.query)) for part in parts]
    names = dict.fromkeys(name for own in options for name in own)
    varied = [name for name in names if len({own.get(name) for own in options}) > 1]
    if not varied or len({part[:3] for part in parts}) > 1:
        return "", fleets
    return ", ".join(varied), [", ".join(own.get(n, "default") for n in varied) for own in options]
