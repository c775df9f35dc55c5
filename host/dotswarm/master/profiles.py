"""What the master assumes of each kind of link, to size its frames and its waits."""

from dataclasses import dataclass

from dotswarm_protocol.topics import FRAME_BYTES


@dataclass(frozen=True)
class LinkProfile:
    """Times are in seconds."""

    frame_bytes: int
    round_trip: float
    frame_time: float  # The air time of a frame, beside that of its bytes.
    byte_time: float

    def air_time(self, frame_count: float, byte_count: float) -> float:
        return frame_count * self.frame_time + byte_count * self.byte_time


# One shared 10 Mbit/s medium, where a frame costs 0.1 ms and 60 bytes of headers.
WIFI = LinkProfile(FRAME_BYTES, 0.014, frame_time=1e-4 + 60 * 8 / 10e6, byte_time=8 / 10e6)
# Processes on one machine, where a frame's cost is the broker's and the host's own work.
LOOPBACK = LinkProfile(FRAME_BYTES, 0.002, frame_time=1e-4, byte_time=1e-8)
IDEAL = LinkProfile(FRAME_BYTES, 0, frame_time=0, byte_time=0)
