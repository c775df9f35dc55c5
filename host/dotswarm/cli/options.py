"""The options that commands share, and their notes on standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from .. import records
from ..errors import InputError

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
