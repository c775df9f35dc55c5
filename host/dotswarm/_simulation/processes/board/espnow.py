"""A stand-in for MicroPython's `espnow` module, which sends its packets over loopback UDP.

It is modelled on ports/esp32/modespnow.c. Radios find each other through a shared folder, in which
each writes its UDP port and its channel to a file named for its MAC address.

A send blocks for its time on the air at 1 Mbit/s. Nothing repeats a broadcast, so a radio misses
one in 50, or one in `broadcast_miss` of its world.

The board's world.json (see world.py) names that folder as `air`, and can set these faults: `deaf`
drops incoming packets, `no_memory` and `send_timeout` make a send raise, and `ring_error` makes a
receive discard the waiting packets and raise.
"""

import errno
import gc
import io
import os
import select
from socket import usocket
from time import sleep_ms, sleep_us, ticks_diff, ticks_ms

from network import station
from world import world

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_DATA_LEN: int = world.get("packet_bytes", 1470)
MAX_TOTAL_PEER_NUM = 20

_BROADCAST = b"\xff" * 6
_RING_HEADER = 8  # It precedes a packet's sender and data, and here holds their joint size.
_GET_FILENO = 10
_PREAMBLE_US, _HEADER_BYTES, _BYTE_US = 192, 43, 8
_BROADCAST_BIT = 1  # In the first byte of a datagram's sender, where no MAC address has it.
_ERRORS = ("NOT_INIT", "ARG", "NO_MEM", "FULL", "NOT_FOUND", "INTERNAL", "EXIST", "IF")


def _error(name: str) -> OSError:
    return OSError(-0x3065 - _ERRORS.index(name), "ESP_ERR_ESPNOW_" + name)


def _address(port: int) -> "Any":
    return usocket.getaddrinfo("127.0.0.1", port, usocket.AF_INET, usocket.SOCK_DGRAM)[0][-1]


