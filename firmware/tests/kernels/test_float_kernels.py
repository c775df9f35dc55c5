"""Every version of the kernels that take and compress samples, against the plain one."""

from array import array

import numpy as np
import pytest

from dotswarm._compression.grid import grid_for
from dotswarm_node.kernels import portable_floats
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip, under_cpython, under_micropython

RNG = np.random.default_rng(0)
COUNTS = np.r_[0, 1, -1, 32767, -32768, 255, 256, 4095, 4096, RNG.integers(-32768, 32768, 51)]
BLOCKS = COUNTS.astype("<i2"), COUNTS.astype(">i2"), (COUNTS / 32768).astype("<f4")


def spreading(form, channels, is_repeated):
    block, count = BLOCKS[form], 60 // channels
    arena = bytearray(4) + block.tobytes().ljust(240) + bytes(300)
    stride = 0 if is_repeated else channels * block.itemsize
    return "spread", arena, 4, stride, 244, count, channels, 4 * count + 4, form


def compressing():
    for seed in range(40):
        count, grid = 1 + 37 * seed % 256, grid_for(10.0 ** (seed % 9 - 7), 4)
        noise = RNG.normal(size=count)
        signal = (noise, noise.cumsum().cumsum(), 1e-2 * (noise > 2), 10 ** (9 * noise / 3))[
            seed % 4
        ]
        source, wholes = bytearray(signal.astype("<f4")), array("i", range(count))
        yield "quantize", source, wholes[:], bytearray(64), count, *grid, 4, 7
        portable_floats.quantize(source, wholes, bytearray(64), count, *grid, 4, 7)
        yield "pack", wholes, bytearray(b"\xa5" * 1400), count, 9


SPREADS = [spreading(form, n, same) for form in range(3) for n in (1, 3) for same in (False, True)]


@pytest.mark.parametrize("form", range(3))
def test_a_block_becomes_rows_of_floats_whose_full_scale_is_one(form):
    ((arena,),) = under_cpython(portable_floats, [spreading(form, 3, False)])
    rows = np.frombuffer(bytes.fromhex(arena), "<f4", 63, 244).reshape(3, 21)
    assert rows[:, :20].T.ravel().tolist() == (COUNTS / 32768).tolist()


def test_viper_under_micropython(micropython, tmp_path):
    found = under_micropython(micropython, tmp_path, "viper_floats", SPREADS)
    assert found == under_cpython(portable_floats, SPREADS)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_and_machine_code_on_each_chip(arch):
    calls = [*SPREADS, *compressing()]
    assert on_chip(arch, "machine_features", calls) == under_cpython(portable_floats, calls)
    assert on_chip(arch, "viper_floats", SPREADS) == under_cpython(portable_floats, SPREADS)
