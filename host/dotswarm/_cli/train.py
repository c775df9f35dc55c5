"""`dotswarm train` trains a classifier on recordings, and reports its accuracy."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.wording import counted, listed, printable
from dotswarm._files.writing import check_output
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, connect
from dotswarm._fusion.evaluation import Evaluation, train_and_evaluate
from dotswarm._fusion.models import FusionClassifier
from dotswarm._sensing import holdout, recordings

from .options import (
    DEFAULT_MODEL,
    DEFAULT_RECORDINGS,
    AsJson,
    Mode,
    SensorFleetUrl,
    Timeout,
    TraceFile,
    sensor_fleet,
    whole_numbers,
)
from .output import note

_DEFAULTS = FusionClassifier()


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RECORDINGS]...", help=f"From `record` ({DEFAULT_RECORDINGS})."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Write the model here.")
    ] = DEFAULT_MODEL,
    embedding: Annotated[
        int, typer.Option(help="Features that a board gives.")
    ] = _DEFAULTS.embedding,
    hidden: Annotated[str, typer.Option(help="An encoder's hidden sizes, as 64,32.")] = "64",
    pooling: Annotated[str, typer.Option(help="max, mean or concat.")] = _DEFAULTS.pooling,
    steps: Annotated[int, typer.Option(help="How many training steps.")] = _DEFAULTS.steps,
    seed: Annotated[int, typer.Option(help="Seeds every random draw.")] = _DEFAULTS.seed,
    on_fleet: Annotated[
        bool, typer.Option("--on-fleet", help="Have each board train its own encoder.")
    ] = False,
    fleet: SensorFleetUrl = None,
    mode: Mode = "auto",
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on recordings, and test it on a part that is held out."""
    files = files or [DEFAULT_RECORDINGS]
    check_output(output, files)
    recordings.refuse_as_output(output)
    found = recordings.read(*files)
    data = holdout.split(found)
    model = FusionClassifier(
        embedding, pooling, whole_numbers(hidden, "--hidden"), steps=steps, seed=seed
    )
    note(f"Training on {counted(len(data.labels), 'window')} of {listed(data.views)}.")
    with (
        connect(sensor_fleet(fleet), timeout=timeout, trace=trace)
        if on_fleet
        else nullcontext() as boards
    ):
        evaluation = train_and_evaluate(model, data, found[0].sampling, boards, mode)
    model.save(output)

    if as_json:
        report = {
            "model": str(output),
            "labels": evaluation.labels,
            "confusion": evaluation.confusion.tolist(),
            "accuracy": evaluation.accuracy,
            "held_out": evaluation.held_out,
        }
        print(json.dumps(report))
    else:
        _show(evaluation)
    note(f"Wrote {output}, trained again on every window.")


def _show(evaluation: Evaluation) -> None:
    """Print the confusion matrix and the accuracy."""
    names = [printable(label) for label in evaluation.held_out]
    rows = [["True \\ predicted", *names, "Held out"]]
    parts = evaluation.held_out.values()
    for name, counts, held in zip(names, evaluation.confusion, parts, strict=True):
        rows.append([name, *map(str, counts), held])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells, held in rows:
        counts = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False))
        print(name.ljust(widths[0]), *counts, held, sep="  ")
    windows = counted(evaluation.windows, "window")
    print(f"\n{evaluation.accuracy:.1%} right, of {windows} held out.")
