"""The `dotswarm` command. Each subcommand is a module with a `command` function."""

import io
import sys
import warnings
from typing import Annotated

import typer

from dotswarm import __version__
from dotswarm._common.errors import (
    Error,
    MissingBoardsWarning,
    UnfinishedWarning,
    WrongAnswerWarning,
)

from . import (
    bench,
    boards,
    broker,
    compress,
    decompress,
    demo,
    emulate,
    fit,
    flash,
    infer,
    matvec,
    pagerank,
    record,
    reproduce,
    train,
    watch,
)
from .options import with_distinct_outputs
from .output import note, notes_from_log
from .own_code import blame

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for module in (
    demo,
    matvec,
    pagerank,
    fit,
    flash,
    boards,
    broker,
    emulate,
    watch,
    record,
    train,
    infer,
    compress,
    decompress,
    bench,
    reproduce,
):
    app.command(module.__name__.rpartition(".")[2])(with_distinct_outputs(module.command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"dotswarm {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Make a fleet of cheap, unreliable boards act as one dependable computer."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A board's name may be any text.
    try:
        with warnings.catch_warnings():
            for kind in (MissingBoardsWarning, UnfinishedWarning, WrongAnswerWarning):
                warnings.simplefilter("default", kind)
            warnings.showwarning = lambda message, *_, **__: note(str(message))
            with notes_from_log():
                app(arguments, prog_name="dotswarm")
    except Error as error:
        print(f"dotswarm: {error}", file=sys.stderr)
        sys.exit(1)
    except Exception as error:
        if (fault := blame(error)) is None:
            raise
        print(f"dotswarm: {fault}", file=sys.stderr)
        sys.exit(1)
