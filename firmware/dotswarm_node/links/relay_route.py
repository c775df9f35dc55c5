"""On ESP-NOW, tracks whether this board hears the gateway itself, or only through a relay."""

from dotswarm_protocol import frames

_DIRECT_US = 3_000_000  # Relayed frames are ignored for this long after a direct one.


class RelayRoute:
    """A board's route to the gateway. `is_far` says that it goes through a relay."""

    def __init__(self) -> None:
        self.is_far = False
        self._direct_at = -1

    def is_echo(self, frame: memoryview, now: int) -> bool:
        """Say whether a host's frame is a relay's copy, while this board hears the gateway too."""
        is_near = self._direct_at >= 0 and now - self._direct_at & frames.ID_MASK < _DIRECT_US
        return is_near and frame[1] & frames.FLAG_RELAYED > 0

    def hear(self, frame: memoryview, now: int) -> None:
        """Update the route from a frame of the host's, which came directly or was relayed."""
        self.is_far = frame[1] & frames.FLAG_RELAYED > 0
        self._direct_at = -1 if self.is_far else now & frames.ID_MASK
