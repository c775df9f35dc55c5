"""Finds the user's own line of code, so that a warning points at it."""

import inspect

# A warning that is given as a `with` block ends has contextlib between two of our frames.
_INSIDE = "dotswarm", "contextlib"


def outside_level() -> int:
    """Return the `stacklevel` that makes a warning name the nearest line outside dotswarm."""
    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _INSIDE:
        frame, level = frame.f_back, level + 1
    return level
