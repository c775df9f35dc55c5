"""The host's end of a board's socket, radio or serial line: turns frames into bytes and back."""

import random
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

from dotswarm._links.account import Account
from dotswarm._provision import config
from dotswarm._simulation.emulator.channels import Deliver, EspNow
from dotswarm._simulation.emulator.noisy import with_markers
from dotswarm_node.links import mqtt_packets
from dotswarm_protocol import air, frames, line, topics
from dotswarm_protocol.packing import packed, unpacked

_FLEET = "default"
_BROADCAST_LOSS = 0.02  # An assumption.


class LinkEnd(ABC):
    """Queues what a board has yet to read, and finds the frames in what it writes."""

    settings: config.Config  # The part of the board's configuration for this link.

    def __init__(self, address: int) -> None:
        self.address = address
        self.unread: deque[bytes] = deque()
        self.queue_bytes = 0  # Only the radio's queue has a limit.

    @abstractmethod
    def add(self, frame: bytes) -> None:
        """Queue a frame for the board."""

    def connect(self, queue_bytes: int) -> None:
        """Start afresh, as the board has opened a socket or restarted its radio."""
        self.unread.clear()
        self.queue_bytes = queue_bytes

    def read(self, size: int) -> bytes:
        """Take up to `size` bytes, all from the oldest frame."""
        data = self.unread.popleft() if self.unread else b""
        if data[size:]:
            self.unread.appendleft(data[size:])
        return data[:size]

    def sent(self, data: bytes) -> list[bytes]:
        """Return the frames in what the board gave its socket or radio."""
        return []

    def printed(self, data: bytes) -> list[bytes]:
        """Return the frames in what the board wrote to its console."""
        return []


class Broker(LinkEnd):
    """A minimal MQTT broker for one board, which must write one whole packet at a time."""

    settings = config.for_mqtt(Account("broker", 1883, _FLEET), "dotswarm", "stand-in")
    _CONNECT, _SUBSCRIBE, _PINGREQ, _PINGRESP = 0x10, 0x82, 0xC0, 0xD0

    def add(self, frame: bytes) -> None:
        everyone = len(frame) > frames.HEADER_BYTES and frames.is_for_everyone(frame)
        topic = topics.topic(_FLEET, frames.EVERYONE if everyone else self.address)
        packet, payload_at = mqtt_packets.publish_room(topic, len(frame))
        packet[payload_at:] = frame
        self.unread.append(bytes(packet[mqtt_packets.publish_header(packet, len(packet)) :]))

    def sent(self, data: bytes) -> list[bytes]:
        body = data[3 if data[1] & 0x80 else 2 :]  # No packet's length takes more bytes.
        match data[0]:
            case mqtt_packets.PUBLISH:
                return [body[2 + int.from_bytes(body[:2]) :]]
            case self._CONNECT:
                self.unread.append(bytes([mqtt_packets.CONNACK, 2, 0, 0]))
            case self._SUBSCRIBE:
                self.unread.append(bytes([mqtt_packets.SUBACK, 4, *body[:2], 0, 0]))
            case self._PINGREQ:
                self.unread.append(bytes([self._PINGRESP, 0]))
        return []


class Radio(LinkEnd):
    """ESP-NOW's queue of packets, which drops the newest when it is full."""

    settings = config.for_espnow(_FLEET, 1)
    _TAG = air.tag(_FLEET)
    _QUEUE_OVERHEAD = 14  # Bytes for each packet.

    def add(self, frame: bytes) -> None:
        packets = [*self.unread, self._TAG + frame]
        if sum(len(packet) + self._QUEUE_OVERHEAD for packet in packets) < self.queue_bytes:
            self.unread.append(packets[-1])

    def sent(self, data: bytes) -> list[bytes]:
        return [data.removeprefix(self._TAG)]


class GatewayRadio(Radio):
    """The radio of a gateway, which writes its frames for the host to its console."""

    settings = config.for_gateway(_FLEET, 1)

    def printed(self, data: bytes) -> list[bytes]:
        return unpacked(line.Unpacker(air.FRAME_BYTES), data)  # At boot, each is one write.


class LossyEspNow(EspNow):
    """ESP-NOW on which a board misses some broadcasts, as the radio never repeats those."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        # A stream of its own, so that the delays are those of the emulator with the same seed.
        self._misses = random.Random(hash(self._rng.getstate()[1]))

    def _arrive(self, pair: tuple[int, int], sent: float, frame: bytes, deliver: Deliver) -> None:
        is_broadcast = len(frame) > frames.HEADER_BYTES and frames.is_for_everyone(frame)
        if not is_broadcast or self._misses.random() >= _BROADCAST_LOSS:
            super()._arrive(pair, sent, frame, deliver)


class SerialLine(LinkEnd):
    """A serial line, with the host's flow-control markers. As with those, no byte is dropped."""

    settings = config.for_serial()

    def __init__(self, address: int) -> None:
        super().__init__(address)
        self._unpacker = line.Unpacker(line.FRAME_BYTES)

    def add(self, frame: bytes) -> None:
        self.unread.append(with_markers(packed(frame, coded=False)))

    def printed(self, data: bytes) -> list[bytes]:
        return unpacked(self._unpacker, data)
