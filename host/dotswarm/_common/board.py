"""The description of a board that users get from a fleet."""

from dataclasses import dataclass

from .exports import public


@public
@dataclass(frozen=True)
class Board:
    """A snapshot of one board of a fleet, as the board last described itself.

    `Fleet.boards` and `Fleet.survey` return these. The counters run from the board's last boot.

    Attributes:
        number: The board's number in the fleet.
        name: The name that the board reports.
        online: Whether the host counts the board as present.
        chip: The kind of chip.
        runtime: The Python interpreter that runs the firmware.
        firmware: The firmware's version.
        kernel: Which implementation of the multiplication kernel the board uses.
        roles: The roles that the board offers, such as `"products"`.
        speed: Multiply-accumulates a second, as timed at boot.
        capacity: The bytes of RAM set aside for shards.
        used: The bytes of `capacity` that are in use.
        shards: How many shards the board holds.
        free_heap: The bytes free on the interpreter's heap.
        frame_bytes: The size of the longest frame that the board accepts.
        vector_entries: The most vector entries that the board holds at once.
        bad_frames: How many frames the board has dropped as invalid.
        refusals: How many requests the board has refused.
        reconnects: How many times the board has had to reconnect its link.
        flash: The bytes of flash available for shards.
        corrected: How many bits flipped on the board's serial line and were corrected.
        resent: How many frames reached the board damaged, and had to be sent again.
        trusted: False if the board has given a wrong result since it last started.
    """

    number: int
    name: str
    online: bool
    chip: str
    runtime: str
    firmware: str
    kernel: str
    roles: tuple[str, ...]
    speed: int
    capacity: int
    used: int
    shards: int
    free_heap: int
    frame_bytes: int
    vector_entries: int
    bad_frames: int
    refusals: int
    reconnects: int
    flash: int
    corrected: int
    resent: int
    trusted: bool = True
