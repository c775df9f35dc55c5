"""What commands write: results and tables, and notes on standard error."""

import io
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dotswarm._common.wording import counted, duration, listed
from dotswarm._files.writing import write_file
from dotswarm._fleet.fleet import Fleet


def note_skipped(path: Path, skipped: list[str]) -> None:
    if skipped:
        note(f"{path}: skipped {listed(skipped, 4)}.")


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
