"""`dotswarm train` trains a classifier or an alarm on recordings, and reports its accuracy."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, listed
from dotswarm._files.writing import check_output
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, connect
from dotswarm._fusion.evaluation import train_and_evaluate
from dotswarm._sensing import holdout, recordings

from . import training
from .options import (
    DEFAULT_MODEL,
    DEFAULT_RECORDINGS,
    AsJson,
    Mode,
    SensorFleetUrl,
    Timeout,
    TraceFile,
    sensor_fleet,
)
from .output import note
from .training import CLASSIFIER, DETECTOR


def command(
    files: training.Recordings = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Write the model here.")
    ] = DEFAULT_MODEL,
    embedding: training.Embedding = CLASSIFIER.embedding,
    hidden: training.Hidden = "64",
    pooling: training.Pooling = CLASSIFIER.pooling,
    steps: training.Steps = CLASSIFIER.steps,
    seed: training.Seed = CLASSIFIER.seed,
    false_alarms: training.FalseAlarms = DETECTOR.false_alarms,
    smoothing: training.Smoothing = DETECTOR.smoothing,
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
    data = holdout.split(recordings.read(*files))
    model = training.model_with_options(
        data, embedding, pooling, hidden, steps, seed, false_alarms, smoothing
    )
    if len(data.held_out) == 1:
        if on_fleet:
            raise InputError(
                "With one label the model is an alarm, which the host fits. Leave out --on-fleet."
            )
        note("There is one label, so the model is an alarm for anything unlike it.")
    note(f"Training on {counted(len(data.labels), 'window')} of {listed(data.views)}.")
    with (
        connect(sensor_fleet(fleet), timeout=timeout, trace=trace)
        if on_fleet
        else nullcontext() as boards
    ):
        evaluation = train_and_evaluate(model, data, boards, mode)
    model.save(output)

    if as_json:
        print(json.dumps({"model": str(output)} | evaluation.as_json()))
    else:
        training.show(evaluation)
    note(f"Wrote {output}, trained again on every window.")
