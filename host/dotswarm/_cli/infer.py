"""`dotswarm infer` prints or publishes a model's predictions from live sensors."""

import json
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._files.hints import Hints
from dotswarm._files.writing import append_file, check_output
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, check_timeout, connect
from dotswarm._fleet.fleet import Fleet
from dotswarm._fusion.base import SensingModel
from dotswarm._fusion.models import load_sensing_model
from dotswarm._fusion.predictions import Prediction, as_json
from dotswarm._fusion.readings import for_sensors
from dotswarm._fusion.replay import replay_fleets
from dotswarm._monitor.publisher import Publisher
from dotswarm._sensing.recordings import refuse_as_output
from dotswarm._sensing.series import SLOWEST_RATE, read_series

from .options import (
    DEFAULT_MODEL,
    By,
    MinBoards,
    MinConfidence,
    Mode,
    SensorFleetUrl,
    StandIn,
    Timeout,
    TraceFile,
    read_stand_ins,
    sensor_fleet,
)
from .output import note

_Predictions: TypeAlias = Generator[Prediction, None, None]


def command(
    model: Annotated[Path, typer.Argument(metavar="[MODEL]", help="From `train`.")] = DEFAULT_MODEL,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Append the lines here.")
    ] = None,
    publish: Annotated[
        str | None,
        typer.Option(
            metavar="TOPIC", help="Publish there: on the fleet's broker, or mqtt://HOST/TOPIC."
        ),
    ] = None,
    fleet: SensorFleetUrl = None,
    mode: Mode = "auto",
    min_boards: MinBoards = 1,
    min_confidence: MinConfidence = 0,
    replay: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Play a log or a WAV file on emulated boards instead."),
    ] = None,
    by: By = None,
    rate: Annotated[
        float | None,
        typer.Option(help="Readings a second, for a model that was fitted on a table."),
    ] = None,
    stand_in: StandIn = None,
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after N windows.")
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Predict from the boards' sensors, as a line of JSON a window, until Ctrl-C."""
    if output is not None:
        check_output(output, [model, *filter(None, [replay])])
        refuse_as_output(output)
    loaded, made = load_sensing_model(model), 0
    stand_ins = read_stand_ins(stand_in)
    if stand_ins and replay:
        raise InputError("--stand-in does not go with --replay, whose boards are emulated.")
    settings = {"mode": mode, "min_boards": min_boards, "min_confidence": min_confidence}
    run = partial(_predictions, partial(connect, timeout=timeout, trace=trace), loaded, settings)
    if replay is None:
        url = sensor_fleet(fleet)
        predictions = run(url, rate, stand_ins)
    else:
        url, predictions = fleet or "", _rehearse(run, loaded, replay, rate, by or [])
    with (
        _prediction_writer(output, publish, url, check_timeout(timeout)) as write,
        closing(predictions),
        suppress(KeyboardInterrupt),
    ):
        for prediction in islice(predictions, count):
            write(prediction)
            made += 1
    note(f"Made {counted(made, 'prediction')}.")


def _predictions(
    open_fleet: Callable[[str], Fleet],
    model: SensingModel[Any],
    settings: dict[str, Any],
    url: str,
    rate: float | None,
    stand_ins: dict[str, str],
) -> _Predictions:
    """Connect to a fleet, and yield the model's predictions from its sensors."""
    for_sensors(model.fitted_, rate)  # A model that cannot run is refused before any wait.
    with open_fleet(url) as fleet:
        yield from model.infer(fleet, **settings, rate=rate, stand_ins=stand_ins)


def _rehearse(
    run: Callable[[str, float | None, dict[str, str]], _Predictions],
    model: SensingModel[Any],
    path: Path,
    rate: float | None,
    by: list[str],
) -> _Predictions:
    """Yield the predictions for a log, each with the time that its window has there."""
    if rate is not None:
        for_sensors(model.fitted_, rate)  # It checks the rate.
    wanted = model.sampling_.rate if model.sampling_ else rate
    series = read_series(path, Hints(gaps=True, has_options=False), wanted, None, by, slowest=0)
    # A log that is slower than any board plays faster, since repeated rows would look stuck.
    rate = rate if model.sampling_ else max(series.rate, SLOWEST_RATE)
    for part in replay_fleets(for_sensors(model.fitted_, rate), series):
        with closing(run(part.url, rate, part.stand_ins)) as predictions:
            for prediction in predictions:
                yield replace(prediction, time=float(part.times[prediction.sample]))


@contextmanager
def _prediction_writer(
    output: Path | None, topic: str | None, fleet: str, timeout: float
) -> Iterator[Callable[[Prediction], None]]:
    """Yield a function that sends a prediction to the topic and the file, or else prints it."""
    publisher = None if topic is None else Publisher(topic, fleet, timeout)

    def write(prediction: Prediction) -> None:
        line = json.dumps(as_json(prediction))
        if publisher is not None:
            publisher.report(prediction.missing, prediction.faulty)
            publisher.publish(line)
        if output is not None:
            append_file(output, line + "\n")
        elif publisher is None:
            print(line, flush=True)

    try:
        yield write
    finally:
        if publisher is not None:
            publisher.close()
