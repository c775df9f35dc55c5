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
        while True:
            frame = self._radio.receive()
            if frame is None:
                return 0
            source = frames.source_of(frame)
            # Not from another gateway's host, nor on its way to a relay.
            if source and not frame[1] & frames.FLAG_RELAYED and len(frame) <= len(self._outbox):
                break
        if source in self._routes or len(self._routes) < _MOST_ROUTES:
            self._routes[source] = self._radio.sender
        self._outbox[: len(frame)] = frame
        return len(frame)

    def _forward(self, frame: memoryview, destination: int) -> None:
        if len(frame) <= len(self._radio.outbox):
            self._radio.outbox[: len(frame)] = frame
            # A board without a route still hears a broadcast, and the others drop it.
            self._radio.send(self._routes.get(destination, BROADCAST), len(frame))
