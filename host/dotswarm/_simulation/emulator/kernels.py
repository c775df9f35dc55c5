"""NumPy twins of the firmware's kernels, which give the same bits sooner under CPython."""

from array import array
from collections.abc import Callable

import numpy as np

from dotswarm_node.kernels import (
    portable_alarms,
    portable_combining,
    portable_floats,
    portable_pooling,
    portable_training,
)
from dotswarm_protocol import encoders, frames, gradients

from . import feature_kernels, network_kernels


class NumpyKernels:
    """The kernels of one virtual board.

    Their arguments are those of the firmware's kernels, in `dotswarm_node.kernels`.
    """

    NAME = "numpy"

    def __init__(self, error: Callable[[], int] = int) -> None:
        self.error = error  # Gives what a faulty board adds to every product.
        self.alarms = portable_alarms
        self.combining = portable_combining
        self.features = feature_kernels
        self.floats = portable_floats
        self.gradients = _Gradients(self)
        self.network = network_kernels
        self.pooling = portable_pooling
        self.sparse = _Sparse(self)
        self.training = _Training()

    def multiply(
        self,
        entries: memoryview,
        vectors: "array[int]",
        out: memoryview,
        sums: "array[int]",
        entries_at: int,
        vector_at: int,
        out_at: int,
        rows: int,
        columns: int,
        width: int,
        batch: int,
    ) -> None:
        """Multiply rows of `width`-byte entries by `batch` vectors, into int32 in `out`."""
        block = np.frombuffer(entries, "u1" if width == 1 else "<i2", rows * columns, entries_at)
        factors = np.frombuffer(vectors, np.intc, batch * columns, 4 * vector_at).astype(np.int64)
        totals = factors.reshape(batch, columns) @ block.reshape(rows, columns).T + self.error()
        if width == 1:
            totals -= np.frombuffer(sums, np.intc, batch)[:, None] * np.int64(0x80)
        out[out_at : out_at + 4 * totals.size] = totals.astype("<i4").tobytes()

    def pack(self, frame: memoryview, at: int, count: int) -> int:
        """Pack `count` int32 results in place, at the fewest bits from 8; return where they end."""
        values = np.frombuffer(frame, "<i4", count, at)
        bits = frame[at - 1] = max(8, int((values ^ values >> 31).max()).bit_length() + 1)
        digits = np.unpackbits(values.view(np.uint8), bitorder="little").reshape(count, 32)
        data = np.packbits(digits[:, :bits], bitorder="little").tobytes()
        frame[at : at + len(data)] = data
        return at + len(data)

    def widen(
        self, vectors: "array[int]", first: int, data: memoryview, count: int, width: int
    ) -> None:
        """Copy `count` signed values of `width` bytes into the int32 vectors, from `first` on."""
        values = np.frombuffer(data, f"<i{width}", count)
        np.frombuffer(vectors, np.intc, count, 4 * first)[:] = values

    def add_up(
        self, vectors: "array[int] | memoryview", sums: "array[int]", columns: int, batch: int
    ) -> None:
        """Write the sum of each of the first `batch` vectors."""
        entries = np.frombuffer(vectors, np.intc, batch * columns).reshape(batch, columns)
        np.frombuffer(sums, np.intc, batch)[:] = entries.sum(axis=1)

    def is_intact(self, frame: memoryview) -> bool:
        """Say whether a frame's checksum is right."""
        return frames.is_intact(frame)

    def seal(self, frame: memoryview, end: int) -> int:
        """Append a frame's checksum, and return the frame's length."""
        return frames.seal(frame, end)


