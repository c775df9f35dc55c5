"""A non-blocking MQTT client at QoS 0, with a last will, that reconnects by itself.

`umqtt` blocks on a partial packet, never pings and does not resubscribe, so this takes its
place. One packet is written at a time, and none is read until it has gone: a reply always has
room, and a slow network holds the node back instead of filling the heap.
Only two things can block: looking up the broker's host name, and setting the clock for TLS.
"""

import errno
import select
import socket
from time import ticks_add, ticks_diff, ticks_ms

from micropython import const

from dotswarm_protocol.frames import EVERYONE, HOST, address_of
from dotswarm_protocol.topics import FRAME_BYTES, topic

from . import mqtt_packets as packets
from .mqtt_reader import PacketReader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .wifi import Station

_DOWN = const(0)
_DIALLING = const(1)
_GREETING = const(2)
_ONLINE = const(3)

_FIRST_RETRY_MS = const(100)
_LAST_RETRY_MS = const(3200)
_WAIT_MS = const(100)
_PERIOD_BITS = const(7)  # An online link checks its timers and Wi-Fi once a period, of 2^7 ms.
_IPPROTO_TCP = const(6)
_TCP_NODELAY = const(1)  # The unix port lacks the name.


class RefusedError(OSError):
    """The broker refused the connection or the subscription; `args[1]` is its code."""


