"""`dotswarm record`: appends labelled windows from the boards' sensors to a file."""

import json
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted, duration
from dotswarm._files.writing import check_output
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, connect
from dotswarm._sensing import recordings
from dotswarm._sensing.feature_stream import feature_stream
from dotswarm._sensing.recordings import Recorder, Recording
from dotswarm._sensing.sampling import (
    choose_sampling,
)

from .options import (
    DEFAULT_RECORDINGS,
    AsJson,
    Bands,
    Frames,
    Hop,
    Rate,
    SensorFleetUrl,
    Timeout,
    TraceFile,
    Window,
    sensor_fleet,
)
from .output import note, status


def command(
    label: Annotated[str, typer.Option(help="What is going on, such as walking.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Append to this file.")
    ] = DEFAULT_RECORDINGS,
    fleet: SensorFleetUrl = None,
    rate: Rate = None,
    window: Window = None,
    hop: Hop = None,
    frames: Frames = None,
    bands: Bands = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, max=1e9, help="Stop after this much signal.")
    ] = None,
    error: Annotated[
        float | None, typer.Option(help="Compress the features on their way, within this error.")
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Record labelled windows from the boards' sensors, until Ctrl-C."""
    recordings.check_label(label)
    if seconds is not None and not seconds > 0:
        raise InputError(f"--seconds takes a number over 0; got {seconds}.")
    check_output(output, [])
    earlier = recordings.read(output) if output.exists() else []
    usual = earlier[0].sampling if earlier else None
    sampling = choose_sampling(usual, rate, window, bands, hop, frames)
    most = None if seconds is None else sampling.windows_in(seconds)
    with (
        connect(sensor_fleet(fleet), timeout=timeout, trace=trace) as connected,
        feature_stream(connected, sampling, error) as (channels, windows),
    ):
        recording = Recording(label, sampling, channels)
        remedy = "Record in the same way, or to another file with -o"
        recordings.check_alike([*earlier, recording], remedy)
        note(f"Recording {label!r}: {recording.setup}. Ctrl-C ends it.")
        recorder = Recorder(output, recording)
        try:
            with suppress(KeyboardInterrupt), status() as show:
                for time, features in islice(windows, most):
                    recorder.add(time, features)
                    show(counted(recorder.windows, "window"))
        finally:
            signal = duration(sampling.seconds_of(recorder.windows))
            note(f"Added {counted(recorder.windows, 'window')} ({signal}) to {output}.")
    if not recorder.windows:
        raise InputError("No window was whole. Record for longer, or choose a shorter --window.")
    if as_json:
        print(json.dumps({"file": str(output), "label": label, "windows": recorder.windows}))
