"""A virtual board's sensor: a recorded signal."""

from dotswarm._numeric.arrays import Array


class Replay:
    def __init__(self, signal: Array) -> None:
        self._signal = signal
        self._next = 0

    def begin(self, index: int) -> None:
        self._next = index

    def read(self) -> list[float]:
        if self._next >= len(self._signal):
            raise EOFError
        self._next += 1
        return list(self._signal[self._next - 1].tolist())
