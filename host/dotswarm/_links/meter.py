"""Measures how often a serial line flips bits, and chooses how frames should cross it."""

from dotswarm_protocol import frames

_MEMORY_BITS = 400_000  # The half-life of the counts, so that they follow a line that changes.
_PRIOR_BITS = 4000  # Clean bits assumed in advance, so that one flip does not mean a noisy line.
_CODED_FROM, _PLAIN_BELOW = 4e-5, 2.5e-5
_OVERHEAD_BYTES = 100  # What a further frame costs, with its answer.


class Meter:
    """A running estimate of one line's bit error rate.

    `coded` says whether to use the Hamming code.
    """

    def __init__(self) -> None:
        self.coded = False
        self._bits = self._flips = 0.0

    @property
    def rate(self) -> float:
        """The estimated flips per bit."""
        return self._flips / (self._bits + _PRIOR_BITS)

    def note(self, line_bytes: int, flips: int) -> None:
        """Update the error rate with `line_bytes` bytes, sent or received, and their bit `flips`.

        An unrepairable frame is one flip.
        """
        fading = 0.5 ** (8 * line_bytes / _MEMORY_BITS)
        self._bits, self._flips = self._bits * fading + 8 * line_bytes, self._flips * fading + flips
        self.coded = self.rate > (_PLAIN_BELOW if self.coded else _CODED_FROM)

    def frame_bytes(self) -> int:
        """Return the frame size that balances a frame's overhead against the risk of losing it."""
        # A coded byte is lost to two flips in its word, or to one in the flow control.
        risk = 320 * self.rate**2 + 0.1 * self.rate if self.coded else 9 * self.rate
        least = frames.MIN_FRAME_BYTES + frames.TRAILER_BYTES
        return max(least, int((_OVERHEAD_BYTES / max(risk, 1e-9)) ** 0.5))
