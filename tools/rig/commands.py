"""Runs dotswarm's commands inside a benchmark's own process."""

from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from dotswarm._cli import main


def command(*words: object) -> str:
    """Run a command, and return what it prints. If it fails, raise RuntimeError with its notes."""
    with redirect_stdout(StringIO()) as printed, redirect_stderr(StringIO()) as notes:
        try:
            main([str(word) for word in words])
        except SystemExit as ending:
            if ending.code:
                raise RuntimeError(notes.getvalue()) from None
    return printed.getvalue()
