"""The link over ESP-NOW, to a gateway."""

import select

from dotswarm_protocol import frames

from .radio import BROADCAST, Radio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_QUEUE_BYTES = 6000  # Room for the four full packets that the host may have in flight.
_WAIT_MS = 100


class EspNowLink:
    """A `Link` over ESP-NOW, to the gateway or to a relay."""

    def __init__(self, settings: "dict[str, Any]") -> None:
        self._radio = Radio(settings, _QUEUE_BYTES)
        self.outbox = self._radio.outbox
        self.connections = 1
        self._gateway = self._relay = BROADCAST  # Their MAC addresses, once they have been heard.
        self._poller = select.poll()
        self._poller.register(self._radio.driver, select.POLLIN)

    def set_will(self, frame: bytes) -> None:
        """Ignore the last will, as no broker is there to deliver it."""

    def ready(self) -> bool:
        """Say that the outbox may be written, which is always so: `send` blocks."""
        return True

    def send(self, size: int) -> None:
        """Send the outbox's frame to the gateway, to the relay or to all, as its header says."""
        frame = self.outbox
        if frame[1] & frames.FLAG_RELAYED:
            peer = self._relay if frames.source_of(frame) else BROADCAST
        else:
            peer = BROADCAST if frames.is_for_everyone(frame) else self._gateway
            if self._gateway is BROADCAST:  # The HELLO at boot, which no radio or host repeats.
                self._radio.send(peer, size)
                self._radio.send(peer, size)
        self._radio.send(peer, size)

    def receive(self) -> "memoryview | None":
        """Return the next frame for the node, and learn the gateway's or relay's MAC address."""
        frame = self._radio.receive()
        if frame is None:
            self.connections = 1 + self._radio.restarts
            return None
        relayed = frame[1] & frames.FLAG_RELAYED
        if frame[3] or frame[4] or frame[5] or frame[6]:  # The source is not the host, which is 0.
            return frame if relayed or frames.is_for_everyone(frame) else None
        if relayed:
            self._relay = self._radio.sender
        else:
            self._gateway = self._radio.sender
        return frame

    def signal(self) -> int:
        """Return the strength in dBm of the last frame: a request, from the gateway or a relay."""
        return self._radio.driver.peers_table[self._radio.sender][0]

    def wait(self) -> None:
        """Sleep until the link may have something to do, or for a short while."""
        self._poller.ipoll(_WAIT_MS)  # Unlike `poll`, this allocates nothing.


def open_link(settings: "dict[str, Any]", address: int) -> EspNowLink:
    """Open the link that these settings describe."""
    return EspNowLink(settings)