class MqttLink:
    """A `Link` through an MQTT broker, which also keeps the Wi-Fi up."""

    def __init__(self, settings: "dict[str, Any]", address: int) -> None:
        fleet = settings["fleet"]
        self.connections = 0
        self.error: Exception | None = None  # What ended the last connection.
        self._settings = settings
        self._station: Station | None = None
        if settings.get("wifi"):
            from . import wifi

            self._station = wifi.Station(settings["wifi"])
        self._tls: Any = None
        if settings.get("authority"):
            from . import tls

            self._tls = tls.Tls(settings)
        self._keepalive_s: int = settings.get("keepalive_s", 10)
        # A broker need take no id but one of up to 23 letters and digits (MQTT 3.1.1, 3.1.3.1).
        self._client = f"ds{address_of(fleet):08x}{address:08x}"
        self._host_topic = topic(fleet, HOST)
        self._topics = [topic(fleet, address), topic(fleet, EVERYONE)]
        self._will = b""
        self._packet, self._payload_at = packets.publish_room(self._host_topic, FRAME_BYTES)
        self.outbox = memoryview(self._packet)[self._payload_at :]
        self._reader = PacketReader(5 + len(self._topics[0].encode()) + FRAME_BYTES)
        self.is_drained = self._reader.is_drained
        self._poller = select.poll()
        self._socket: Any = None
        self._state = _DOWN
        self._retry_ms = _FIRST_RETRY_MS
        self._deadline = ticks_ms()  # When to dial if down, or else to give up on the broker.
        self._ping_at = self._deadline
        self._writing: bytes | bytearray = b""
        self._written = self._write_end = 0
        self._ready = False
        self._heard = False  # Whether a packet has come since the deadline was set.
        self._period = -1  # The period (see _PERIOD_BITS) in which `_advance` last ran.

    def set_will(self, frame: bytes) -> None:
        """Set the frame that the broker sends to the host if this board vanishes."""
        self._will = frame

    def ready(self) -> bool:
        """Say whether the link is online, and its last packet has been written."""
        return self._ready

    def send(self, size: int) -> None:
        """Start to publish the first `size` bytes of the outbox."""
        end = self._payload_at + size
        try:
            self._write(self._packet, packets.publish_header(self._packet, end), end)
        except (OSError, ValueError) as error:  # A bad certificate raises ValueError.
            self._hang_up(error)

    def receive(self) -> "memoryview | None":
        """Advance the connection, and return a frame if one has come. An error hangs up."""
        try:
            period = ticks_ms() >> _PERIOD_BITS  # type: ignore[operator]
            if (self._ready and period == self._period) or self._advance():
                body = self._reader.read(self._socket)
                if body is not None:
                    self._heard = True
                    # A retained message's first byte differs, so a stale command is never obeyed.
                    if self._reader.kind == packets.PUBLISH and self._ready:
                        return body
                    self._handle(self._reader.kind, body)
        except (OSError, ValueError) as error:  # A bad certificate raises ValueError.
            self._hang_up(error)
        return None

    def flush(self) -> bool:
        """Write more of the last packet, without reading. Say whether the link is online."""
        try:
            self._advance()
        except (OSError, ValueError) as error:
            self._hang_up(error)
        return self._state == _ONLINE

    def wait(self) -> None:
        """Sleep until the link may have something to do, or for a short while."""
        if self._socket is not None:
            writing = self._written < self._write_end
            if not writing and self._reader.next_at:
                return
            self._poller.modify(self._socket, select.POLLOUT if writing else select.POLLIN)
        self._poller.poll(_WAIT_MS)

    def signal(self) -> int:
        """Return the strength of the access point's signal in dBm, or 0 if there is none."""
        try:
            return self._station.interface.status("rssi") if self._station else 0
        except OSError:
            return 0

    def close(self) -> None:
        """Close the socket, if one is open."""
        if self._socket is not None:
            self._poller.unregister(self._socket)
            self._socket.close()
            self._socket = None

    def _advance(self) -> bool:
        """Do whatever is due: dial, write or ping. Say whether a packet may be read."""
        now, station = ticks_ms(), self._station
        self._period = now >> _PERIOD_BITS  # type: ignore[operator]
        if self._heard:
            self._expect_broker()
            if station is not None:
                station.works()
        if station is not None and not station.is_up():
            if self._state != _DOWN:
                raise OSError(errno.EHOSTUNREACH)
            self._deadline = ticks_ms()
            return False
        if ticks_diff(now, self._deadline) >= 0:
            if self._state != _DOWN:
                raise OSError(errno.ETIMEDOUT)
            self._dial()
        if self._state == _DIALLING and self._poller.poll(0):
            self._state = _GREETING
            if self._tls is not None:
                plain, self._socket = self._socket, self._tls.wrap(self._socket)
                self._poller.unregister(plain)
                self._poller.register(self._socket, select.POLLOUT)
        if self._state < _GREETING:
            return False
        if self._written < self._write_end:
            self._write(self._writing, self._written, self._write_end)
        elif self._ready and ticks_diff(now, self._ping_at) >= 0:
            self._ping_at = ticks_add(now, self._keepalive_s * 500)
            self._write(packets.PINGREQ, 0, len(packets.PINGREQ))
        return self._written == self._write_end

    def _handle(self, kind: int, body: memoryview) -> None:
        """Act on a packet that is not a frame."""
        if len(body) < 2:
            return
        if kind == packets.CONNACK:
            if body[1]:
                raise RefusedError("the broker refused us with code", body[1])
            request = packets.subscribe(self._topics)
            self._write(request, 0, len(request))
        elif kind == packets.SUBACK:
            if max(body[1:]) >= 0x80:
                raise RefusedError("the broker refused our topics with code", 0x80)
            self._state, self._ready, self._retry_ms = _ONLINE, True, _FIRST_RETRY_MS
            self._ping_at = ticks_add(ticks_ms(), self._keepalive_s * 500)
            self.connections += 1

    def _dial(self) -> None:
        settings = self._settings
        if self._tls is not None:
            self._tls.check_clock(self.error)
        family, _, _, _, address = socket.getaddrinfo(
            settings["host"], settings.get("port", 1883), socket.AF_INET, socket.SOCK_STREAM
        )[0]
        self._socket = socket.socket(family, socket.SOCK_STREAM)
        self._poller.register(self._socket, select.POLLOUT)
        self._socket.setblocking(False)
        self._socket.setsockopt(_IPPROTO_TCP, _TCP_NODELAY, 1)
        try:
            self._socket.connect(address)
        except OSError as error:
            if error.errno != errno.EINPROGRESS:
                raise
        self._writing = packets.connect(
            self._client,
            self._keepalive_s,
            self._host_topic,
            self._will,
            settings.get("user", ""),
            settings.get("password", ""),
        )
        self._written, self._write_end = 0, len(self._writing)
        self._state = _DIALLING
        self._expect_broker()

    def _hang_up(self, error: Exception) -> None:
        print("mqtt:", error)
        self.error = error
        self.close()
        self._reader.reset()
        self._state, self._ready, self._heard = _DOWN, False, False
        self._deadline = ticks_add(ticks_ms(), self._retry_ms)
        self._retry_ms = min(2 * self._retry_ms, _LAST_RETRY_MS)

    def _expect_broker(self) -> None:
        self._deadline, self._heard = ticks_add(ticks_ms(), self._keepalive_s * 1000), False

    def _write(self, data: "bytes | bytearray", start: int, end: int) -> None:
        """Write what the socket will take, and keep the rest for `_advance`."""
        # MicroPython's three-argument write needs no slice, and gives None if it would block.
        start += self._socket.write(data, start, end - start) or 0
        if start < end or not self._ready:
            self._writing, self._written, self._write_end = data, start, end
            self._ready = start == end and self._state == _ONLINE


def open_link(settings: "dict[str, Any]", address: int) -> MqttLink:
    """Open the link that these settings describe."""
    return MqttLink(settings, address)
