"""Real MicroPython and Mosquitto as child processes."""

import os

from ..errors import LinkError

if os.name != "posix":
    raise LinkError("micropython:// needs Linux or macOS. On Windows, use WSL or emulator://.")
