"""Every version of the kernels against NumPy and zlib, on the same cases."""

import json
import subprocess
import zlib
from array import array

import numpy as np
import pytest

from benchmarks.rv32 import Rv32Kernels
from dotswarm.emulator.kernels import NumpyKernels
from dotswarm.provision.compiler import compile_firmware
from dotswarm_node.kernels import portable

OUT_AT, VECTOR_AT = 3, 5

UNDER_MICROPYTHON = """
import json, sys
from array import array
kernels = getattr(__import__("dotswarm_node.kernels." + sys.argv[1]).kernels, sys.argv[1])
for line in sys.stdin:
    entries, vector, rows, columns, width, total = json.loads(line)
    vectors, out = array("i", range(5 + columns)), memoryview(bytearray(7 + 4 * rows))
    kernels.widen(vectors, 5, memoryview(bytes.fromhex(vector)), columns)
    entries = memoryview(bytes.fromhex(entries))
    kernels.multiply(entries, vectors, out, width, 5, 3, rows, columns, width, total)
    print(bytes(out[: kernels.seal(out, 3 + 4 * rows)]).hex())
"""


def make_cases():
    rng = np.random.default_rng(0)
    for width, half in ((1, 128), (2, 32768)):
        for columns in [*range(1, 38), 255, 1000]:
            matrix = rng.choice([-half, half - 1, -1, 0, int(rng.integers(half))], (3, columns))
            limit = min(32767, (2**30 - 1) // (half * columns))
            vector = rng.choice([-limit, limit, 1], columns)
            matrix[0] = np.where(vector < 0, -half, half - 1)  # The largest sum allowed.
            entries = bytes(width) + (matrix + half).astype(f"<u{width}").tobytes()
            body = bytes(OUT_AT) + (matrix @ vector).astype("<i4").tobytes()
            arguments = entries, vector.astype("<i2").tobytes(), 3, columns, width
            yield (*arguments, int(vector.sum())), body + zlib.crc32(body).to_bytes(4, "little")


CASES, EXPECTED = map(list, zip(*make_cases()))


@pytest.mark.parametrize("kernels", [portable, NumpyKernels(lambda seconds: None)])
def test_under_cpython(kernels):
    for (entries, vector, rows, columns, width, total), expected in zip(CASES, EXPECTED):
        vectors, out = array("i", range(VECTOR_AT + columns)), memoryview(bytearray(len(expected)))
        kernels.widen(vectors, VECTOR_AT, memoryview(vector), columns)
        kernels.multiply(
            memoryview(entries), vectors, out, width, VECTOR_AT, OUT_AT, rows, columns, width, total
        )
        assert out[: kernels.seal(out, OUT_AT + 4 * rows)] == expected


@pytest.mark.parametrize("name", ["portable", "viper"])
def test_under_micropython(micropython, tmp_path, name):
    if name == "viper" and micropython.arch is None:
        pytest.skip("MicroPython has no viper on this processor")
    compile_firmware(tmp_path, micropython.arch)
    lines = "".join(json.dumps([a.hex(), b.hex(), *rest]) + "\n" for a, b, *rest in CASES)
    output = subprocess.check_output(
        [micropython.path, "-c", UNDER_MICROPYTHON, name],
        input=lines,
        text=True,
        env={"MICROPYPATH": str(tmp_path)},
    )
    assert output.split() == [expected.hex() for expected in EXPECTED]


def test_as_rv32_machine_code():
    kernels = Rv32Kernels()
    table = array("I", [zlib.crc32(bytes([n]), 0xFFFFFFFF) ^ 0xFFFFFFFF for n in range(256)])
    for (entries, vector, rows, columns, width, total), expected in zip(CASES, EXPECTED):
        vectors, out = bytearray(4 * (VECTOR_AT + columns)), bytearray(len(expected))
        kernels.call("widen", vectors, VECTOR_AT, vector, columns)
        offsets = width, VECTOR_AT, OUT_AT
        kernels.call("multiply", entries, vectors, out, *offsets, rows, columns, width, total)
        kernels.call("seal", out, table.tobytes(), OUT_AT + 4 * rows)
        assert out == expected
