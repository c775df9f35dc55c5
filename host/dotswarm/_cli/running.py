"""Loads a command, and reports its errors and warnings as sentences instead of tracebacks."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.parse import parse_qsl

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
from dotswarm._files.writing import check_output

from .output import note, notes_from_log
from .own_code import describe_user_error

_FILES_IN_URLS = "replay", "delay", "ca"  # The options of a fleet that name a file to read.


def load_command(name: str) -> Any:
    """Import a command's module, and return the Click command that parses and runs it."""
    app = typer.Typer(add_completion=False)
    app.command(name)(_with_reporting(import_module(f".{name}", __package__).command))
    return typer.main.get_command(app)


def _with_reporting(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        with _ending_as_on_ctrl_c(), _exit_on_error(), _notes_from_warnings(), notes_from_log():
            _check_outputs(options)
            command(**options)

    return run


def _check_outputs(options: dict[str, Any]) -> None:
    files = [options[name] for name in ("output", "plot", "trace") if options.get(name)]
    if len({os.path.realpath(file) for file in files}) < len(files):
        raise InputError("Two outputs name one file. Give each its own.")
    urls = [options.get("fleet") or "", *(options.get("also") or [])]
    query = [pair for url in urls for pair in parse_qsl(url.partition("?")[2])]
    inputs = [Path(value).expanduser() for name, value in query if name in _FILES_IN_URLS and value]
    for file in files if inputs else ():
        check_output(Path(file), inputs)


@contextmanager
def _ending_as_on_ctrl_c() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that scratch files go and traces are finished.

    A command that Ctrl-C would end with status 130 then ends with 143.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    is_terminated = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal is_terminated
        is_terminated = True
        # The emulator may be holding Ctrl-C back, and a shell has its background jobs ignore it.
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except (KeyboardInterrupt, typer.Exit):
        if is_terminated:
            sys.exit(128 + signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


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
    except MemoryError:
        note("dotswarm: This computer has too little memory for that; use a smaller input.")
        sys.exit(1)
    except Exception as error:
        message = str(error) if isinstance(error, Error) else describe_user_error(error)
        if message is None:
            raise
        note(f"dotswarm: {message}")
        sys.exit(1)
