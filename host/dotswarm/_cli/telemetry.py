"""`dotswarm telemetry`: streams the boards' readings to CSV."""

import math
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dotswarm._common.errors import InputError
from dotswarm._common.wording import counted
from dotswarm._files.writing import append_file, as_csv_of_records, check_output
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, connect
from dotswarm._sensing.sampling import DEFAULT_RATE, Sampling
from dotswarm._sensing.telemetry import Samples, telemetry

from .options import SensorFleetUrl, Timeout, TraceFile, sensor_fleet
from .output import deliver, note

_HEADER = b"time,board,channel,value\n"
_USUAL_WINDOW = 256  # At most. Slow sensors send once a second.


def command(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Append to this file.")
    ] = None,
    fleet: SensorFleetUrl = None,
    rate: Annotated[float, typer.Option(help="Samples a second.")] = DEFAULT_RATE,
    window: Annotated[
        int | None, typer.Option(help="Samples that are sent together (a second's, up to 256).")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, max=1e9, help="Stop after this much signal.")
    ] = None,
    error: Annotated[
        float, typer.Option(help="Compress the readings on their way, within this error.")
    ] = 0,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
) -> None:
    """Stream the readings of the boards' sensors as CSV, until Ctrl-C."""
    Sampling(rate, 1, 0)  # It checks the rate.
    window = min(math.ceil(rate), _USUAL_WINDOW) if window is None else window
    if seconds is not None and not seconds > 0:
        raise InputError(f"--seconds takes a number over 0; got {seconds}.")
    has_header = output is not None and _has_header(output)
    readings, lost, began_at = 0, Counter[str](), None
    with (
        connect(sensor_fleet(fleet), timeout=timeout, trace=trace) as connected,
        closing(telemetry(connected, rate=rate, window=window, error=error)) as stream,
        suppress(KeyboardInterrupt),
    ):
        for samples in stream:
            began_at = began_at or samples.time
            wanted = window
            if seconds is not None:
                wanted = math.ceil(seconds * rate) - round((samples.time - began_at) * rate)
            if wanted <= 0:
                break
            lost[samples.board] += samples.lost + int(np.isnan(samples.values).any(axis=1).sum())
            if records := _records(samples, rate, wanted):
                text = as_csv_of_records(records)[len(_HEADER) if has_header else 0 :]
                if output is None:
                    deliver(text, None)
                else:
                    append_file(output, text)
                readings, has_header = readings + len(records), True
    losses = [f" {name} lost {counted(count, 'sample')}." for name, count in (+lost).items()]
    note(f"Wrote {counted(readings, 'reading')}.{''.join(losses)}")


def _has_header(path: Path) -> bool:
    """Say whether a file holds telemetry already, or raise if it holds something else."""
    check_output(path, [])
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.readline(100).replace(b"\r", b"")
    if start not in (b"", _HEADER):
        raise InputError(f"{path} is not a file of telemetry. Name another for the output.")
    return bool(start)


def _records(samples: Samples, rate: float, most: int) -> list[dict[str, object]]:
    """Return a row for each reading of up to `most` samples, but for those that did not arrive."""
    records: list[dict[str, object]] = []
    for number, row in enumerate(samples.values[:most]):
        time = datetime.fromtimestamp(samples.time + number / rate, UTC)
        about = {"time": time.isoformat(timespec="microseconds"), "board": samples.board}
        # Through str, a float32 takes the fewest digits that read back the same.
        records += [
            {**about, "channel": f"ch{channel}", "value": float(str(value))}
            for channel, value in enumerate(row)
            if not np.isnan(value)
        ]
    return records
