"""Frames on ESP-NOW: each is one packet, after a tag that tells fleets on a channel apart."""

import struct
from binascii import crc32

TAG_BYTES = 4
FRAME_BYTES = 1470 - TAG_BYTES
GATEWAY_QUEUE_BYTES = 32768  # The radio is faster than a gateway's USB, so results must queue.


def tag(fleet: str) -> bytes:
    """Return the bytes with which each of this fleet's packets starts."""
    return struct.pack("<I", crc32(fleet.encode()))
