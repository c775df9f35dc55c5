"""Serial lines that flip bits, and telemetry that loses messages."""

import json
import random

import numpy as np
import pytest

import dotswarm
from dotswarm._links.meter import Meter
from dotswarm._simulation.noise import Noise

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (200, 60)), RNG.integers(-999, 999, (60, 3))


@pytest.mark.parametrize("ber", ["1e-6", "1e-5", "1e-4", "1e-3", "1e-3&burst=8"])
@pytest.mark.parametrize("kind", ["emulator://?link=uart", "micropython://?link=serial"])
def test_products_are_exact_and_flips_are_counted(kind, ber, request):
    if kind.startswith("micropython"):
        request.getfixturevalue("micropython")
    with dotswarm.connect(f"{kind}&boards=2&ber={ber}") as fleet:
        A = fleet.load(X, repair=False)
        for _ in range(3):
            np.testing.assert_array_equal(A @ W, X @ W)
        boards = fleet.survey()
    if ber == "1e-3":
        assert all(board.corrected > 50 and board.resent for board in boards)


def test_boards_shows_the_counts(cli):
    url = "emulator://?link=uart&ber=1e-2&boards=1&seed=1"
    assert "corrected  resent" in cli("boards", "--fleet", url.replace("1e-2", "1e-3"))[1]
    assert {"corrected", "resent"} <= json.loads(cli("boards", "--json")[1])[0].keys()


@pytest.mark.parametrize("burst", [1, 6])
def test_the_noise_has_its_rate_and_its_bursts(burst):
    noise = Noise(0.01, burst, random.Random(0))
    bits = np.unpackbits(
        np.frombuffer(b"".join(noise.spoil(bytes(99)) for _ in range(2000)), "u1"),
        bitorder="little",
    )
    assert bits.mean() == pytest.approx(0.01, rel=0.1)
    assert bits.sum() / np.count_nonzero(np.diff(bits.astype(int)) > 0) == pytest.approx(
        burst, rel=0.1
    )


def test_the_meter_follows_a_line_that_changes():
    meter, seen = Meter(), []
    for rate in (0, 2e-5, 3e-3, 0):
        for _ in range(5000):
            meter.note(125, 1000 * rate)
        seen.append((meter.coded, meter.frame_bytes() < 1000))
    assert seen == [(False, False), (False, True), (True, True), (False, False)]


def test_a_lost_message_of_telemetry_costs_only_its_own_values(tmp_path):
    signal = RNG.normal(size=(20 * 1024, 1)).astype(np.float32)
    np.save(tmp_path / "s.npy", signal)
    with dotswarm.connect(f"emulator://?replay={tmp_path}/s.npy&loss=0.1") as fleet:
        windows = [
            one.values for one in dotswarm.telemetry(fleet, rate=1e4, window=1024, error=1e-3)
        ]
    lost = np.isnan(windows)
    assert 0.03 < lost.mean() < 0.2
    assert not lost.all(axis=1).any()
    assert np.abs(np.vstack(windows) - signal)[~lost.reshape(-1, 1)].max() <= 1e-3
