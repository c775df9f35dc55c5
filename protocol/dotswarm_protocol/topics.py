"""Where a fleet's frames travel on an MQTT broker."""

from .frames import EVERYONE, HOST

# With a topic and MQTT's own header, this fills one TCP segment of an ESP32 (1,440 bytes).
FRAME_BYTES = 1392


def topic(fleet: str, destination: int) -> str:
    """Return the topic that carries frames to this address."""
    if destination == HOST:
        return f"dotswarm/{fleet}/host"
    if destination == EVERYONE:
        return f"dotswarm/{fleet}/all"
    return f"dotswarm/{fleet}/{destination:08x}"
