"""Every version of the trainer's kernels against the plain one, and that against NumPy."""

import struct
from array import array

import numpy as np
import pytest

from dotswarm._simulation.emulator.kernels import NumpyKernels
from dotswarm_node.kernels import portable_training
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip, under_cpython, under_micropython


def words(values):
    return array("i", values.tolist())


def make_calls():
    rng = np.random.default_rng(0)
    for inputs, units, inputs_at in ((1, 1, 0), (7, 5, 0), (19, 8, 3), (3, 512, 1)):
        vectors = words(rng.choice([-2047, 2047, 0, 300, -5], inputs_at + inputs))
        yield "perturb", vectors, inputs, int(rng.integers(65536)), int(rng.choice([0, 133, 3547]))
        arena = bytearray(rng.choice([1, 255, 128, 77], 1 + 2 * inputs * units).astype("u1"))
        deltas = words(rng.choice([-16383, 16383, 0, 41], units))
        offsets = 1, 1 + inputs * units, inputs_at
        for shift in (4, 11, 18):
            back = words(np.full(inputs, 9))
            yield "descend", arena, vectors, deltas, back, *offsets, inputs, units, shift
    biases = rng.choice([-(2**31), -(2**29), 5 - 2**29, -1, 0, 2**24, 2**29 - 5, 2**31 - 1], 400)
    arena = bytearray(b"\0" + b"".join(struct.pack("<iB", bias, 3) for bias in biases))
    outputs, deltas = words(rng.choice([0, 1, 77, 254, 255], 402)), words(np.full(400, 9))
    back = words(rng.choice([-(2**30), -70000, -3, 0, 1, 900, 2**30], 400))
    for exponent, shift in ((0, 18), (5, 11), (14, 4)):
        yield "descend_biases", arena, outputs, deltas, back, 1, 2, 400, 255, exponent, shift


CALLS = list(make_calls())
EXPECTED = under_cpython(portable_training, CALLS)


def test_a_step_moves_each_weight_by_its_delta_times_its_input():
    high, inputs, deltas = np.array([[130, 100], [128, 255]]), np.array([256, -512]), [64, 8]
    arena, back = bytearray([*high.ravel().tolist(), *[128] * 4]), array("i", [9, 9])
    vectors = array("i", [0, *inputs.tolist()])
    portable_training.descend(arena, vectors, array("i", deltas), back, 0, 4, 1, 2, 2, 4)
    weights = np.array([256, 1]) @ np.array(arena).reshape(2, 4)
    expected = np.minimum(256 * high + 128 - np.outer(deltas, inputs) // 16, 65535)
    assert weights.tolist() == expected.ravel().tolist()
    assert back.tolist() == (deltas @ (high - 128)).tolist()


def test_a_bias_moves_by_its_delta_unless_the_units_output_was_clipped():
    arena, deltas = bytearray(struct.pack("<iB", 1000, 3) * 4), array("i", [9] * 4)
    outputs, back = array("i", [0, 7, 7, 255]), array("i", [40, 40, -(2**20), 40])
    portable_training.descend_biases(arena, outputs, deltas, back, 0, 0, 4, 255, 2, 7)
    assert deltas.tolist() == [0, 10, -16383, 0]
    assert list(struct.iter_unpack("<iB", arena)) == [(1000 - 2 * delta, 3) for delta in deltas]


def test_the_noise_is_even_and_without_memory():
    values = array("i", [0] * 20000)
    portable_training.perturb(values, len(values), 5, 1000)
    assert np.mean(values) == pytest.approx(0, abs=15)
    assert np.std(values) == pytest.approx(1000 / 3**0.5, rel=0.02)
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.03


def test_the_numpy_twin():
    assert under_cpython(NumpyKernels().training, CALLS) == EXPECTED


def test_viper_under_micropython(micropython, tmp_path):
    assert under_micropython(micropython, tmp_path, "viper_training", CALLS) == EXPECTED


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_on_each_chip(arch):
    assert on_chip(arch, "viper_training", CALLS) == EXPECTED
