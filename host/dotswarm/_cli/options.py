"""The options that commands share."""

from pathlib import Path
from typing import Annotated

import typer

from dotswarm._coding import CODES
from dotswarm._common.errors import InputError
from dotswarm._settings import records

INTERRUPTED = 130  # The exit status after Ctrl-C.
DEFAULT_RECORDINGS, DEFAULT_MODEL = Path("recordings.jsonl"), Path("model.zip")

FleetUrl = Annotated[
    str,
    typer.Option(
        "--fleet",
        envvar="DOTSWARM_FLEET",
        metavar="URL",
        help="The boards: serial://, espnow://, mqtt://HOST/NAME, micropython://, rv32:// "
        "or emulator://.",
    ),
]
SensorFleetUrl = Annotated[
    str | None,
    typer.Option(
        "--fleet",
        envvar="DOTSWARM_FLEET",
        metavar="URL",
        help="The boards (by default, the fleet last set up), or emulator://?replay=FILE.",
    ),
]
CodeName = Annotated[
    str,
    typer.Option(
        "--code",
        help=f"One of auto, {', '.join(CODES)}; or as diagonal:stragglers=2, or mine.py:MyCode.",
    ),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here: CSV or .json.")
]
Mode = Annotated[str, typer.Option(help="How to pool: auto, gather, overhear or bitwise.")]
Rate = Annotated[float | None, typer.Option(help="Samples a second (as in the file, or 100).")]
Window = Annotated[int | None, typer.Option(help="Samples in a window (as in the file, or 100).")]
Hop = Annotated[
    int | None,
    typer.Option(min=1, help="Samples between windows' starts (as in the file, or a window)."),
]
Frames = Annotated[
    int | None, typer.Option(help="Cut a window into log-mel frames (as in the file, or none).")
]
Bands = Annotated[
    int | None, typer.Option(help="Frequency bands a channel (as in the file, or 8).")
]
MinBoards = Annotated[int, typer.Option(help="With fewer boards, the label is unknown.")]
MinConfidence = Annotated[float, typer.Option(help="Below this probability, the label is unknown.")]
StandIn = Annotated[
    list[str] | None,
    typer.Option(metavar="OLD=NEW", help="Have board NEW take the place of the model's OLD."),
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the table starts with column names."),
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark, a point or a comma.")
]
By = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="In a long log, a column that names each row's sensor."),
]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", help="How long to wait for boards that are silent.")
]
TraceFile = Annotated[
    Path | None,
    typer.Option("--trace", metavar="FILE", help="Record every frame for Perfetto, and draw them."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, for scripts.")]


def sensor_fleet(url: str | None) -> str:
    """Return the URL given, or else that of the fleet that `flash` or `broker` last set up."""
    if url := url or records.read().last_fleet:
        return url
    raise InputError(
        "No fleet is set up; run `dotswarm flash`, or try --fleet emulator://?replay=signal.csv."
    )


def read_stand_ins(pairs: list[str] | None) -> dict[str, str]:
    """Parse the values of --stand-in into each new board's name, by the old one's."""
    stand_ins = dict(pair.partition("=")[::2] for pair in pairs or ())
    if not all(stand_ins.values()):
        raise InputError("--stand-in takes OLD=NEW, two boards' names.")
    return stand_ins


def whole_numbers(text: str, option: str) -> tuple[int, ...]:
    """Parse an option's comma-separated integers; `option` is its name, for the error message."""
    try:
        return tuple(int(word) for word in text.split(",") if word.strip())
    except ValueError:
        raise InputError(f"{option} takes whole numbers between commas; got {text!r}.") from None


def wants_json(as_json: bool, output: Path | None) -> bool:
    """Return whether to write JSON: either --json is given, or the output is a .json file."""
    return as_json or (output is not None and output.suffix.lower() == ".json")
