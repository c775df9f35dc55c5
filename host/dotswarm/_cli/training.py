"""What `train` and `evaluate` share: the models' options, and the report on the held-out part."""

from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.wording import counted, printable
from dotswarm._fusion.detector import AnomalyDetector
from dotswarm._fusion.evaluation import Evaluation, model_for
from dotswarm._fusion.models import FusionClassifier
from dotswarm._sensing.holdout import Dataset

from .options import DEFAULT_RECORDINGS, whole_numbers

CLASSIFIER, DETECTOR = FusionClassifier(), AnomalyDetector()  # For their defaults.

Recordings = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[RECORDINGS]...", help=f"From `record` or `import` ({DEFAULT_RECORDINGS})."
    ),
]
Embedding = Annotated[int, typer.Option(help="Features that a board gives.")]
Hidden = Annotated[str, typer.Option(help="An encoder's hidden sizes, as 64,32.")]
Pooling = Annotated[str, typer.Option(help="max, mean or concat.")]
Steps = Annotated[int, typer.Option(help="How many training steps.")]
Seed = Annotated[int, typer.Option(help="Seeds every random draw.")]
FalseAlarms = Annotated[
    float, typer.Option(help="With one label: the share of its windows that may raise the alarm.")
]
Smoothing = Annotated[int, typer.Option(help="With one label: the windows in the moving mean.")]


def model_with_options(
    data: Dataset,
    embedding: int,
    pooling: str,
    hidden: str,
    steps: int,
    seed: int,
    false_alarms: float,
    smoothing: int,
) -> FusionClassifier | AnomalyDetector:
    """Return the model that suits the recordings, with a command's options."""
    sizes = whole_numbers(hidden, "--hidden")
    classifier = FusionClassifier(embedding, pooling, sizes, steps=steps, seed=seed)
    return model_for(data, classifier, AnomalyDetector(false_alarms, smoothing))


def show(evaluation: Evaluation) -> None:
    """Print the confusion matrix, and the accuracy or a detector's false alarms."""
    names = [printable(label) for label in evaluation.labels]
    rows = [["True \\ predicted", *names, "Held out"]]
    parts = evaluation.held_out.values()
    for name, counts, held in zip(names, evaluation.confusion, parts, strict=False):
        rows.append([name, *map(str, counts), held])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells, held in rows:
        counts = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False))
        print(name.ljust(widths[0]), *counts, held, sep="  ")
    windows = counted(evaluation.windows, "window")
    if len(parts) == 1:
        print(f"\n{1 - evaluation.accuracy:.1%} false alarms, in {windows} held out.")
    else:
        print(f"\n{evaluation.accuracy:.1%} right, of {windows} held out.")
