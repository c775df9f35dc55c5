"""Computes the features of a window of samples, alike for recording and for inference."""

import math
import struct
from array import array

from dotswarm_protocol import sensing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..memory import Memory, Shard

_LEAST_POWER = 1e-12  # So that silence is -120 dB.


class Features:
    """Computes one channel's statistics and band powers at a time, with FFT buffers of its own."""

    def __init__(self, memory: "Memory") -> None:
        self._memory = memory
        self._real = array("f", range(sensing.MAX_SEGMENT))
        self._imaginary = array("f", range(sensing.MAX_SEGMENT))

    def compute(
        self, buffer: "Shard", samples_at: int, window: int, bands: int, out_at: int
    ) -> "Iterator[None]":
        """Write one channel's features, yielding between pieces of the work.

        They are the mean, the RMS and the peak about that mean, and the power in dB of equal bands
        up to half the rate, by Welch's method.
        """

        def sample(index: int) -> float:
            # Between two pieces, the shard may have moved.
            at = buffer.at + samples_at + 4 * index
            return struct.unpack_from("<f", self._memory.arena, at)[0]

        # In 32 bits, a sum about the first sample keeps a small signal on a large offset.
        first = sample(0)
        mean = first + sum(sample(i) - first for i in range(window)) / window
        yield
        squares = peak = 0.0
        for i in range(window):
            value = abs(sample(i) - mean)
            squares, peak = squares + value * value, max(peak, value)
        if not math.isfinite(mean + squares):
            raise ValueError("a sample is not a finite number")

        size, powers = sensing.segment_of(window), [0.0] * bands
        segments = (2 * window - 1) // size  # They overlap by half, or more.
        for segment in range(segments if bands else 0):
            yield
            start = segment * (window - size) // max(1, segments - 1)
            for i in range(size):
                hann = 0.5 - 0.5 * math.cos(2 * math.pi * i / size)
                self._real[i], self._imaginary[i] = hann * (sample(start + i) - mean), 0
            _transform(self._real, self._imaginary, size)
            for k in range(1, size // 2 + 1):
                power = self._real[k] ** 2 + self._imaginary[k] ** 2
                powers[(k - 1) * 2 * bands // size] += power if 2 * k == size else 2 * power
        scale = 8 / (3 * size * size * segments)  # The bands then add up to the RMS squared.
        levels = [10 * math.log10(power * scale + _LEAST_POWER) for power in powers]
        for index, value in enumerate([mean, math.sqrt(squares / window), peak] + levels):
            struct.pack_into("<f", self._memory.arena, buffer.at + out_at + 4 * index, value)


def _transform(real: "array[float]", imaginary: "array[float]", size: int) -> None:
    """The fast Fourier transform, radix 2, in place."""
    other = 0
    for i in range(1, size):
        bit = size >> 1
        while other & bit:
            other, bit = other ^ bit, bit >> 1
        other |= bit
        if i < other:
            real[i], real[other] = real[other], real[i]  # The imaginary parts are all 0.
    half = 1
    while half < size:
        for k in range(half):
            cosine, sine = math.cos(math.pi * k / half), -math.sin(math.pi * k / half)
            for low in range(k, size, 2 * half):
                high = low + half
                x = cosine * real[high] - sine * imaginary[high]
                y = sine * real[high] + cosine * imaginary[high]
                real[high], imaginary[high] = real[low] - x, imaginary[low] - y
                real[low] += x
                imaginary[low] += y
        half *= 2
