"""Serial lines that flip bits. Frames cross them as the very bytes that a real line would carry."""

from collections import defaultdict
from functools import partial
from typing import Any

from dotswarm._links.meter import Meter
from dotswarm._simulation.noise import Noise
from dotswarm_protocol import frames, line
from dotswarm_protocol.packing import packed, unpacked

from .channels import Deliver, Uart

_MARKER = bytes([line.FIRST_MARKER])


def with_markers(data: bytes) -> bytes:
    """End each chunk of the host's bytes with a marker, as its flow control does."""
    size = line.CHUNK_BYTES - 1
    return b"".join(data[at : at + size] + _MARKER for at in range(0, len(data), size))


class NoisyUart(Uart):
    """Serial lines with bit errors, which use the real framing, Hamming code and error meter."""

    def __init__(self, noise: Noise, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.meters: dict[int, Meter] = defaultdict(Meter)
        self._noise = noise
        self.byte_listeners: dict[int, Deliver] = {}  # The boards that unpack frames themselves.
        self._ends: dict[tuple[int, int], line.Unpacker] = defaultdict(
            partial(line.Unpacker, line.FRAME_BYTES)
        )

    def frame_bytes(self, address: int) -> int:
        return self.meters[address].frame_bytes()

    def name_for(self, address: int) -> str:
        return "coded uart" if self._ends[frames.HOST, address].was_coded else self.name

    def counts(self, address: int) -> list[int]:
        return self._ends[frames.HOST, address].counts

    def _cross(self, pair: tuple[int, int], frame: bytes, deliver: Deliver) -> float:
        source, destination = pair
        # A board uses the Hamming code if the last frame that it received did.
        coded = (
            self._ends[frames.HOST, source].was_coded if source else self.meters[destination].coded
        )
        data = packed(frame, coded) if source else with_markers(packed(frame, coded))
        self.frames += 1
        self.air_bytes += len(data)
        end = self._media[pair].hold(len(data) * (10 / self.speed.baud))[1]
        self._arrive(pair, end, bytes(self._noise.spoil(data)), partial(self._read, pair, deliver))
        return end

    def _read(self, pair: tuple[int, int], deliver: Deliver, data: bytes) -> None:
        end = self._ends[pair]
        before = sum(end.counts)
        found = unpacked(end, data)
        self.meters[max(pair)].note(len(data), sum(end.counts) - before)
        if pair[1] in self.byte_listeners:
            self.byte_listeners[pair[1]](data)
            return
        for frame in found:
            deliver(frame)
