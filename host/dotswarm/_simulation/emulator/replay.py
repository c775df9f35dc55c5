"""A virtual board's sensor: a recorded signal."""

from dotswarm._numeric.arrays import Array

from .costs import WorkLog


class Replay:
    """A sensor that plays back an array of samples × channels."""

    def __init__(self, signal: Array, work: WorkLog) -> None:
        self._signal = signal
        self._work = work
        self._next = 0

    def begin(self, index: int) -> None:
        """Move to the sample with this index."""
        self._next = index

    def read(self) -> list[float]:
        """Return the next sample's channels, or raise EOFError at the end."""
        if self._next >= len(self._signal):
            raise EOFError
        self._next += 1
        self._work.charge("sample")
        self._work.charge("sampled value", self._signal.shape[1])
        return list(self._signal[self._next - 1].tolist())
