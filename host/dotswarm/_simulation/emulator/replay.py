"""A virtual board's sensor: a recorded signal."""

from dotswarm._numeric.arrays import Array

from .costs import WorkLog


class Replay:
    """A block source that plays back an array of samples × channels."""

    def __init__(self, signal: Array, work: WorkLog) -> None:
        self.FORMAT = f"<{signal.shape[1]}f"
        self._signal = signal
        self._work = work
        self._next = 0

    def begin(self, index: int) -> None:
        """Move to the sample with this index."""
        self._next = index

    def readinto(self, block: memoryview) -> int:
        """Fill a block with the next samples, and return their bytes. Raise EOFError at the end."""
        samples = self._signal[self._next : self._next + len(block) // (4 * self._signal.shape[1])]
        if not len(samples):
            raise EOFError
        self._next += len(samples)
        self._work.charge("block of samples")
        block[: 4 * samples.size] = samples.astype("<f4").tobytes()
        return 4 * samples.size
