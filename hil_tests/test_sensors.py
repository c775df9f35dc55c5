"""Boards that play a file back. The features' expected values are SciPy's and NumPy's."""

import json
from itertools import islice

import numpy as np
import pytest
from scipy.signal import welch

import dotswarm
from dotswarm._sensing.features import features_of
from dotswarm._sensing.sampling import Sampling

RATE, WINDOW = 4000, 384


@pytest.fixture
def replaying(url_with, tmp_path):
    def fleet_url(name, signal):
        np.save(tmp_path / f"{name}.npy", signal)
        return url_with(boards=2, replay=f"{name}.npy")

    return fleet_url


def test_record_train_and_infer(cli, replaying, rng):
    times = np.arange(6 * WINDOW)[:, None] / RATE
    signals = {
        label: np.sin(2 * np.pi * pitch * times) + rng.normal([0, 30, -2, 0], 0.2, (len(times), 4))
        for label, pitch in (("low", 120), ("high", 1400))
    }
    for label, signal in signals.items():
        options = "--rate", RATE, "--window", WINDOW, "--fleet", replaying(label, signal)
        assert cli("record", "--label", label, *options)[0] == 0

    with open("recordings.jsonl") as file:
        windows = [line["features"] for line in map(json.loads, file) if "features" in line]
    found = np.array([window["b0"] + window["b1"] for window in windows]).reshape(12, 4, 11)
    samples = np.vstack(list(signals.values())).reshape(12, WINDOW, 4).transpose(0, 2, 1)
    centred = samples - samples.mean(axis=2, keepdims=True)
    powers = welch(centred, 256, nperseg=256, detrend=False)[1][..., 1:].reshape(12, 4, 8, 16)
    statistics = samples.mean(axis=2), samples.std(axis=2), np.abs(centred).max(axis=2)
    expected = np.dstack([*statistics, 10 * np.log10(powers.sum(axis=3))])
    np.testing.assert_allclose(found, expected, atol=1e-3)

    assert cli("train", "--steps", 60)[0] == 0
    status, output, _ = cli(
        "infer", "--fleet", replaying("both", np.vstack(list(signals.values())))
    )
    predictions = [json.loads(line) for line in output.splitlines()]
    assert [one["label"] for one in predictions] == ["low"] * 6 + ["high"] * 6
    views = {"b0": found[:, :2].reshape(12, -1), "b1": found[:, 2:].reshape(12, -1)}
    np.testing.assert_allclose(
        [list(one["probabilities"].values()) for one in predictions],
        dotswarm.load_model("model.zip").predict_proba(views),
        atol=2e-3,
    )
    assert (status, [one["missing"] for one in predictions]) == (0, [[]] * 12)


def test_telemetry_and_recordings_keep_within_their_error(cli, replaying, rng):
    signal = rng.normal(size=(3 * WINDOW, 4)).cumsum(axis=0).astype(np.float32)
    url = replaying("walk", signal)
    with dotswarm.connect(url) as fleet:
        found = list(dotswarm.telemetry(fleet, rate=RATE, window=WINDOW, error=0.01))
        assert fleet.traffic.bytes_received < 0.55 * signal.nbytes
    values = np.hstack([np.vstack([s.values for s in found if s.board == b]) for b in ("b0", "b1")])
    assert 0.005 < np.abs(values - signal).max() <= 0.01

    assert (
        cli(
            "record",
            "--label",
            "a",
            "--window",
            WINDOW,
            "--rate",
            RATE,
            "--error",
            0.5,
            "--fleet",
            url,
        )[0]
        == 0
    )
    with open("recordings.jsonl") as file:
        means = [line["features"]["b0"][0] for line in map(json.loads, file) if "features" in line]
    assert 0.01 < np.abs(means - signal[:, 0].reshape(3, -1).mean(axis=1)).max() <= 0.5001


BLOCK_SOURCE = """
import struct, time
FORMAT = ">2h"

def start(rate):
    global period, due, count
    period, due, count = 1000000 // rate, time.ticks_us(), 0

def readinto(block):
    global due, count
    size = 0
    while size < len(block) and time.ticks_diff(time.ticks_us(), due) >= 0:
        struct.pack_into(FORMAT, block, size, count, -count)
        due, count, size = time.ticks_add(due, period), count + 1, size + 4
    return size
"""


def test_a_users_block_source_is_sampled_without_gaps(url_with, tmp_path):
    (tmp_path / "counter.py").write_text(BLOCK_SOURCE)
    url = url_with(boards=2, sensor=tmp_path / "counter.py")
    if url.startswith("emulator"):
        pytest.skip("The emulator's boards run no user's code")
    with dotswarm.connect(url) as fleet:
        found = list(islice(dotswarm.telemetry(fleet, rate=100, window=30), 6))
    counts = 32768 * np.vstack([samples.values for samples in found if samples.board == "b1"])
    assert counts[:, 1].tolist() == (-counts[:, 0]).tolist()
    # The window's edges may move by a sample or so, to follow the host's clock.
    assert (np.diff(counts[:, 0].reshape(3, 30)) == 1).all()
    assert abs(counts[-1, 0] - counts[0, 0] - 89) < 10


def test_log_mel_frames_are_the_hosts(cli, replaying, rng):
    signal = rng.normal(size=(3 * WINDOW, 2)).cumsum(axis=0)
    options = "--rate", RATE, "--window", WINDOW, "--hop", WINDOW // 3, "--frames", 3
    assert cli("record", "--label", "a", *options, "--fleet", replaying("walk", signal))[0] == 0
    with open("recordings.jsonl") as file:
        windows = [line["features"] for line in map(json.loads, file) if "features" in line]
    found = np.float32([window["b0"] + window["b1"] for window in windows]).reshape(-1, 11)
    expected = features_of(signal, Sampling(RATE, WINDOW, 8, WINDOW // 3, 3)).reshape(-1, 11)
    np.testing.assert_array_equal(found[:, 3:], expected[:, 3:])
    np.testing.assert_allclose(found[:, :3], expected[:, :3], rtol=1e-6, atol=1e-6)
