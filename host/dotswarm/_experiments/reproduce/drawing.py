"""The look that the experiments' figures share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dotswarm._files.plots import new_figure
from dotswarm._numeric.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def panels(title: str, rows: int, columns: int, **sharing: Any) -> tuple["Figure", Any]:
    """Return a titled figure, and a 2-D array of its axes."""
    figure = new_figure(max(8, 4.4 * columns), 1.4 + 3.2 * rows)
    figure.suptitle(title, wrap=True)
    table = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in table.flat:
        axes.grid(alpha=0.3)
        axes.set_axisbelow(True)
    return figure, table


def legend_below(figure: "Figure", columns: int) -> None:
    """Add one legend for all the panels, below them."""
    named: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        named.update(zip(labels, handles, strict=True))
    figure.legend([*named.values()], [*named], loc="outside lower center", ncols=columns)


def bars(
    axes: Any, groups: list[str], series: dict[str, tuple[Array, Array]], label: str = ""
) -> None:
    """Draw a grouped bar chart with error bars.

    Each series has a height and an error for each group. `label` is a format for the heights.
    """
    centres, width = np.arange(len(groups)), 0.84 / len(series)
    for number, (name, (heights, errors)) in enumerate(series.items()):
        offset = (number - (len(series) - 1) / 2) * width
        drawn = axes.bar(
            centres + offset, heights, width, yerr=errors, label=name, error_kw={"lw": 0.8}
        )
        if label:
            axes.bar_label(drawn, fmt=label, fontsize="small")
    axes.set_xticks(centres, groups)
    axes.grid(False, axis="x")
