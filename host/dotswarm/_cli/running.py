"""Loads a command, and reports its errors and warnings as sentences instead of tracebacks."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from typing import Any

import typer

from dotswarm._common.errors import (
    Error,
    InputError,
    MissingBoardsWarning,
    OutlierWarning,
    RoundingWarning,
    UnfinishedWarning,
    WrongAnswerWarning,
)

from .output import note, notes_from_log
from .own_code import describe_user_error


def load_command(name: str) -> Any:
    """Import a command's module, and return the Click command that parses and runs it."""
    app = typer.Typer(add_completion=False)
    app.command(name)(_with_reporting(import_module(f".{name}", __package__).command))
    return typer.main.get_command(app)


def _with_reporting(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        with _exit_on_error(), _notes_from_warnings(), notes_from_log():
            _check_distinct_outputs(options)
            command(**options)

    return run


def _check_distinct_outputs(options: dict[str, Any]) -> None:
    files = [options[name] for name in ("output", "plot", "trace") if options.get(name)]
    if len({os.path.realpath(file) for file in files}) < len(files):
        raise InputError("Two outputs name one file. Give each its own.")


@contextmanager
def _notes_from_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        for kind in (
            MissingBoardsWarning,
            OutlierWarning,
            RoundingWarning,
            UnfinishedWarning,
            WrongAnswerWarning,
        ):
            warnings.simplefilter("default", kind)
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        yield


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Exit with status 1 on a dotswarm error, or on one in the user's own code.

    Any other exception is a bug in dotswarm, and keeps its traceback.
    """
    try:
        yield
    except Exception as error:
        message = str(error) if isinstance(error, Error) else describe_user_error(error)
        if message is None:
            raise
        print(f"dotswarm: {message}", file=sys.stderr)
        sys.exit(1)