class _Driver(io.IOBase):
    """The radio's driver, with the real one's methods, errors and receive ring."""

    def __init__(self) -> None:
        self._on = False
        self._rxbuf = 2 * (_RING_HEADER + 6 + MAX_DATA_LEN)
        # One buffer, as in the real driver: many small waiting objects would cut up the heap.
        self._ring = memoryview(bytearray())
        self._used = 0
        self._peers: set[bytes] = set()
        self._counts = [0] * 5
        self.peers_table: dict[bytes, list[Any]] = {}  # Each sender's last dBm, and its time.
        self._data: list[Any] = [None, bytearray()]
        self._mac = bytes.fromhex(world.get("mac"))
        self._broadcasts = self._mac[-1] % 25  # So that radios miss different ones.
        self._socket: Any = usocket.socket(usocket.AF_INET, usocket.SOCK_DGRAM)
        self._arrivals = select.poll()
        self._arrivals.register(self._socket, select.POLLIN)
        while True:
            self._port = 20000 + int.from_bytes(os.urandom(2), "little") % 12000
            try:
                self._socket.bind(_address(self._port))
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise

    def ioctl(self, request: int, argument: int) -> int:
        """Give `select.poll` the socket's descriptor."""
        return self._socket.fileno() if request == _GET_FILENO else -errno.EINVAL

    def config(self, *, rxbuf: int) -> None:
        """Set the size of the receive ring."""
        self._rxbuf = rxbuf  # It takes effect at the next start, in 16 bits.

    def active(self, on: "bool | None" = None) -> bool:
        """Switch the radio on or off, if asked to; say whether it is on."""
        path = f"{world.get('air')}/{self._mac.hex()}"
        if on and not self._on:
            if not station.on:
                raise _error("INTERNAL")
            self._listen()  # Drops what came while it was off.
            if len(self._ring) != self._rxbuf & 0xFFFF:
                self._ring = memoryview(bytearray(self._rxbuf & 0xFFFF))
            with open(path, "w") as file:
                file.write(f"{self._port} {station.channel()} ")
        elif on is False and self._on:
            self._peers.clear()
            self._used = 0
        self._on = self._on if on is None else on
        return self._on

    def add_peer(self, mac: bytes) -> None:
        """Register a MAC address to send to."""
        self._check(mac)
        if mac in self._peers:
            raise _error("EXIST")
        if len(self._peers) == MAX_TOTAL_PEER_NUM:
            raise _error("FULL")
        self._peers.add(mac)

    def del_peer(self, mac: bytes) -> None:
        """Unregister a MAC address."""
        self._check(mac)
        if mac not in self._peers:
            raise _error("NOT_FOUND")
        self._peers.remove(mac)

    def send(self, mac: bytes, message: "bytes | memoryview") -> bool:
        """Send a packet to a peer; say whether it was delivered, as a broadcast always is."""
        self._check(mac)
        if not 0 < len(message) <= MAX_DATA_LEN:
            raise _error("ARG")
        if mac not in self._peers:
            raise _error("NOT_FOUND")
        if not station.on:
            raise _error("IF")
        if world.has_fault("no_memory"):
            sleep_ms(2000)
            raise _error("NO_MEM")
        if world.has_fault("send_timeout"):
            sleep_ms(100)
            raise OSError(errno.ETIMEDOUT)
        names = os.listdir(world.get("air")) if mac == _BROADCAST else [mac.hex()]
        packet = bytearray(self._mac + bytes(message))
        if mac == _BROADCAST:
            packet[0] |= _BROADCAST_BIT
        sleep_us(_PREAMBLE_US + _BYTE_US * (_HEADER_BYTES + len(message)))
        heard = [self._transmit(name, packet) for name in names if name != self._mac.hex()]
        delivered = mac == _BROADCAST or any(heard)
        for index in (0, 1) if delivered else (0, 1, 2):
            self._counts[index] += 1
        return delivered

    def irecv(self, timeout_ms: int = 300000) -> "Any":
        """Return the next sender and packet, or two Nones after the timeout."""
        self._check(_BROADCAST)
        start = ticks_ms()
        while not self._listen():
            if ticks_diff(ticks_ms(), start) >= timeout_ms:
                return None, None
            sleep_ms(10)
        if world.has_fault("ring_error"):
            self._used = 0
            raise ValueError("ESPNow.recv(): buffer error")
        ring = self._ring
        size = int.from_bytes(ring[:2], "little")
        packet = bytes(ring[_RING_HEADER:size])
        self._used -= size
        ring[: self._used] = ring[size : size + self._used]
        # The real one reuses its list and buffer too, so whoever keeps a message loses it.
        self._data[0], self._data[1][:] = packet[:6], packet[6:]
        if self._data[0] not in self.peers_table:
            # An entry stays for ever. Among garbage, it would cut up the room for the next packet.
            gc.collect()
            self.peers_table[packet[:6]] = [-50, 0]
        self.peers_table[self._data[0]][1] = ticks_ms()
        return self._data

    def any(self) -> bool:
        """Say whether a packet is waiting."""
        self._check(_BROADCAST)
        return self._listen()

    def stats(self) -> "tuple[int, ...]":
        """Return the counts of packets sent, answered, failed, received and dropped."""
        self._listen()
        return tuple(self._counts)

    def _check(self, mac: bytes) -> None:
        if not self._on:
            raise _error("NOT_INIT")
        if len(mac) != 6:
            raise ValueError("invalid buffer length")

    def _transmit(self, name: str, packet: "bytes | bytearray") -> bool:
        try:
            with open(f"{world.get('air')}/{name}") as file:
                port, channel, _ = file.read().split(" ")
            if int(channel) != station.channel() or not station.is_understood():
                return False
            self._socket.sendto(packet, _address(int(port)))
        except (OSError, ValueError):  # That radio is gone, or is just starting.
            return False
        return True

    def _listen(self) -> bool:
        """Move what has arrived to the ring, as the driver's callback does; say if any is there."""
        while self._arrivals.poll(0):
            packet = self._socket.recv(2048)
            asleep = station.associated and station.power_save and os.urandom(1)[0] > 25
            if not self._on or asleep or world.has_fault("deaf") or len(packet) > 6 + MAX_DATA_LEN:
                continue
            if packet[0] & _BROADCAST_BIT:
                packet = bytes([packet[0] ^ _BROADCAST_BIT]) + packet[1:]
                self._broadcasts += 1
                if self._broadcasts % world.get("broadcast_miss", 50) == 0:
                    continue
            if packet[:6].hex() in world.get("out_of_range", ()):
                continue
            size = _RING_HEADER + len(packet)
            if self._used + size >= len(self._ring) - 1:
                self._counts[4] += 1
            else:
                self._counts[3] += 1
                at, self._used = self._used, self._used + size
                self._ring[at : at + 2] = size.to_bytes(2, "little")
                self._ring[at + _RING_HEADER : self._used] = packet
        return self._used > 0


_driver = _Driver()


def ESPNow() -> _Driver:  # noqa: N802
    """Return the one driver, as the real constructor does."""
    return _driver
