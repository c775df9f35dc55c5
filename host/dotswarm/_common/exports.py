"""Marks the classes and functions that users import from `dotswarm` or `dotswarm.codes`."""

from collections.abc import Callable
from typing import Any, TypeVar

_Export = TypeVar("_Export", bound=Callable[..., Any])


def public(export: _Export) -> _Export:
    """Make an export report `dotswarm` as its module, in tracebacks, `help` and pickles."""
    export.__module__ = "dotswarm"
    return export


def public_in_codes(export: _Export) -> _Export:
    """Make an export report `dotswarm.codes` as its module."""
    export.__module__ = "dotswarm.codes"
    return export
