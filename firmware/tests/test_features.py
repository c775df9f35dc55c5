"""A window's features on hard signals. The expected values are SciPy's and NumPy's."""

import numpy as np
import pytest
from scipy.signal import welch

import dotswarm
from dotswarm._sensing.features import features_of
from dotswarm._sensing.sampling import Sampling, most_bands
from dotswarm._simulation.emulator import feature_kernels
from dotswarm_node.kernels import portable_features
from dotswarm_node.memory import Memory, Shard
from dotswarm_node.roles.features import Features
from dotswarm_protocol import sensing

WINDOWS = 1, 2, 3, 5, 8, 31, 100, 255, 256, 257, 1024, 1025, 3000, 16384


def steps(signal, bands, kernels=feature_kernels, edges=()):
    """Return a board's memory with a signal in it, and the work of its features."""
    memory = Memory(12 + 4 * (3 + bands + len(signal)))
    buffer = Shard(4, len(memory.arena) // 4 - 3, 0)
    assert memory.add(1, Shard(12, 1, 0))
    assert memory.add(2, buffer)
    memory.arena[-4 * len(signal) :] = np.asarray(signal, "<f4").tobytes()
    return memory, Features(kernels, memory).compute(
        buffer, 4 * (3 + bands), len(signal), bands, 0, bytes(edges)
    )


def features(signal, bands, kernels=feature_kernels, edges=()):
    memory, work = steps(signal, bands, kernels, edges)
    list(work)
    return np.frombuffer(memory.arena, "<f4", 3 + bands, 12).astype(float)


def expected(signal, bands):
    signal = np.float32(signal).astype(float)
    centred, size = signal - signal.mean(), min(256, 2 ** int(np.log2(len(signal))))
    statistics = [signal.mean(), signal.std(), np.abs(centred).max()]
    if not bands:
        return np.array(statistics)
    count = (2 * len(signal) - 1) // size
    starts = np.arange(count) * (len(signal) - size) // max(1, count - 1)
    segments = centred[starts[:, None] + np.arange(size)]
    powers = welch(segments, size, nperseg=size, detrend=False)[1].mean(axis=0)[1:]
    powers *= 4 / 3 if size == 2 else 1  # Only a Hann window of 2 has a mean square other than 3/8.
    totals = np.bincount(np.arange(size // 2) * 2 * bands // size, powers)
    return np.array([*statistics, *10 * np.log10(totals + 1e-12)])


def hard_signals(window, seed=0):
    rng, t = np.random.default_rng([seed, window]), np.arange(window)
    noise, tone = rng.normal(size=window), np.sin(rng.uniform(0.2, 1) * t + 1)
    yield from (noise, 1e-20 * noise, 1e20 * tone, 1e-42 * noise, 1e-6 * noise, noise.cumsum())
    yield from (1e6 + tone, -9.81 + 1e-5 * noise, 2**23 + t % 2, t)
    yield from (1e3 * (tone + weak * np.sin(2.5 * t)) for weak in (1e-3, 1e-4, 1e-5))
    yield from (np.rint(32768 + 30000 * tone), np.rint(2048 + noise), 1e4 * np.sign(tone))
    for at in (0, window // 3, window - 1):
        yield from (1e3 * (t == at), noise + 1e7 * (t == at), tone - 1e30 * (t == at))


def check(signal, bands):
    found, wanted = features(signal, bands), expected(signal, bands)
    span, least = np.ptp(np.float32(signal).astype(float)), 2e-45
    assert abs(found[0] - wanted[0]) <= 1.2e-7 * abs(wanted[0]) + 3e-8 * span + least
    assert np.abs(found[1:3] - wanted[1:3]).max() <= 4e-6 * span + least
    if bands:
        depths, errors = wanted[3:].max() - wanted[3:], np.abs(found - wanted)[3:]
        assert errors[depths <= 60].max() <= 0.1
        assert errors[depths <= 80].max() <= 0.2
        assert (found[3:][depths > 80] < wanted[3:].max() - 79).all()


@pytest.mark.parametrize("window", WINDOWS)
def test_features_are_scipys_on_hard_signals(window):
    most = min(64, sensing.segment_of(window) // 2)
    for signal in hard_signals(window):
        check(signal, most if window > 1024 else min(most, 8))


@pytest.mark.parametrize("window", [20, 300])
def test_every_count_of_bands(window):
    signal = np.random.default_rng(0).normal(size=window).cumsum()
    for bands in range(min(64, sensing.segment_of(window) // 2) + 1):
        np.testing.assert_allclose(features(signal, bands), expected(signal, bands), atol=1e-3)


def test_a_tone_100_db_below_another_keeps_its_level():
    t = np.arange(1024)
    signal = 1e3 * np.sin(2 * np.pi * t / 16) + 1e-2 * np.sin(2.5 * t)
    found, wanted = features(signal, 8)[3:], expected(signal, 8)[3:]
    assert wanted.max() - wanted[6] > 99
    assert found[6] == pytest.approx(wanted[6], abs=0.05)


@pytest.mark.parametrize("value", [0, -0.0, 1, -9.81, 65535, 1e-42, 3e38])
@pytest.mark.parametrize("window", [8, 100, 1500])
def test_a_constant_is_silence(value, window):
    assert features([value] * window, 4).tolist() == [np.float32(value), 0, 0, *[-120] * 4]


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_sample_that_is_not_finite_is_refused(value):
    for signal in ([value], [value] * 20, [1, value, -1], [0] * 2000 + [value]):
        with pytest.raises(ValueError, match="not a finite number"):
            features(signal, 0)


def test_a_long_window_is_done_in_pieces_between_which_its_shard_may_move():
    signal = np.random.default_rng(0).normal(size=16384)
    for pieces in (3, 70):
        memory, work = steps(signal, 8)
        for _ in range(pieces):
            next(work)
        memory.drop(1)
        list(work)
        assert np.frombuffer(memory.arena, "<f4", 11).tolist() == features(signal, 8).tolist()


def test_the_plain_kernels_give_the_same_features():
    for signal in (*hard_signals(50), np.random.default_rng(0).normal(size=1100)):
        assert features(signal, 7, portable_features).tolist() == features(signal, 7).tolist()


def test_a_model_trained_on_exact_features_tells_a_hum_80_db_down():
    rng, t, labels = np.random.default_rng(0), np.arange(256), np.arange(60) % 2
    signals = [
        np.sin(0.2 * t + rng.uniform(0, 7)) + 1e-4 * np.sin((1.7, 2.5)[label] * t)
        for label in labels
    ]
    exact = np.array([expected(signal, 8) for signal in signals[:30]])
    model = dotswarm.FusionClassifier(8, hidden=(16,), steps=100).fit([exact], labels[:30])
    found = np.array([features(signal, 8) for signal in signals[30:]])
    assert model.predict([found]).tolist() == labels[30:].tolist()


@pytest.mark.parametrize("frames", [0, 1])
@pytest.mark.parametrize("window", [1, 2, 5, 100, 256, 1025])
def test_the_host_computes_a_boards_features_bit_for_bit(window, frames):
    sampling = Sampling(8000, window, min(13, most_bands(window)), frames=frames)
    signals = [*hard_signals(window), np.zeros(window), np.full(window, -3.0)]
    found = features_of(np.column_stack(signals), sampling).reshape(len(signals), -1)
    for row, signal in zip(found, signals):
        assert row.tolist() == features(signal, sampling.bands, edges=sampling.mel_edges).tolist()


def test_mel_frames_follow_a_rising_tone_and_keep_its_power():
    sampling, pitches = Sampling(8000, 2048, 16, hop=512, frames=4), [300, 700, 1500, 2300, 3300]
    signal = np.concatenate(
        [np.sin(2 * np.pi * pitch / 8000 * np.arange(512)) for pitch in pitches]
    )
    first, second = features_of(signal, sampling).reshape(2, 4, 19)
    assert first[1:].tolist() == second[:3].tolist()
    bands = np.vstack([first, second[3:]])[:, 3:]
    mels = np.log1p(np.array(pitches) / 700) / np.log1p(4000 / 700)
    np.testing.assert_allclose(bands.argmax(axis=1) + 0.5, 16 * mels, atol=0.75)
    np.testing.assert_allclose((10 ** (bands / 10)).sum(axis=1), 0.5, rtol=0.01)
