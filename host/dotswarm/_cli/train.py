"""`dotswarm train`."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dotswarm._common.wording import counted, listed, printable
from dotswarm._files.writing import check_output
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, connect
from dotswarm._fusion.models import FusionClassifier
from dotswarm._numeric.arrays import Array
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

_USUAL = FusionClassifier()


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RECORDINGS]...", help=f"From `record` ({DEFAULT_RECORDINGS})."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Write the model here.")
    ] = DEFAULT_MODEL,
    embedding: Annotated[int, typer.Option(help="Features that a board gives.")] = _USUAL.embedding,
    hidden: Annotated[str, typer.Option(help="An encoder's hidden sizes, as 64,32.")] = "64",
    pooling: Annotated[str, typer.Option(help="max, mean or concat.")] = _USUAL.pooling,
    steps: Annotated[int, typer.Option()] = _USUAL.steps,
    seed: Annotated[int, typer.Option()] = _USUAL.seed,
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
        model.fit(*data.rows(data.train), boards, mode)
        views, truth = data.rows(data.test)
        predicted, labels = model.predict(views), model.classes_
        model.fit(data.views, data.labels, boards, mode)
    model.sampling_ = found[0].sampling
    model.save(output)

    confusion = (truth[:, None] == labels).T.astype(int) @ (predicted[:, None] == labels)
    accuracy = float(np.mean(predicted == truth))
    if as_json:
        report = {"labels": labels.tolist(), "confusion": confusion.tolist(), "accuracy": accuracy}
        print(json.dumps({"model": str(output), **report, "held_out": data.held_out}))
    else:
        _show(confusion, data.held_out)
        print(f"\n{accuracy:.1%} right, of {counted(len(truth), 'window')} held out.")
    note(f"Wrote {output}, trained again on every window.")


def _show(confusion: Array, held_out: dict[str, str]) -> None:
    names = [printable(label) for label in held_out]
    rows = [["True \\ predicted", *names, "Held out"]]
    for name, counts, held in zip(names, confusion, held_out.values(), strict=True):
        rows.append([name, *map(str, counts), held])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells, held in rows:
        counts = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False))
        print(name.ljust(widths[0]), *counts, held, sep="  ")
