"""Checks that work fits this computer's memory, before any of it is allocated."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from .errors import InputError
from .wording import size

_TRIFLE = 2**24  # Smaller needs are not worth the system calls.


def check_memory(needed: float, what: str, remedy: str) -> None:
    """Raise InputError if `what`, the subject of the message, needs more bytes than there are."""
    if needed > _TRIFLE and needed > (room := _room()):
        raise InputError(
            f"{what} needs about {size(needed)} of memory, and this process can have "
            f"{size(room)}; {remedy}."
        )


def _room() -> float:
    """Return the computer's memory, or what is left under a cap on address space if that is less.

    Windows tells neither, and raises MemoryError as soon as an allocation is too large.
    """
    room = math.inf
    if sys.platform != "win32":
        import resource

        page = os.sysconf("SC_PAGE_SIZE")
        room = page * os.sysconf("SC_PHYS_PAGES")
        if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            with suppress(OSError):  # Only Linux tells how much is in use.
                cap -= page * int(Path("/proc/self/statm").read_bytes().split()[0])
            room = min(room, max(cap, 0))
    return room
