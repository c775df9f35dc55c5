"""Every version of the alarms role's kernel against NumPy."""

from array import array

import numpy as np
import pytest

from dotswarm_node.kernels import portable_alarms
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip, under_cpython, under_micropython


def make_cases():
    rng = np.random.default_rng(0)
    for first, count, length, top in (0, 1, 1, 2047), (3, 9, 5, 2047), (1, 6, 64, -2000):
        history = rng.integers(-2047, top, (first + count + 1, length), dtype="<i2")
        inputs, slot = rng.integers(-2047, top, len(history), dtype="<i4"), length // 2
        arena, own = bytearray(4) + history.tobytes(), np.arange(first, first + count)
        buffers = arena, array("i", inputs.tolist()), array("i", [7])
        history[own, slot] = inputs[own]
        key = (np.abs(history[own].sum(axis=1)) * 2048 + own).max().astype("<i4")
        expected = bytes(4) + history.tobytes(), inputs.tobytes(), key.tobytes()
        yield ("surprise", *buffers, 4, first, count, length, slot), [one.hex() for one in expected]


CALLS, EXPECTED = map(list, zip(*make_cases()))


def test_under_cpython():
    assert under_cpython(portable_alarms, CALLS) == EXPECTED


@pytest.mark.parametrize("module", ["portable_alarms", "viper_alarms"])
def test_under_micropython(micropython, tmp_path, module):
    assert under_micropython(micropython, tmp_path, module, CALLS) == EXPECTED


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_on_each_chip(arch):
    assert on_chip(arch, "viper_alarms", CALLS) == EXPECTED
