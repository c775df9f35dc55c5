"""Computes the features of a window of samples. Recording and inference both use this code."""

from math import frexp, ldexp, sqrt
from struct import pack_into, unpack_from

from dotswarm_protocol import sensing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..memory import Memory, Shard

_PIECE = 1024  # The samples that are held as whole numbers at a time.


class Features:
    """Computes one channel's statistics and band powers at a time, in the board's vectors."""

    def __init__(self, kernels: "Any", memory: "Memory") -> None:
        self._kernels, self._memory, self._hann = kernels, memory, sensing.hann_table()
        self._values = memoryview(memory.vectors)
        self._sums = self._values[_PIECE:]
        self._points = self._sums[2 * sensing.MAX_BANDS :]

    def compute(
        self, buffer: "Shard", samples_at: int, window: int, bands: int, out_at: int, edges: bytes
    ) -> "Iterator[None]":
        """Write one channel's features, yielding between pieces of the work.

        They are the mean, the RMS and the peak about that mean, and the power in dB of equal bands
        up to half the rate, by Welch's method. With `edges`, a band is instead the sum of the
        narrowest equal bands up to its edge. Between two pieces the shard may move, but the vectors
        must stay as they are.
        """
        kernels, arena, hann = self._kernels, self._memory.arena, self._hann
        values, sums, points = self._values, self._sums, self._points
        kernels.find_extremes(arena, points, buffer.at + samples_at, window)
        least, greatest = unpack_from("<ff", points)
        span = greatest - least
        if not span < 3e38:
            raise ValueError("a sample is not a finite number")

        # Samples are counted up from the least, in units of 2^exponent. The span has 28 bits of
        # those, so a small signal on a large offset loses nothing.
        exponent = frexp(span or least)[1] - 28
        origin = int(ldexp(least, -exponent)) - 1  # No sample is below it, even after rounding.
        offset = origin & 0x1FFFFFFF
        upper = lower = squares = 0
        for first in range(0, window, _PIECE):
            yield
            at, count = buffer.at + samples_at + 4 * first, min(_PIECE, window - first)
            kernels.to_fixed(arena, values, points, at, count, exponent, offset)
            upper, lower = upper + points[0], lower + points[1]
            squares += ((points[2] << 9) + points[3] << 11) + points[4]
        mean = ((upper << 9) + lower) // window
        pack_into(
            "<fff",
            arena,
            buffer.at + out_at,
            ldexp(origin + mean, exponent),
            ldexp(sqrt(squares * window - upper * upper) / window, exponent + 9),
            ldexp(max(mean - 1, int(ldexp(span, -exponent)) + 1 - mean), exponent),
        )
        if not bands:
            return

        # Two segments share a transform, as its real and its imaginary part. The powers at a
        # frequency and at its mirror image then add up to those of both segments.
        size = sensing.segment_of(window)
        segments = (2 * window - 1) // size  # They overlap by half, or more.
        for segment in range(segments):
            first = segment * (window - size) // (segments - 1 or 1)
            if window > _PIECE:
                at, first = buffer.at + samples_at + 4 * first, 0
                kernels.to_fixed(arena, values, values[size:], at, size, exponent, offset)
            kernels.taper(values, points, hann, first, size, mean, segment & 1)
            if segment & 1 or segment == segments - 1:
                kernels.transform(points, hann, size)
                kernels.add_powers(
                    points, sums, size, edges[-1] if edges else bands, int(segment > 1)
                )
                yield

        first = band = 0
        for edge in edges:
            top = total = 0
            for at in range(first + 1, 2 * edge, 2):
                if sums[at] > top:
                    top = sums[at]
            top += sensing.MERGE_BITS
            for at in range(first, 2 * edge, 2):
                total += sums[at] >> top - sums[at + 1]
            sums[band], sums[band + 1] = total, top
            first, band = 2 * edge, band + 2
        if edges:
            yield

        exponent = 2 * (exponent + 1 - frexp(size)[1]) + 14  # This also divides by size².
        at = buffer.at + out_at + 4 * sensing.STATISTICS
        kernels.to_decibels(sums, arena, at, bands, sensing.POWER_SCALE // segments, exponent)
