"""Every version of the features' kernels against the plain one, and that against NumPy."""

from array import array

import numpy as np
import pytest

from dotswarm._simulation.emulator.kernels import NumpyKernels
from dotswarm_node.kernels import portable_features
from dotswarm_protocol.sensing import hann_table
from rig.chips import ARCHITECTURES
from rig.kernels import on_chip, under_cpython, under_micropython

HANN, SIZES, TOP = hann_table(), (2, 4, 8, 64, 256), 2**28


def words(values):
    return array("i", np.asarray(values, np.int64).tolist())


def floats(values):
    return bytearray(np.asarray(values, "<f4").tobytes())


def sample_calls(rng):
    signals = [rng.normal(size=n) * scale for n, scale in ((1, 1), (7, 1e-42), (300, 1e20))]
    signals += [1e6 + rng.normal(size=20), -3 - rng.random(20), [0.0, -0.0] * 7, [1e38] * 3]
    signals += [10.0 ** rng.uniform(-44, 38, 99), [-1] + [0.999999] * 1023]
    for signal in signals:
        arena, count = floats([7, *signal]), len(signal)
        yield "find_extremes", arena, words([9, 9]), 4, count
        exponent = int(np.frexp(np.ptp(signal) or signal[0])[1]) - 28
        origin = int(np.ldexp(float(np.float32(min(signal))), -exponent)) % 2**29
        for grid in (exponent, origin), (exponent - 1, origin), (exponent - 40, 5):
            yield "to_fixed", arena, words([9] * count), words([9] * 5), 4, count, *grid
    for word in (0x7F800000, 0xFF800000, 0x7FC00000, 0xFFFFFFFF, 0x7FFFFFFF):
        yield "find_extremes", bytearray(np.array([word], "<u4")), words([9, 9]), 0, 1
        arena = floats(rng.normal(size=20)) + bytearray(np.array([word, 0], "<u4"))
        yield "find_extremes", arena, words([9, 9]), 0, 22


def spectrum_calls(rng):
    for size in SIZES:
        turns = np.arange(size)
        for values, mean in (
            (rng.integers(TOP, size=size), TOP // 2),
            (np.full(size, TOP - 1), 0),
            (turns % 2 * (TOP - 1), TOP - 1),
            (rng.integers(9, size=size), 4),
        ):
            points, sums = words([9] * (2 * size + 1)), words([2**23 - 1, 13] * min(size // 2, 64))
            for part in (0, 1):
                call = words([7, *values]), points, HANN, 1, size, mean, part
                yield "taper", call[0], points[:], *call[2:]
                portable_features.taper(*call)
            yield "transform", points[:], HANN, size
            portable_features.transform(points, HANN, size)
            for bands in {1, max(1, size // 5), len(sums) // 2}:
                yield "add_powers", points, sums[: 2 * bands], size, bands, int(rng.integers(2))
        yield "add_powers", points, words([5, 70]), size, 1, 1
        # Square waves in both parts give the largest sums that the points can.
        phases = np.exp(2j * np.pi * (turns * max(1, size // 8) / size + 0.01)).view(float)
        for parts in (np.where(phases < 0, -(2**29), 2**29 - 1), [-(2**29)] * 2 * size):
            yield "transform", words([*parts, 9]), HANN, size


def level_calls(rng):
    for scale in (2**20, 1281578, 162760416, 2**28 - 1):
        totals = [0, 1, 2**30 - 1, *(2 ** rng.uniform(0, 30, 61))]
        sums = words(np.transpose([totals, rng.integers(60, size=64)]).ravel())
        for exponent in (-350, -110, -75, -40, 0, 210):
            yield "to_decibels", sums, bytearray(260), 4, 64, scale, exponent


def scale_calls(rng):
    for count in (1, 40):
        rows = rng.normal(size=(3, count)) * [[9], [1], [99]] + [[1e4], [1e4], [500]]
        extremes = rng.choice([0, -0.0, 1e-44, 1, -1, 1e-20, 1e30, -3e38, np.inf], (3, 3 * count))
        any_bits = rng.integers(2**32, size=(3, 5 * count), dtype="<u4").view("<f4")
        for features, *scales in (rows, rows - [[1e4], [1e4], [0]], extremes, any_bits):
            arena, n = floats(features) + floats(np.transpose(scales)), len(features)
            yield "standardize", bytearray(4) + arena, words([9] * n), 4, 4 + 4 * n, n


RNG = np.random.default_rng(0)
CALLS = [*sample_calls(RNG), *spectrum_calls(RNG), *level_calls(RNG), *scale_calls(RNG)]
EXPECTED = under_cpython(portable_features, CALLS)


def test_the_table_is_a_hann_window():
    assert HANN.tolist() == np.rint(TOP * np.hanning(257)[:129]).tolist()


def test_the_transform_is_numpys_to_within_a_few_units():
    for _, points, _, size in (call for call in CALLS if call[0] == "transform"):
        found = points[:]
        portable_features.transform(found, HANN, size)
        expected = np.fft.fft(np.array(points[:-1], float).view(complex)) / 2 ** found[-1]
        assert np.abs(np.array(found[:-1], float).view(complex) - expected).max() < 8 + (
            size >> found[-1]
        )
        assert not found[-1] or max(map(abs, points)) >> found[-1] >= 2**28 // size


def test_levels_are_numpys_logarithms():
    for _, sums, arena, *numbers, scale, exponent in level_calls(np.random.default_rng(1)):
        portable_features.to_decibels(sums, arena, *numbers, scale, exponent)
        powers = np.ldexp(np.array(sums[::2], float) * scale, np.array(sums[1::2]) + exponent)
        found = np.frombuffer(arena, "<f4", offset=4)
        np.testing.assert_allclose(found, 10 * np.log10(1 + powers) - 120, atol=2e-4)
        assert found[0] == -120


def test_features_are_scaled_as_the_host_scales_them():
    rng, count = np.random.default_rng(1), 2000
    units = 10 ** rng.uniform(-20, 20, count)
    centres = np.float32(units * rng.normal(size=count) * 10 ** rng.uniform(-3, 6, count))
    features, steps = np.float32(centres + units * rng.normal(0, 4, count)), np.float32(256 / units)
    inputs, arena = words([0] * count), floats(features) + floats(np.transpose([centres, steps]))
    portable_features.standardize(arena, inputs, 0, 4 * count, count)
    exact = np.clip((features.astype(float) - centres) * steps, -2047, 2047)
    assert np.abs(inputs - exact).max() < 0.501


def test_the_numpy_twins():
    assert under_cpython(NumpyKernels().features, CALLS) == EXPECTED


def test_viper_under_micropython(micropython, tmp_path):
    assert under_micropython(micropython, tmp_path, "viper_features", CALLS) == EXPECTED


@pytest.mark.parametrize("module", ["viper_features", "machine_features"])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_viper_and_machine_code_on_each_chip(arch, module):
    assert on_chip(arch, module, CALLS) == EXPECTED
