"""`dotswarm evaluate`: tests a model on the latest part of some recordings, beside its rivals."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dotswarm._common.wording import counted, listed, printable
from dotswarm._files import plots
from dotswarm._files.writing import check_output
from dotswarm._fusion import evaluation
from dotswarm._fusion.evaluation import Evaluation
from dotswarm._fusion.models import FusionClassifier
from dotswarm._sensing import holdout, recordings

from . import training
from .options import DEFAULT_RECORDINGS, AsJson
from .output import note, show_table
from .training import CLASSIFIER, DETECTOR

_MODEL = "This model"


def command(
    files: training.Recordings = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the results: .png, .svg or .pdf.")
    ] = None,
    embedding: training.Embedding = CLASSIFIER.embedding,
    hidden: training.Hidden = "64",
    pooling: training.Pooling = CLASSIFIER.pooling,
    steps: training.Steps = CLASSIFIER.steps,
    seed: training.Seed = CLASSIFIER.seed,
    false_alarms: training.FalseAlarms = DETECTOR.false_alarms,
    smoothing: training.Smoothing = DETECTOR.smoothing,
    as_json: AsJson = False,
) -> None:
    """Test a model on the latest part of the recordings, beside simple rivals."""
    files = files or [DEFAULT_RECORDINGS]
    if plot is not None:
        check_output(plot, files)
        plots.check_plot(plot)
    data = holdout.split(recordings.read(*files))
    model = training.model_with_options(
        data, embedding, pooling, hidden, steps, seed, false_alarms, smoothing
    )
    note(f"Training on {counted(int(data.train.sum()), 'window')} of {listed(data.views)}.")
    results = {_MODEL: (own := evaluation.evaluate(model, data))}
    if isinstance(model, FusionClassifier):
        results |= evaluation.rivals(model, data)
    if plot is not None:
        _draw(results, plot)

    if as_json:
        rivals = {name: one.as_json() for name, one in results.items() if one is not own}
        print(json.dumps(own.as_json() | {"rivals": rivals}))
        return
    training.show(own)
    if len(results) > 1:
        print()
        rows = [
            {
                "": printable(name),
                "Right": f"{one.accuracy:.1%}",
                "Mean over labels": f"{one.balanced_accuracy:.1%}",
            }
            for name, one in results.items()
        ]
        show_table(rows)


def _draw(results: dict[str, Evaluation], path: Path) -> None:
    """Draw the model's confusion matrix, and each result as a pair of bars."""
    figure, own = plots.new_figure(11, 4.5), results[_MODEL]
    matrix, bars = figure.subplots(1, 2)
    names = [plots.literal(label) for label in own.labels]
    shares = own.confusion / own.confusion.sum(axis=1, keepdims=True).clip(1)
    matrix.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(own.confusion):
        colour = "white" if shares[row, column] > 0.5 else "black"
        matrix.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    matrix.set_xticks(range(len(names)), names, rotation=30, ha="right")
    matrix.set_yticks(range(len(shares)), names[: len(shares)])
    matrix.set(
        xlabel="Predicted", ylabel="True", title=f"{counted(own.windows, 'window')} held out"
    )
    places = np.arange(len(results))
    for shift, title, values in (
        (-0.2, "Of all windows", [one.accuracy for one in results.values()]),
        (0.2, "Mean over labels", [one.balanced_accuracy for one in results.values()]),
    ):
        drawn = bars.barh(places + shift, 100 * np.array(values), 0.4, label=title)
        bars.bar_label(drawn, fmt="%.1f", padding=2)
    bars.set_yticks(places, [plots.literal(name) for name in results])
    bars.set(xlabel="Right (%)", xlim=(0, 112), xticks=range(0, 101, 20))
    bars.invert_yaxis()
    bars.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    plots.save_figure(figure, path)
