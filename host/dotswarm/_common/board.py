"""A board, as users see it."""

from dataclasses import dataclass

from .exports import public


@public
@dataclass(frozen=True)
class Board:
    """A board, as it last described itself. Sizes are in bytes."""

    number: int
    name: str
    online: bool
    chip: str
    runtime: str
    firmware: str
    kernel: str
    roles: tuple[str, ...]
    speed: int  # Multiply-accumulates a second, as timed at boot.
    capacity: int
    used: int
    shards: int
    free_heap: int
    frame_bytes: int
    vector_entries: int
    bad_frames: int
    refusals: int
    reconnects: int
    flash: int  # For shards.
    corrected: int  # Bits that its serial line flipped, and that it mended.
    resent: int  # Frames that reached it damaged, and so had to be sent again.
    trusted: bool = True  # It has given no wrong results since it started.
