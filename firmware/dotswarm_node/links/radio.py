"""The ESP-NOW radio, which both the ESP-NOW link and the gateway role use."""

import errno
from time import sleep_us, ticks_diff, ticks_ms

import espnow

from dotswarm_protocol import air, frames

from .wifi import fresh_interface

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BROADCAST = b"\xff" * 6
# So many errors in a row restart the radio. A few are normal: a send to a dead peer can time out,
# and a race in the driver can spoil a receive.
_MOST_ERRORS = 8
_COPY_US = 100
_HEADERS_BYTES = air.TAG_BYTES + frames.HEADER_BYTES


class Radio:
    """Sends and receives one fleet's frames over ESP-NOW, and restarts the radio if it fails.

    The driver sends only to peers that are registered with it, and has room for 20. So the radio
    registers each when it is needed, in place of the least recently used.
    """

    def __init__(self, settings: "dict[str, Any]", queue_bytes: int) -> None:
        # Builds on ESP-IDF before 5.4 carry 250 bytes, and later ones 1,470.
        packet_bytes = min(espnow.MAX_DATA_LEN, air.TAG_BYTES + air.FRAME_BYTES)
        self.sender = BROADCAST  # The MAC address from which the last frame came.
        self.restarts = 0
        self.driver: Any = espnow.ESPNow()  # Its stubs refuse a memoryview, which it takes.
        self._settings = settings
        self._patience_ms = int(1000 * settings.get("patience_s", 30))
        self._tag = air.tag(settings["fleet"])
        self._packet = memoryview(bytearray(self._tag + bytes(packet_bytes - air.TAG_BYTES)))
        self.outbox = self._packet[air.TAG_BYTES :]
        self._sending = self._packet
        self._peers: list[bytes] = []  # The least recently used is first.
        self._send_errors = self._receive_errors = 0  # In a row.
        self.driver.config(rxbuf=queue_bytes)
        self._start()

    def receive(self) -> "memoryview | None":
        """Return the fleet's next frame, which is valid until the next call.

        The frame is longer than a header, but nothing else about it is checked.
        """
        try:
            if waiting := self.driver.any():
                sleep_us(_COPY_US)  # The other core may be halfway through writing the packet.
                sender, packet = self.driver.irecv(0)
        except (OSError, ValueError) as error:
            self._receive_errors += 1
            self._failed(error, self._receive_errors)
            return None
        if waiting:
            self._receive_errors = 0
            if sender and len(packet) > _HEADERS_BYTES and packet.startswith(self._tag):
                self._heard_at, self.sender = ticks_ms(), sender
                return memoryview(packet)[air.TAG_BYTES :]
        # A radio that is short of memory can go deaf without an error. Restarting an idle one
        # costs nothing.
        if ticks_diff(ticks_ms(), self._heard_at) >= self._patience_ms:
            self._start()
        return None

    def send(self, peer: bytes, size: int) -> None:
        """Send the first `size` bytes of the outbox, and wait until they have left."""
        size += air.TAG_BYTES
        if len(self._sending) != size:  # A slice allocates, and most frames repeat a size.
            self._sending = self._packet[:size]
        try:
            if not self._peers or peer != self._peers[-1]:
                self._admit(peer)
            self.driver.send(peer, self._sending)
            self._send_errors = 0
        except OSError as error:
            # Any other error is the driver's own, and may have blocked for two seconds.
            self._send_errors += 1 if error.errno == errno.ETIMEDOUT else _MOST_ERRORS // 2
            self._failed(error, self._send_errors)

    def _admit(self, peer: bytes) -> None:
        """Register a peer with the driver, in place of the least recently used if it is full."""
        if peer in self._peers:
            self._peers.remove(peer)
        else:
            if len(self._peers) == espnow.MAX_TOTAL_PEER_NUM:
                self.driver.del_peer(self._peers.pop(0))
            self.driver.add_peer(peer)
        self._peers.append(peer)

    def _failed(self, error: Exception, count: int) -> None:
        print("espnow:", error)
        if count >= _MOST_ERRORS:
            self.restarts += 1
            self._start()

    def _start(self) -> None:
        self._heard_at = ticks_ms()
        self._send_errors = self._receive_errors = 0
        self._peers.clear()
        self.driver.active(False)
        fresh_interface(self._settings).config(channel=self._settings["channel"])
        self.driver.active(True)
