"""Sampling without gaps, on emulated boards whose sensors follow the fleet's clock."""

import csv
import json
import runpy
import sys
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import wavfile

import dotswarm
from dotswarm._fleet.fleet import session_of
from dotswarm._sensing import recordings
from dotswarm._sensing.features import features_of
from dotswarm._sensing.sampler import Sampler, sensing_group
from dotswarm._sensing.sampling import Sampling
from rig.emulator import emulator_of

EXAMPLES = Path(__file__).parents[3] / "examples" / "sensors"
SIGNAL = np.random.default_rng(0).normal(size=(2000, 4)).astype(np.float32)


class Clock:
    """A sensor whose reading is the time."""

    def __init__(self, now):
        self.read = now


class Counter:
    """A block source with a clock of its own and a queue of 170 samples, which counts from 0."""

    FORMAT = "<h"
    speed = 1.0

    def __init__(self, now):
        self.now = now

    def start(self, rate):
        self.rate, self.started_at, self.taken = rate, self.now(), 0

    def readinto(self, block):
        made = int((self.now() - self.started_at) * self.rate * self.speed)
        if made - self.taken > 170:
            self.taken = made
        counts = np.arange(self.taken, made, dtype="<i2")[: len(block) // 2]
        block[: counts.nbytes], self.taken = counts.tobytes(), self.taken + len(counts)
        return counts.nbytes


@pytest.fixture
def connect(cli, monkeypatch):
    """Connect to two boards that replay SIGNAL, or have these kinds of sensor."""
    np.save("signal", SIGNAL)
    fleets = []

    def connect(*kinds, options=""):
        kinds = list(kinds)

        def sensor(signal, work):
            kinds.append(kinds.pop(0))
            return kinds[-1](lambda: emulator_of(fleets[-1]).now() + work.seconds if fleets else 0)

        if kinds:
            monkeypatch.setattr("dotswarm._simulation.emulator.board.Replay", sensor)
        fleets.append(dotswarm.connect(f"emulator://?boards=2&replay=signal.npy&{options}"))
        return fleets[-1]

    yield connect
    for fleet in fleets:
        fleet.close()


def windows(fleet, sampling):
    """Yield each window with its features by board name."""
    with sensing_group(session_of(fleet)) as group:
        sampler = Sampler(group, [0, 1], sampling)
        yield from sampler.windows(
            lambda one: (one, {board.name: row for board, row in sampler.features(one).items()})
        )


@pytest.mark.parametrize(
    "sampling",
    [Sampling(500, 300, 8, 130), Sampling(2000, 768, 12, 256, frames=6), Sampling(9, 5, 2, 1)],
    ids=str,
)
def test_overlapping_windows_have_the_hosts_features_despite_loss(connect, sampling):
    found = list(islice(windows(connect(options="link=espnow&loss=0.05"), sampling), 30))
    expected = features_of(SIGNAL, sampling)[:30]
    assert [np.r_[rows["b0"], rows["b1"]].tolist() for _, rows in found] == expected.tolist()
    gaps = np.diff([window.time for window, _ in found])
    np.testing.assert_allclose(gaps, sampling.hop_seconds, atol=1e-5)


@pytest.mark.parametrize(("rate", "window"), [(0.0326, 1), (1, 2), (100, 50), (700, 256)])
def test_a_polled_sensor_keeps_its_pace_across_windows(connect, rate, window):
    found = islice(dotswarm.telemetry(connect(Clock), rate=rate, window=window), 12)
    own = [samples for samples in found if samples.board == "b0"]
    times = np.concatenate([samples.values[:, 0] for samples in own])
    errors = np.abs(times - times[0] - np.arange(6 * window) / rate)
    assert errors.max() < 0.012
    assert np.count_nonzero(np.diff(times) == 0) == sum(samples.lost for samples in own)
    assert rate > 100 or np.diff(times).all()


@pytest.mark.parametrize("speed", [0.99, 1.01])
def test_a_block_sources_drift_moves_no_window_and_is_no_loss(connect, speed):
    fleet = connect(Counter, type("Drifting", (Counter,), {"speed": speed}))
    found = list(islice(windows(fleet, Sampling(1000, 400, 0, 200)), 60))
    assert not any(window.lost for window, _ in found)
    means = 32768 * np.array([[rows["b0"][0], rows["b1"][0]] for _, rows in found])
    seconds = (means - means[0]) / [1000, 1000 * speed] - 0.2 * np.arange(60)[:, None]
    assert np.abs(seconds[5:] - seconds[5]).max() < 0.006
    peaks = 32768 * np.array([rows["b1"][2] for _, rows in found])
    np.testing.assert_allclose(peaks, 199.5, atol=0.01)  # Each has 400 counts in a row.


@pytest.mark.parametrize("kind", [Counter, Clock])
def test_samples_that_a_stalled_board_loses_are_counted_and_spoil_their_windows(
    connect, kind, caplog
):
    fleet = connect(kind)
    stream = windows(fleet, Sampling(1000 if kind is Counter else 100, 100, 0))
    next(stream)
    rate, stall = (1000, 0.3) if kind is Counter else (100, 0.5)
    fleet.rest(0.03)
    fleet.faults.pause(1)
    fleet.rest(stall)
    fleet.faults.resume(1)
    found = [window for window, _ in islice(stream, 8)]
    assert sum(window.lost.get("b1", 0) for window in found) == pytest.approx(stall * rate, rel=0.1)
    assert "samples were lost" in found[0].unreadable["b1"]
    assert [len(found[0].ready), len(found[-1].ready)] == [1, 2]
    assert not any("b0" in window.lost for window in found)
    assert "(b1) has lost" in caplog.text


def test_a_board_that_dies_and_returns_costs_the_other_no_window(connect):
    fleet, sampling = connect(options="link=espnow"), Sampling(100, 100, 4, 50)
    stream, found = windows(fleet, sampling), []
    for fault in (fleet.faults.kill, fleet.faults.restart, fleet.faults.kill):
        found += [rows for _, rows in islice(stream, 6)]
        fault(1)
    expected = features_of(SIGNAL, sampling)[:18]
    assert [rows["b0"].tolist() for rows in found] == expected[:, :14].tolist()
    assert ["b1" in rows for rows in found[5:12]] == [True] + [False] * 6
    assert found[-1]["b1"].tolist() == expected[-1, 14:].tolist()


def test_an_unplugged_sensor_is_named_and_taken_back(connect):
    class Loose(Clock):
        is_plugged = False

        def __init__(self, now):
            pass

        def read(self):
            if not self.is_plugged:
                raise OSError("no answer")
            return 1

    stream = windows(connect(Clock, Loose), Sampling(10, 10, 0))
    window, rows = next(stream)
    assert (list(rows), list(window.unreadable)) == (["b0"], ["b1"])
    for Loose.is_plugged in (True, False, True):
        *_, (window, rows) = islice(stream, 7)
        assert ("b1" in rows, not window.unreadable) == (Loose.is_plugged,) * 2
        assert "b0" in rows


def test_products_between_windows_cost_no_sample(connect):
    fleet, sampling = connect(Counter), Sampling(1000, 256, 8, 128)
    X = np.random.default_rng(0).integers(-128, 128, (40, 300))
    A, means = fleet.load(X), []
    for window, rows in islice(windows(fleet, sampling), 8):
        np.testing.assert_array_equal(A @ X[0], X @ X[0])
        assert not window.lost
        means.append(32768 * rows["b0"][0])
    np.testing.assert_allclose(np.diff(means)[3:], 128, atol=2)


def test_replay_follows_the_clock_while_the_program_is_away(connect, caplog):
    fleet, sampling = connect(), Sampling(100, 100, 0)
    stream, numbers = windows(fleet, sampling), []
    for seconds in (3, 10, 0):
        window, rows = next(stream)
        numbers.append(window.number)
        assert rows["b0"].tolist() == features_of(SIGNAL, sampling)[window.number, :6].tolist()
        fleet.rest(seconds)
    assert numbers == [0, 1, 15]
    assert "Windows were skipped" in caplog.text


def test_two_streams_take_turns(connect):
    fleet = connect()
    streams = {window: dotswarm.telemetry(fleet, window=window) for window in (10, 20)}
    for first in range(3):
        for window, stream in streams.items():
            found = np.hstack([samples.values for samples in islice(stream, 2)])
            np.testing.assert_array_equal(found, SIGNAL[first * window :][:window])


def test_record_takes_frames_of_a_wav_file_and_later_ones_follow_the_file(cli):
    sound = np.rint(3000 * SIGNAL[:, 0]).astype(np.int16)
    wavfile.write("a.wav", 8000, sound)
    fleet = "--fleet", "emulator://?replay=a.wav"
    options = "--rate", 8000, "--window", 1024, "--hop", 256, "--frames", 4
    assert "--rate 8000" in cli("record", "--label", "a", *options, *fleet)[2]
    assert cli("record", "--label", "b", "--seconds", 0.16, *fleet)[0] == 0
    first, second = recordings.read(Path("recordings.jsonl"))
    expected = features_of(sound / 32768, Sampling(8000, 1024, 8, 256, 4))
    np.testing.assert_array_equal(np.float32([one["b0"] for one in first.windows]), expected)
    assert (second.sampling, len(second.windows)) == (first.sampling, 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--hop", 101], "--hop takes 1 to 100"),
        (["--frames", 7], "must divide the window"),
        (["--frames", 4, "--hop", 30], "a multiple of 25"),
        (["--frames", 10, "--bands", 5], "0 to 4 for a frame of 10"),
    ],
)
def test_windows_that_cannot_be_say_why(cli, options, cause):
    assert cause in cli("record", "--label", "a", "--fleet", "emulator://", *options)[2]


