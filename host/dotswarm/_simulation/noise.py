"""Bit flips for simulated lines."""

import math
import random


class Noise:
    """A source of bit errors: a fraction `rate` of bits flip, in runs of mean length `burst`."""

    def __init__(self, rate: float, burst: float, rng: random.Random) -> None:
        self._start, self._stop, self._rng = rate / burst, 1 / burst, rng
        self._clean = self._draw(self._start)  # Bits until the next run.
        self._flipping = 0

    def spoil(self, data: bytes | bytearray) -> bytearray:
        """Return a copy of the line's next bytes, with their errors."""
        spoilt, bit = bytearray(data), 0
        while (bit := bit + self._clean) < 8 * len(data):
            spoilt[bit >> 3] ^= 1 << (bit & 7)
            self._flipping = (self._flipping or self._draw(self._stop) + 1) - 1
            self._clean = 1 if self._flipping else 1 + self._draw(self._start)
        self._clean = bit - 8 * len(data)
        return spoilt

    def _draw(self, chance: float) -> int:
        """Draw a geometric variate: the failures before a success that has this `chance`."""
        return int(math.log(1 - self._rng.random()) / math.log1p(-chance)) if chance < 1 else 0
