"""`dotswarm infer` prints or publishes a model's predictions from live sensors."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._files.writing import append_file, check_output
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, check_timeout, connect
from dotswarm._fusion.models import FusionClassifier, load_model
from dotswarm._fusion.predictions import Prediction
from dotswarm._monitor.publisher import Publisher
from dotswarm._sensing.recordings import refuse_as_output

from .options import DEFAULT_MODEL, Mode, SensorFleetUrl, Timeout, TraceFile, sensor_fleet
from .output import note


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
    min_boards: Annotated[int, typer.Option(help="With fewer boards, the label is unknown.")] = 1,
    min_confidence: Annotated[
        float, typer.Option(help="Below this probability, the label is unknown.")
    ] = 0,
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after N windows.")
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Predict from the boards' sensors, as a line of JSON a window, until Ctrl-C."""
    if output is not None:
        check_output(output, [model])
        refuse_as_output(output)
    classifier, url, made = load_model(model), sensor_fleet(fleet), 0
    if not isinstance(classifier, FusionClassifier) or classifier.sampling_ is None:
        raise InputError(f"{model} was not trained on recordings. Use one from `dotswarm train`.")
    with (
        _prediction_writer(output, publish, url, check_timeout(timeout)) as write,
        connect(url, timeout=timeout, trace=trace) as connected,
        closing(classifier.infer(connected, mode, min_boards, min_confidence)) as predictions,
        suppress(KeyboardInterrupt),
    ):
        for prediction in islice(predictions, count):
            write(prediction)
            made += 1
    note(f"Made {counted(made, 'prediction')}.")


@contextmanager
def _prediction_writer(
    output: Path | None, topic: str | None, fleet: str, timeout: float
) -> Iterator[Callable[[Prediction], None]]:
    """Yield a function that sends a prediction to the topic and the file, or else prints it."""
    publisher = None if topic is None else Publisher(topic, fleet, timeout)

    def write(prediction: Prediction) -> None:
        line = _as_json(prediction)
        if publisher is not None:
            publisher.report(prediction.missing)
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


def _as_json(prediction: Prediction) -> str:
    time = datetime.fromtimestamp(prediction.time, UTC).isoformat(timespec="milliseconds")
    fields = {
        "time": time,
        "label": prediction.label,
        "confidence": round(prediction.confidence, 4),
        "probabilities": {label: round(p, 4) for label, p in prediction.probabilities.items()},
        "missing": prediction.missing,
    }
    return json.dumps(fields)
