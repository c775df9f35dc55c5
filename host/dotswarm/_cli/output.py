"""What commands write: results and tables, and notes on standard error."""

import io
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dotswarm._common.wording import counted, duration
from dotswarm._files.writing import write_file

if TYPE_CHECKING:  # Commands without boards start sooner, and in less memory.
    from dotswarm._fleet.fleet import Fleet

# What a terminal would obey: control codes but tabs and line feeds, and overrides of direction.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def boards_of(fleet: "Fleet") -> str:
    """Describe a fleet for a note, as in "8 emulated boards"."""
    emulated = all(board.chip == "emulated" for board in fleet.boards)
    return counted(len(fleet.boards), "emulated board" if emulated else "board")


def time_on(fleet: "Fleet", seconds: float) -> str:
    """Say where some work ran and how long it took, as in "on 8 boards in 12 ms"."""
    return f"on {boards_of(fleet)} in {duration(seconds)}"


def as_table(rows: list[dict[str, str]]) -> Table:
    """Build a borderless table from rows that map column titles to cells."""
    table = Table(*rows[0], box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row.values()))  # As Text, brackets in a name are not markup.
    return table


def show_table(rows: list[dict[str, str]]) -> None:
    """Print rows that map column titles to cells as a table on standard output."""
    Console(width=400).print(as_table(rows))  # No column is cut to fit a narrow terminal.


def deliver(text: str, output: Path | None) -> None:
    """Write a command's result to the output file, or to standard output if there is none."""
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")  # The locale's may not hold every name.
        sys.stdout.write(_harmless(text))
    else:
        write_file(output, text.encode())


def note(text: str) -> None:
    """Print a line on standard error, after erasing any status line."""
    print(_erasure() + _harmless(text), file=sys.stderr)


@contextmanager
def status() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a status line on standard error, if that is a terminal."""

    def show(text: str) -> None:
        if _erasure():
            print(_erasure() + text, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")


@contextmanager
def notes_from_log() -> Iterator[None]:
    """Print dotswarm's log messages as notes while the context is open."""
    logger, handler = logging.getLogger("dotswarm"), _Notes()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _Notes(logging.Handler):
    """A log handler that prints each message as a note."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A log on a full disk must not end the work.
            note(record.getMessage())


def _harmless(text: str) -> str:
    """Escape the control codes that names from a file may hold."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _erasure() -> str:
    """Return the text that blanks the status line, which is empty without a terminal."""
    return f"\r{'':24}\r" if sys.stderr.isatty() else ""
