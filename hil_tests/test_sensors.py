"""Boards that play a file back. The features' expected values are SciPy's and NumPy's."""

import json

import numpy as np
import pytest
from scipy.signal import welch

import dotswarm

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
