"""A stand-in for what dotswarm uses of the ESP32 port's machine."""

import os

from world import world


def unique_id() -> bytes:
    """Return the MAC address, as an ESP32 does."""
    return bytes.fromhex(world.get("mac"))


def reset() -> None:
    """End the process. Whoever runs it plays the power, and may start it again."""
    os.system("kill -s KILL $PPID")  # Unlike SystemExit, nothing can catch this.
