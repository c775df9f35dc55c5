"""`dotswarm record`: appends labelled windows from the boards' sensors to a file."""

import json
import math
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
    DEFAULT_BANDS,
    DEFAULT_RATE,
    DEFAULT_WINDOW,
    Sampling,
    most_bands,
)

from .options import DEFAULT_RECORDINGS, AsJson, SensorFleetUrl, Timeout, TraceFile, sensor_fleet
from .output import note, status


def command(
    label: Annotated[str, typer.Option(help="What is going on, such as walking.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Append to this file.")
    ] = DEFAULT_RECORDINGS,
    fleet: SensorFleetUrl = None,
    rate: Annotated[
        float | None, typer.Option(help="Samples a second (as in the file, or 100).")
    ] = None,
    window: Annotated[
        int | None, typer.Option(help="Samples in a window (as in the file, or 100).")
    ] = None,
    hop: Annotated[
        int | None,
        typer.Option(min=1, help="Samples between windows' starts (as in the file, or a window)."),
    ] = None,
    frames: Annotated[
        int | None, typer.Option(help="Cut a window into log-mel frames (as in the file, or none).")
    ] = None,
    bands: Annotated[
        int | None, typer.Option(help="Frequency bands a channel (as in the file, or 8).")
    ] = None,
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
    sampling = _choose_sampling(earlier, rate, window, bands, hop, frames)
    overlap = sampling.seconds - sampling.hop_seconds
    most = None
    if seconds is not None:
        most = max(1, math.ceil(round((seconds - overlap) / sampling.hop_seconds, 6)))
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
            signal = duration(
                recorder.windows and recorder.windows * sampling.hop_seconds + overlap
            )
            note(f"Added {counted(recorder.windows, 'window')} ({signal}) to {output}.")
    if not recorder.windows:
        raise InputError("No window was whole. Record for longer, or choose a shorter --window.")
    if as_json:
        print(json.dumps({"file": str(output), "label": label, "windows": recorder.windows}))


def _choose_sampling(
    earlier: list[Recording],
    rate: float | None,
    window: int | None,
    bands: int | None,
    hop: int | None,
    frames: int | None,
) -> Sampling:
    """Return the sampling to record with: the options given, or else the file's or the defaults."""
    usual = (
        earlier[0].sampling if earlier else Sampling(DEFAULT_RATE, DEFAULT_WINDOW, DEFAULT_BANDS)
    )
    window = usual.window if window is None else window
    if window == usual.window:
        hop, frames = hop or usual.hop, usual.frames if frames is None else frames
    bands = min(usual.bands, most_bands(window // (frames or 1))) if bands is None else bands
    return Sampling(usual.rate if rate is None else rate, window, bands, hop or 0, frames or 0)
