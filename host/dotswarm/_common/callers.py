"""Finds the user's own line of code, so that a warning points at it."""

import inspect
from pathlib import Path

_PACKAGE = str(Path(__file__).parent.parent)


def outside_level() -> int:
    """Return the `stacklevel` that makes a warning name the nearest line outside dotswarm."""
    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    return level
