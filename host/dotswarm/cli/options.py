"""The options that commands share, and their notes on standard error."""

import io
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .. import records
from ..coding import CODES
from ..errors import InputError
from ..files.writing import write_file
from ..fleet import Fleet
from ..wording import counted, duration, listed

INTERRUPTED = 130  # The status after Ctrl-C.
DEFAULT_RECORDINGS, DEFAULT_MODEL = Path("recordings.jsonl"), Path("model.zip")

FleetUrl = Annotated[
    str,
    typer.Option(
        "--fleet",
        envvar="DOTSWARM_FLEET",
        metavar="URL",
        help="The boards: serial://, espnow://, mqtt://HOST/NAME, micropython:// or emulator://.",
    ),
]
SensorFleetUrl = Annotated[
    str | None,
    typer.Option(
        "--fleet",
        envvar="DOTSWARM_FLEET",
        metavar="URL",
        help="The boards (those last set up), or emulator://?replay=FILE.",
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
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the table starts with column names."),
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark, a point or a comma.")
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
    if url := url or records.read().last_fleet:
        return url
    raise InputError(
        "No fleet is set up; run `dotswarm flash`, or try --fleet emulator://?replay=signal.csv."
    )


def whole_numbers(text: str, option: str) -> tuple[int, ...]:
    try:
        return tuple(int(word) for word in text.split(",") if word.strip())
    except ValueError:
        raise InputError(f"{option} takes whole numbers between commas; got {text!r}.") from None


def note_skipped(path: Path, skipped: list[str]) -> None:
    if skipped:
        note(f"{path}: skipped {listed(skipped, 4)}.")


def wants_json(as_json: bool, output: Path | None) -> bool:
    return as_json or (output is not None and output.suffix.lower() == ".json")


def boards_of(fleet: Fleet) -> str:
    emulated = "emulated " * all(board.chip == "emulated" for board in fleet.boards)
    return counted(len(fleet.boards), emulated + "board")


def time_on(fleet: Fleet, seconds: float) -> str:
    return f"on {boards_of(fleet)} in {duration(seconds)}"


def as_table(rows: list[dict[str, str]]) -> Table:
    table = Table(*rows[0], box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row.values()))  # As Text, brackets in a name are not markup.
    return table


def show_table(rows: list[dict[str, str]]) -> None:
    Console(width=400).print(as_table(rows))  # No column is cut to fit a narrow terminal.


def deliver(text: str, output: Path | None) -> None:
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # Or the locale's would spoil names.
        sys.stdout.write(text)
    else:
        write_file(output, text.encode())


def note(text: str) -> None:
    print(_erasure() + text, file=sys.stderr)


@contextmanager
def status() -> Iterator[Callable[[str], None]]:
    """Yield a function that keeps one line up to date, on a terminal alone."""

    def show(text: str) -> None:
        if _erasure():
            print(_erasure() + text, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")


@contextmanager
def notes_from_log() -> Iterator[None]:
    logger, handler = logging.getLogger("dotswarm"), _Notes()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def _erasure() -> str:
    return f"\r{'':24}\r" if sys.stderr.isatty() else ""
