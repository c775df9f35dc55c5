"""NumPy twins of the firmware's kernels: the same bits, and a board's cost in virtual time."""

from array import array
from collections.abc import Callable

import numpy as np

from dotswarm_protocol import frames

# The viper kernel's instructions for one multiply-accumulate, each taken as a cycle at 160 MHz.
PRODUCT_TIME = 11.5 / 160e6


class NumpyKernels:
    NAME = "numpy"

    def __init__(self, spend: Callable[[float], None]) -> None:
        self._spend = spend

    def multiply(
        self,
        entries: memoryview,
        vectors: "array[int]",
        out: memoryview,
        entries_at: int,
        vector_at: int,
        out_at: int,
        rows: int,
        columns: int,
        width: int,
        vector_sum: int,
    ) -> None:
        block = np.frombuffer(entries, "u1" if width == 1 else "<u2", rows * columns, entries_at)
        vector = np.frombuffer(vectors, np.intc, columns, 4 * vector_at).astype(np.int64)
        sums = block.reshape(rows, columns) @ vector - (vector_sum << 8 * width - 1)
        out[out_at : out_at + 4 * rows] = sums.astype("<i4").tobytes()
        self._spend(rows * columns * PRODUCT_TIME)

    def widen(self, vectors: "array[int]", first: int, data: memoryview, count: int) -> None:
        np.frombuffer(vectors, np.intc, count, 4 * first)[:] = np.frombuffer(data, "<i2", count)

    def seal(self, frame: memoryview, end: int) -> int:
        return frames.seal(frame, end)