def test_telemetry_writes_each_reading_with_its_time_and_appends(cli, connect):
    words = "telemetry", "--fleet", "emulator://?boards=2&replay=signal.npy", "--rate", 20
    rows = list(csv.DictReader(cli(*words, "--seconds", 2.5)[1].splitlines()))
    own = [row for row in rows if (row["board"], row["channel"]) == ("b1", "ch1")]
    np.testing.assert_array_equal(np.float32([row["value"] for row in own]), SIGNAL[:50, 3])
    times = np.array([row["time"].removesuffix("+00:00") for row in own], "datetime64[us]")
    np.testing.assert_allclose(np.diff(times).astype(int), 50_000, atol=2)

    for _ in range(2):
        assert "Wrote 80 readings" in cli(*words, "--seconds", 1, "-o", "log.csv")[2]
    assert len(Path("log.csv").read_text().splitlines()) == 161
    Path("notes.txt").write_text("mine")
    assert "not a file of telemetry" in cli(*words, "-o", "notes.txt")[2]


def test_a_log_of_telemetry_can_be_imported(cli, connect):
    url = "emulator://?boards=2&replay=signal.npy"
    cli("telemetry", "--fleet", url, "--seconds", 3, "-o", "log.csv")
    status, output, notes = cli("import", "log.csv", "--label", "a", "--json")
    assert status == 0, notes
    assert list(json.loads(output)["boards"]) == ["b0", "b1"]
    (recording,) = recordings.read(Path("recordings.jsonl"))
    found = [np.r_[one["b0"], one["b1"]] for one in recording.windows]
    np.testing.assert_allclose(found, features_of(SIGNAL[:300], Sampling(100, 100, 8)), atol=1e-3)


