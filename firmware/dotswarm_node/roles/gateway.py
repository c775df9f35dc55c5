"""The gateway role: carries frames between the host's USB line and the boards on the radio."""

from dotswarm_protocol import air, frames

from ..links.radio import BROADCAST, Radio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..interfaces import Handler
    from ..node import Node

_MOST_ROUTES = 256


class Gateway:
    """Forwards the host's frames to the radio, and the boards' frames to the host."""

    name = "gateway"

    def __init__(self, node: "Node") -> None:
        self.handlers: dict[int, Handler] = {}
        self._radio = Radio(node.config["espnow"], air.GATEWAY_QUEUE_BYTES)
        self._routes: dict[int, bytes] = {}  # The MAC address of each board that has spoken.
        # The HELLO of a gateway tells the host how large a frame can pass it.
        self._outbox = node.buffer[: len(self._radio.outbox)]
        node.outbox = node.outbox[: len(self._outbox) - len(node.buffer) + len(node.outbox)]
        node.forward = self._forward

    def reset(self) -> None:
        """Do nothing, as this role keeps nothing for a run."""
        pass

    def step(self) -> int:
        """Copy the next frame from the radio into the outbox, for the host."""
        radio, routes = self._radio, self._routes
        while frame := radio.receive():
            source, size = frames.source_of(frame), len(frame)
            # Skip the frames of any host (source 0), and those that a relay has yet to pass on.
            if source and not frame[1] & frames.FLAG_RELAYED and size <= len(self._outbox):
                if source in routes or len(routes) < _MOST_ROUTES:
                    routes[source] = radio.sender
                self._outbox[:size][:] = frame  # See `messages.pack`.
                return size
        return 0

    def _forward(self, frame: memoryview, destination: int) -> None:
        radio, size = self._radio, len(frame)
        if size <= len(radio.outbox):
            radio.outbox[:size][:] = frame
            # A board without a route still hears a broadcast, and the others drop it.
            radio.send(self._routes.get(destination, BROADCAST), size)
