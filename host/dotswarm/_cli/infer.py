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
from dotswarm._common.wording import counted, listed
from dotswarm._files.hints import Hints
from dotswarm._files.writing import append_file, check_output
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, check_timeout, connect
from dotswarm._fleet.fleet import Fleet
from dotswarm._fusion.base import SensingModel
from dotswarm._fusion.live_network import LiveNetwork
from dotswarm._fusion.models import load_sensing_model
from dotswarm._fusion.predictions import Prediction, as_json
from dotswarm._fusion.readings import for_sensors
from dotswarm._fusion.replay import ReplayFleet, Wiring, replay_fleets
from dotswarm._monitor.publisher import Publisher
from dotswarm._networks.network import load_network
from dotswarm._sensing.recordings import read as read_recordings
from dotswarm._sensing.recordings import refuse_as_output
from dotswarm._sensing.series import SLOWEST_RATE, Series, read_series

from .options import (
    DEFAULT_MODEL,
    DEFAULT_RECORDINGS,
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
    model: Annotated[
        Path, typer.Argument(metavar="[MODEL]", help="From `train`, or an int8 .tflite file.")
    ] = DEFAULT_MODEL,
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
    recordings: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help=f"What a .tflite model was trained on ({DEFAULT_RECORDINGS})."
        ),
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="A .tflite model's labels (the recordings', sorted)."),
    ] = None,
    head: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .tflite model that takes the boards' pooled outputs."),
    ] = None,
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after N windows.")
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Predict from the boards' sensors, as a line of JSON a window, until Ctrl-C."""
    if output is not None:
        check_output(output, [model, *filter(None, [replay, head])])
        refuse_as_output(output)
    stand_ins, made = read_stand_ins(stand_in), 0
    if stand_ins and replay:
        raise InputError("--stand-in does not go with --replay, whose boards are emulated.")
    if by and not replay:
        raise InputError("--by names columns of a log. Give that log with --replay.")
    settings = {"mode": mode, "min_boards": min_boards, "min_confidence": min_confidence}
    open_fleet = partial(connect, timeout=timeout, trace=trace)
    if model.suffix.lower() == ".tflite":
        if stand_ins or rate is not None:
            raise InputError(
                "A .tflite model runs on every board that has a sensor, and samples as its "
                "recordings did. Leave --stand-in and --rate out."
            )
        network = _load_live_network(model, head, recordings or DEFAULT_RECORDINGS, labels)
        run = partial(_network_predictions, open_fleet, network, settings)
        rehearse = partial(_rehearse_network, run, network)
    else:
        if recordings or labels or head:
            raise InputError("--recordings, --labels and --head are for a .tflite model.")
        loaded = load_sensing_model(model)
        run_fitted = partial(_predictions, open_fleet, loaded, settings)
        run = partial(run_fitted, rate=rate, stand_ins=stand_ins)
        rehearse = partial(_rehearse, run_fitted, loaded, rate)
    url = sensor_fleet(fleet) if replay is None else fleet or ""
    predictions = run(url) if replay is None else rehearse(replay, by or [])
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
    rate: float | None,
    path: Path,
    by: list[str],
) -> _Predictions:
    """Yield a fitted model's predictions for a log."""
    if rate is not None:
        for_sensors(model.fitted_, rate)  # It checks the rate.
    series = _read_log(path, model.sampling_.rate if model.sampling_ else rate, by)
    # A log that is slower than any board plays faster, since repeated rows would look stuck.
    rate = rate if model.sampling_ else max(series.rate, SLOWEST_RATE)
    for part in replay_fleets(Wiring.of(for_sensors(model.fitted_, rate)), series):
        yield from _on_the_logs_clock(run(part.url, rate, part.stand_ins), part)


def _read_log(path: Path, rate: float | None, by: list[str]) -> Series:
    return read_series(path, Hints(gaps=True, has_options=False), rate, None, by, slowest=0)


def _on_the_logs_clock(predictions: _Predictions, part: ReplayFleet) -> _Predictions:
    with closing(predictions):
        for prediction in predictions:
            yield replace(prediction, time=float(part.times[prediction.sample]))


def _load_live_network(
    model: Path, head: Path | None, path: Path, labels: str | None
) -> LiveNetwork:
    """Read a .tflite model with its recordings, and say how well it does on those."""
    network, last = load_network(model), load_network(head) if head else None
    if not (recorded := path.exists() and read_recordings(path)):
        raise InputError(
            f"A .tflite model samples as its recordings did, and {path} has none. Give "
            "--recordings the file from `dotswarm record` or `import` that it was trained on."
        )
    given = [label.strip() for label in labels.split(",")] if labels else None
    live = LiveNetwork(network, last, recorded, given)
    right, count = live.score()
    note(
        f"The labels are {listed(live.labels, 12)}, in that order. The network gets {right:,} of "
        f"{counted(count, 'window')} from {path} right."
    )
    return live


def _network_predictions(
    open_fleet: Callable[[str], Fleet], network: LiveNetwork, settings: dict[str, Any], url: str
) -> _Predictions:
    with open_fleet(url) as fleet:
        yield from network.infer(fleet, **settings)


def _rehearse_network(
    run: Callable[[str], _Predictions], network: LiveNetwork, path: Path, by: list[str]
) -> _Predictions:
    """Yield a network's predictions for a log."""
    for part in replay_fleets(network.wiring, _read_log(path, network.sampling.rate, by)):
        yield from _on_the_logs_clock(run(part.url), part)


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
