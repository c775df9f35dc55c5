"""Builds the few MQTT 3.1.1 packets that a board sends."""

import struct

CONNACK = 0x20
PUBLISH = 0x30  # At QoS 0, and not retained.
SUBACK = 0x90
PINGREQ = b"\xc0\x00"


def connect(
    client: str, keepalive_s: int, will_topic: str, will: bytes, user: str, password: str
) -> bytes:
    """Return a CONNECT packet, for a clean session with a last will."""
    flags = 0x06  # A clean session, with a will.
    payload = _field(client.encode()) + _field(will_topic.encode()) + _field(will)
    if user:
        flags |= 0x80
        payload += _field(user.encode())
        if password:
            flags |= 0x40
            payload += _field(password.encode())
    return _packet(0x10, _field(b"MQTT") + struct.pack(">BBH", 4, flags, keepalive_s) + payload)


def subscribe(topics: "list[str]") -> bytes:
    """Return a SUBSCRIBE packet for these topics, at QoS 0."""
    return _packet(0x82, b"\0\1" + b"".join(_field(topic.encode()) + b"\0" for topic in topics))


def publish_room(topic: str, payload_bytes: int) -> "tuple[bytearray, int]":
    """Return a buffer for PUBLISH packets, and where in it the payload goes.

    The first three bytes are left for the fixed header, which `publish_header` writes.
    """
    head = b"\0\0\0" + _field(topic.encode())
    packet = bytearray(len(head) + payload_bytes)
    packet[: len(head)] = head
    return packet, len(head)


def publish_header(packet: bytearray, end: int) -> int:
    """Write the fixed header of a packet that ends at `end` (under 16 kB); return its start."""
    length = end - 3
    if length < 128:
        packet[1], packet[2] = PUBLISH, length
        return 1
    packet[0], packet[1], packet[2] = PUBLISH, length & 127 | 128, length >> 7
    return 0


def _field(data: bytes) -> bytes:
    return struct.pack(">H", len(data)) + data


def _packet(kind: int, body: bytes) -> bytes:
    head, length = bytearray((kind,)), len(body)
    while length >= 128:
        head.append(length & 127 | 128)
        length >>= 7
    head.append(length)
    return bytes(head) + body
