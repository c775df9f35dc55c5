"""Every version of the combiner's kernel against NumPy."""

import numpy as np
import pytest

from dotswarm_node.kernels import portable_combining
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip, under_cpython, under_micropython


def make_cases():
    rng = np.random.default_rng(0)
    for count in (0, 1, 7, 300):
        total, frame = rng.integers(256, size=(2, count + 3), dtype=np.uint8)
        expected = total ^ frame * (np.arange(count + 3) < count)
        call = "add", bytearray(total), bytearray(frame), count
        yield call, [expected.tobytes().hex(), frame.tobytes().hex()]


CALLS, EXPECTED = map(list, zip(*make_cases()))


def test_under_cpython():
    assert under_cpython(portable_combining, CALLS) == EXPECTED


@pytest.mark.parametrize("module", ["portable_combining", "viper_combining"])
def test_under_micropython(micropython, tmp_path, module):
    assert under_micropython(micropython, tmp_path, module, CALLS) == EXPECTED


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_on_each_chip(arch):
    assert on_chip(arch, "viper_combining", CALLS) == EXPECTED
