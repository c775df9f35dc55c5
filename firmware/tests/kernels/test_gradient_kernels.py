"""The three versions of the gradient's kernel give the same bits."""

import json
import subprocess
from array import array

import numpy as np
import pytest

from dotswarm._provision.compiler import compile_firmware
from dotswarm._simulation.emulator.kernels import NumpyKernels
from dotswarm_node.kernels import portable_gradients
from dotswarm_protocol.gradients import CURVE_BYTES
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip, under_cpython

ON_A_BOARD = """
import json, sys
from array import array
from dotswarm_node.kernels import portable_gradients, viper_gradients
for line in sys.stdin:
    data, words, numbers = json.loads(line)
    found = [array("i", words), array("i", words)]
    for kernels, vectors in zip((portable_gradients, viper_gradients), found):
        kernels.accumulate(memoryview(bytearray(bytes.fromhex(data))), vectors, *numbers)
    print(json.dumps([list(vectors) for vectors in found]))
"""


def case(seed):
    rng = np.random.default_rng(seed)
    rows, features, width = rng.integers(1, (6, 40, 3))
    size = CURVE_BYTES + rows * (width * features + 2)
    data = rng.choice([0, 1, 0x7F, 0x80, 0xFF] if seed % 2 else 256, size).astype(np.uint8)
    words = rng.integers(-32767, 32768, 2 * features) >> rng.integers(16)
    first = rng.integers(features)
    settings = rng.integers((1, -32767, 0, 0, -1), (features - first + 1, 32768, 16, 31, 2))
    numbers = CURVE_BYTES, rows, features, width, 0, first, *settings
    return data.tobytes().hex(), words.tolist(), list(map(int, numbers))


def test_portable_viper_and_numpy_agree(micropython, tmp_path):
    compile_firmware(tmp_path, micropython.arch)
    cases = [case(seed) for seed in range(300)]
    output = subprocess.check_output(
        [micropython.path, "-c", ON_A_BOARD],
        input="\n".join(map(json.dumps, cases)),
        text=True,
        env={"MICROPYPATH": str(tmp_path)},
    )
    for (data, words, numbers), line in zip(cases, output.splitlines(), strict=True):
        found = json.loads(line)
        for kernels in (portable_gradients, NumpyKernels().gradients):
            vectors = array("i", words)
            kernels.accumulate(memoryview(bytearray.fromhex(data)), vectors, *numbers)
            assert found == [list(vectors)] * 2


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_on_each_chip_agrees_too(arch):
    calls = [
        ("accumulate", bytearray.fromhex(data), array("i", words), *numbers)
        for data, words, numbers in map(case, range(100))
    ]
    assert on_chip(arch, "viper_gradients", calls) == under_cpython(portable_gradients, calls)
