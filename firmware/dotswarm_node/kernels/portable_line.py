"""The serial line's kernels in plain Python, which faster ones must match.

The host needs `pack` and `unpack` too, so the protocol's package has them.
"""

from dotswarm_protocol import line
from dotswarm_protocol.packing import pack as pack
from dotswarm_protocol.packing import unpack as unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def read(source: "Any", chunk: bytearray, room: int, poller: "Any", byte: bytearray) -> int:
    """Copy at most `room` bytes that have come from a stream to `chunk`, and return their count.

    It stops after a delimiter or a marker. `poller` watches the stream, and `byte` is scratch.

    An ESP32's read blocks until its buffer is full, and a poll promises only one byte. Reading more
    would hang the board if the host died in mid-frame, so each byte gets a poll and a read.
    """
    for count in range(room):
        if not any(poller.ipoll(0)) or not source.readinto(byte):
            return count
        chunk[count] = byte[0]
        if line.DELIMITER <= byte[0] < line.FIRST_MARKER + line.MARKERS:
            return count + 1
    return room
