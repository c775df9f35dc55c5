"""Every version of the kernels against NumPy and zlib, on the same cases."""

import zlib
from array import array
from itertools import product

import numpy as np
import pytest

from dotswarm._products.results import unpack
from dotswarm._simulation.emulator.kernels import NumpyKernels
from dotswarm_node.kernels import portable
from dotswarm_node.memory import VECTOR_ENTRIES
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip, under_cpython, under_micropython


def products():
    """Odd lengths, every alignment of rows and output, and the largest sums that are allowed."""
    rng = np.random.default_rng(0)
    for width, columns, _ in product((1, 2), [*range(1, 38), 255, VECTOR_ENTRIES], range(2)):
        half = 1 << 8 * width - 1
        rows, batch = rng.integers(1, 10), min(rng.integers(1, 10), VECTOR_ENTRIES // columns)
        entries_at, vector_at, out_at = width * int(rng.integers(4)), *rng.integers(4, size=2)
        matrix = rng.choice(
            [-half, half - 1, -1, 0, *rng.integers(-half, half, 4)], (rows, columns)
        )
        limit = min(32768, (2**30 - 1) // (half * columns))
        vectors = rng.choice([-limit, limit - 1, 1, rng.integers(limit)], (batch, columns))
        matrix[0] = np.where(vectors[0] < 0, -half, half - 1)
        stored = (matrix + 128).astype("u1") if width == 1 else matrix.astype("<i2")
        buffers = (
            bytearray(rng.bytes(entries_at) + stored.tobytes() + rng.bytes(rng.integers(4))),
            array("i", [-1] * vector_at + vectors.ravel().tolist()),
            bytearray(out_at + 4 * rows * batch + 1),
            array("i", vectors.sum(axis=1).tolist()),
        )
        numbers = entries_at, vector_at, out_at, rows, columns, width, batch
        expected = [bytes(buffer).hex() for buffer in buffers]
        expected[2] = (bytes(out_at) + (vectors @ matrix.T).astype("<i4").tobytes() + b"\0").hex()
        yield ("multiply", *buffers, *map(int, numbers)), expected


class Packed:
    """Equals a frame that has these bytes, and that is untouched beyond its int32 values."""

    __hash__ = None

    def __init__(self, start, size):
        self.start, self.size = start, size

    def __eq__(self, spelt):
        frame = bytes.fromhex(spelt)
        return len(frame) == self.size and frame.startswith(self.start) and frame.endswith(b"end")


def others():
    for entries in (
        np.array([-32768, 32767, -1, 0, 255, 256], "<i2"),
        np.array([-128, 127, -1, 0, 1, -2], "i1"),
    ):
        call = "widen", array("i", range(8)), 1, bytearray(entries), len(entries), entries.itemsize
        yield call, [np.array([0, *entries, 7], "<i4").tobytes().hex(), entries.tobytes().hex()]
    rng = np.random.default_rng(1)
    for batch, columns in (1, 1), (3, 7), (1, VECTOR_ENTRIES), (32, 64):
        vectors = rng.choice([-32768, 32767, -1, 5], (batch, columns)).astype("<i4")
        vectors[0] = -32768
        call = "add_up", array("i", vectors.tobytes()), array("i", [7] * 33), columns, batch
        sums = np.array([*vectors.sum(axis=1), *[7] * (33 - batch)], "<i4")
        yield call, [vectors.tobytes().hex(), sums.tobytes().hex()]
    for bits, count in product(range(8, 33), (1, 2, 7, 8)):
        values = rng.integers(-(1 << bits - 1), 1 << bits - 1, count)
        values[rng.integers(count)] = rng.choice(
            [-(1 << bits - 1), (1 << bits - 1) - 1, 1 << bits - 2]
        )
        frame = bytearray(3) + values.astype("<i4").tobytes() + b"end"
        number = sum(value % 2**bits << bits * n for n, value in enumerate(values.tolist()))
        packed = bytes([0, 0, bits]) + number.to_bytes((bits * count + 7) // 8, "little")
        assert unpack(memoryview(packed)[3:], bits).tolist() == values.tolist()
        yield ("pack", frame, 3, count), [Packed(packed, len(frame))]
    body = bytes(range(200, 243))
    sealed = body + zlib.crc32(body).to_bytes(4, "little")
    yield ("seal", bytearray(body + bytes(4)), len(body)), [sealed.hex()]


CRC_TABLE = array("I", [zlib.crc32(bytes([n])) for n in range(256)])
CALLS, EXPECTED = map(list, zip(*products(), *others()))


@pytest.mark.parametrize("kernels", [portable, NumpyKernels()])
def test_under_cpython(kernels):
    assert under_cpython(kernels, CALLS) == EXPECTED


@pytest.mark.parametrize("module", ["portable", "viper"])
def test_under_micropython(micropython, tmp_path, module):
    assert under_micropython(micropython, tmp_path, module, CALLS) == EXPECTED


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_on_each_chip(arch):
    _, frame, end = CALLS[-1]
    *found, (sealed, _) = on_chip(arch, "viper", [*CALLS[:-1], ("seal", frame, CRC_TABLE, end)])
    assert [*found, [sealed]] == EXPECTED


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_shipped_machine_code_on_each_chip(arch):
    assert on_chip(arch, "machine_code", CALLS[:-1]) == EXPECTED[:-1]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_shipped_checksum_writes_only_if_asked(arch):
    rng, calls, expected = np.random.default_rng(2), [], []
    for size, writes in product([*range(1, 10), 1388], (0, 1)):
        body = rng.bytes(size)
        calls.append(("checksum", bytearray(body + bytes(4)), CRC_TABLE, size, writes))
        expected.append((body + (zlib.crc32(body) * writes).to_bytes(4, "little")).hex())
    assert [frame for frame, _ in on_chip(arch, "machine_code", calls)] == expected


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_discarding_leaves_the_memory_itself_to_the_runtime(arch):
    assert on_chip(arch, "machine_code", [("discard", b"hash", b"digest")]) == [
        [b"hash".hex(), b"digest".hex()]
    ]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_rig_catches_a_read_beyond_a_buffer(arch):
    call = "multiply", bytes(8), bytes(36), bytes(4), bytes(4), 0, 0, 0, 1, 9, 1, 1
    with pytest.raises(Exception, match=r"UC_ERR_READ_UNMAPPED|signal 11"):
        on_chip(arch, "machine_code", [call])