class Mpu6050:
    """The registers and the FIFO of an MPU-6050, as InvenSense's own driver uses them."""

    def __init__(self, *_, **__):
        self.registers, self.fifo = {0x6B: 0x40, 0x6A: 0}, b""

    def measure(self, samples):
        if (self.registers[0x6B] & 0x40, self.registers[0x6A], self.registers[0x23]) == (0, 64, 8):
            self.fifo = (self.fifo + np.asarray(samples, ">i2").tobytes())[-1024:]

    def writeto_mem(self, address, register, data):
        if register == 0x6A and data[0] & 4 and not (data[0] | self.registers[0x6A]) & 0x40:
            self.fifo = b""
        self.registers[register] = data[0]

    def readfrom_mem_into(self, address, register, buffer):
        if register == 0x72:
            buffer[:] = len(self.fifo).to_bytes(2)
        elif register == 0x74:
            buffer[:], self.fifo = self.fifo[: len(buffer)], self.fifo[len(buffer) :]


def test_the_accelerometer_example_gives_whole_samples_even_after_an_overflow(monkeypatch):
    monkeypatch.setitem(sys.modules, "machine", SimpleNamespace(I2C=Mpu6050, Pin=int))
    driver, block = runpy.run_path(EXAMPLES / "mpu6050_fifo.py"), memoryview(bytearray(510))
    chip, counts = driver["_bus"], np.arange(-300, 300).reshape(-1, 3)
    driver["start"](100)
    assert (chip.registers[0x19], chip.registers[0x1A]) == (9, 3)  # 1 kHz / 10, passing 44 Hz.
    chip.measure(counts)
    assert driver["readinto"](block) == 0
    chip.measure(counts[:100])
    data = b"".join(bytes(block[: driver["readinto"](block)]) for _ in range(3))
    assert data == counts[:100].astype(">i2").tobytes()
    with pytest.raises(ValueError, match="must divide 1000"):
        driver["start"](300)
