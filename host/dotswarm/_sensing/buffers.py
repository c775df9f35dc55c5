"""The size of a board's buffer for sampling, and the fields that tell the board of it."""

import math
from dataclasses import dataclass

from dotswarm_protocol import sensing

from .sampling import Sampling

BACKLOG_SECONDS = 4  # A board keeps windows so long for a busy host, if its RAM allows.
_COMPUTING_SECONDS = 0.25  # Of samples that come while a frame's features are being computed.
_MOST = 0xFFFF


@dataclass(frozen=True)
class Buffer:
    """A board's room for `room` samples, and for the features of `slots` frames.

    A board that sends its samples has no slots.
    """

    sampling: Sampling
    channels: int
    room: int
    slots: int

    @classmethod
    def least(cls, sampling: Sampling, channels: int, sends_samples: bool) -> "Buffer":
        """Return the smallest buffer that holds a window."""
        return cls(sampling, channels, sampling.frame, 0 if sends_samples else sampling.frames or 1)

    @property
    def size(self) -> int:
        """Its bytes."""
        sampling = self.sampling
        features = sensing.ring_at(self.channels, sampling.bands, sampling.frames or 1, self.slots)
        return features + sensing.ring_bytes(self.channels, self.room)

    def grown(self, spare_bytes: int) -> "Buffer":
        """Return this buffer with room for a backlog, as far as so many more bytes allow."""
        sampling, slots = self.sampling, 0
        slot_bytes = sensing.ring_at(self.channels, sampling.bands, 0, 1)
        if self.slots:
            frames_a_hop = sampling.hop // sampling.frame if sampling.frames else 1
            wanted = math.ceil(BACKLOG_SECONDS / sampling.hop_seconds) * frames_a_hop
            slots = min(wanted, spare_bytes // 2 // slot_bytes, _MOST - self.slots)
        wanted = math.ceil(sampling.rate * (_COMPUTING_SECONDS if self.slots else BACKLOG_SECONDS))
        room = min(wanted, (spare_bytes - slots * slot_bytes) // (4 * self.channels))
        return Buffer(sampling, self.channels, min(self.room + room, _MOST), self.slots + slots)

    def stream_fields(self) -> dict[str, int]:
        """Return the fields of STREAM that describe the sampling and this buffer."""
        sampling, parts = self.sampling, 1 << sensing.FRACTION_BITS
        period, fraction = divmod(round(1e6 * parts / sampling.rate), parts)
        return {
            "period": period,
            "fraction": fraction,
            "rate": round(sampling.rate),
            "window": sampling.window,
            "hop": sampling.hop,
            "frame_count": sampling.frames or 1,
            "bands": sampling.bands,
            "room": self.room,
            "slots": self.slots,
        }

    def sense_fields(self, number: int) -> dict[str, int]:
        """Return the fields of SENSE that describe window `number`, for firmware 0.1.0."""
        sampling = self.sampling
        rate = round(1000 * sampling.rate)
        return {"number": number, "rate": rate, "window": sampling.window, "bands": sampling.bands}
