"""Collects what a reader left out of a file or had to interpret, and tells the user."""

import logging
from dataclasses import dataclass, field

from dotswarm._common.wording import listed, printable

_log = logging.getLogger(__name__)


@dataclass
class Notes:
    """The notes on one file. They go to the log, which commands print on standard error."""

    file: str
    skipped: list[str] = field(default_factory=list)  # Each part that was left out.
    remarks: list[str] = field(default_factory=list)  # Clauses without a full stop.

    def tell(self) -> None:
        """Log the notes so far, and forget them."""
        skipped = [f"skipped {listed(self.skipped)}"] if self.skipped else []
        for text in (*skipped, *self.remarks):
            _log.warning("%s: %s.", self.file, printable(text))
        self.skipped, self.remarks = [], []


def name_lines(lines: list[int], count: int | None = None) -> str:
    """Name lines by number, as in "lines 3 and 7". If there are more, `count` is their total."""
    count = count or len(lines)
    more = [f"{count - 4:,} more"] if count > 4 else []
    return f"line{'s' if count > 1 else ''} {listed([*lines[:4], *more])}"


def preview(text: str) -> str:
    """Quote the start of a text for a message."""
    return repr(text if len(text) <= 30 else text[:27] + "...")