class _Sparse:
    """The twin of the sparse kernel."""

    def __init__(self, dense: NumpyKernels) -> None:
        self._dense = dense

    def multiply(self, arena: memoryview, out: memoryview, *numbers: int) -> None:
        """Multiply compressed sparse rows by one vector, into int32 in `out`."""
        starts_at, columns_at, values_at, vector_at, out_at, rows, entries, columns, width = numbers
        starts = np.minimum(np.frombuffer(arena, "<i4", rows + 1, starts_at) & 0xFFFFFFF, entries)
        span = slice(starts.min(), starts.max())
        used = np.frombuffer(arena, "<u2", entries, columns_at)[span]
        values = np.frombuffer(arena, f"<u{width}", entries, values_at)[span].astype(np.int64)
        terms, valid = np.zeros(1 + len(used), np.int64), used < columns
        factors = np.frombuffer(arena, "<u2", columns, vector_at)[used[valid]].astype(np.int64)
        terms[1:][valid] = (values[valid] - (1 << 8 * width - 1)) * (factors - 0x8000)
        sums = (
            np.diff(terms.cumsum()[starts - span.start]) * (np.diff(starts) > 0)
            + self._dense.error()
        )
        out[out_at : out_at + 4 * rows] = sums.astype("<i4").tobytes()


class _Gradients:
    """The twin of the gradient kernel."""

    def __init__(self, dense: NumpyKernels) -> None:
        self._dense = dense

    def accumulate(self, arena: memoryview, vectors: "array[int]", *numbers: int) -> None:
        """Add `weight` times some samples' gradient to the sums that follow the model."""
        at, rows, features, width, curve_at, first, count, weight, shift, drop, positive = numbers
        sample = np.dtype([("entries", f"<u{width}", (features,)), ("target", "<u2")])
        samples, words = np.frombuffer(arena, sample, rows, at), np.frombuffer(vectors, np.intc)
        entries = (samples["entries"].astype(np.int64) << 16 - 8 * width) - 0x8000
        targets = samples["target"].astype(np.int64) - 0x8000
        if positive >= 0:
            targets = gradients.ONE * (targets == positive)
        half = 1 << gradients.PREDICTION_BITS - 1
        positions = np.clip(entries @ words[:features] >> shift, -half, half - 1) + half
        curve = np.frombuffer(arena, "<u2", gradients.CURVE_POINTS, curve_at).astype(np.int64)
        left, right = curve[positions >> 12], curve[1:][positions >> 12]
        residuals = left - 0x8000 + ((right - left) * (positions & 0xFFF) + 0x800 >> 12) - targets
        residuals = np.clip(residuals, -gradients.ONE, gradients.ONE)
        terms = entries[:, first : first + count] * residuals[:, None] + (1 << drop >> 1) >> drop
        sums = weight * terms.sum(axis=0) + self._dense.error()
        words[features + first :][:count] += sums.astype(np.intc)


class _Training:
    """The twins of the kernels that train an encoder."""

    def __init__(self) -> None:
        self.descend_biases = portable_training.descend_biases

    def perturb(self, vectors: "array[int]", count: int, seed: int, noise: int) -> None:
        """Add pseudo-random noise to the first `count` inputs, and clip them."""
        mixed = (seed + np.arange(count) & 0xFFFF) * 15797 & 0xFFFF
        mixed = (mixed ^ mixed >> 7) * 11477 & 0xFFFF
        values = np.frombuffer(vectors, np.intc, count)
        noisy = values + ((2 * (mixed >> 8) - 255) * noise + 128 >> 8)
        values[:] = np.minimum(np.maximum(noisy, -encoders.MAX_INPUT), encoders.MAX_INPUT)

    def descend(
        self,
        arena: memoryview,
        vectors: "array[int]",
        deltas: "array[int]",
        back: "array[int]",
        weights_at: int,
        low_at: int,
        inputs_at: int,
        inputs: int,
        units: int,
        shift: int,
    ) -> None:
        """Take a gradient step on one layer's weights, and backpropagate its deltas."""
        high, low = (
            np.frombuffer(arena, np.uint8, units * inputs, at).reshape(units, inputs)
            for at in (weights_at, low_at)
        )
        (rows,) = np.frombuffer(deltas, np.intc, units).nonzero()
        delta, weights = np.frombuffer(deltas, np.intc, units)[rows], high[rows].astype(np.intc)
        if inputs_at:
            np.frombuffer(back, np.intc, inputs)[:] = delta @ (weights - 128)
        change = delta[:, None] * np.frombuffer(vectors, np.intc, inputs, 4 * inputs_at)
        weights = (weights << 8 | low[rows]) - (change + (1 << shift >> 1) >> shift)
        weights = np.minimum(np.maximum(weights, 0x100), 0xFFFF)
        high[rows], low[rows] = weights >> 8, weights & 0xFF
