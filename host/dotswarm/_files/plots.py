"""Saves figures to files. Matplotlib is an optional dependency, and is imported only here."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from dotswarm._common.errors import Error, InputError

from .writing import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ".png", ".svg", ".pdf"
_DOTS_AN_INCH = 120


def check_plot(path: Path) -> None:
    """Refuse, before any work is done, a plot that cannot be made."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot draw {path}. End its name in {', '.join(_FORMATS)}.")
    new_figure(1, 1)


def new_figure(width: float, height: float) -> "Figure":
    """Return a figure of this many inches, which needs no screen and no pyplot."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise Error('Plots need Matplotlib. Run `pip install ".[plot]"` in the checkout.') from None
    return Figure((width, height), _DOTS_AN_INCH, layout="constrained")


def literal(text: str) -> str:
    """Escape a user's text, so that Matplotlib does not read it as a formula."""
    return text.replace("$", r"\$")


def save_figure(figure: "Figure", path: Path) -> None:
    """Write a figure atomically, in the format that the path's suffix names."""
    stream = io.BytesIO()
    figure.savefig(stream, format=path.suffix.lower()[1:])
    write_file(path, stream.getvalue())
