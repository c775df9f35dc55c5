"""A board on rv32:// against time: a slow collector, clocks that wrap, and the watchdog."""

import itertools
from functools import partial

import numpy as np
import pytest

import dotswarm
from dotswarm._simulation.rv32 import board, firmware
from dotswarm._simulation.rv32.processor import COLLECTOR, Chip
from dotswarm_protocol import messages
from rig.emulator import emulator_of

pytestmark = pytest.mark.usefixtures("rv32")

X = np.random.default_rng(0).integers(-128, 128, (64, 64))
WRAP = 2**30 / 1000  # The seconds after which ticks_ms wraps, and ticks_us for the 1,000th time.
ROOMY = "ram=1000000&free=1500000"  # As with PSRAM.


@pytest.fixture
def signal(tmp_path):
    np.save(tmp_path / "signal.npy", X.astype(np.float32).reshape(-1, 2))
    return tmp_path / "signal.npy"


def sample(fleet, windows=1):
    stream = dotswarm.telemetry(fleet, rate=1000, window=64)
    taken = list(itertools.islice(stream, windows))
    stream.close()
    return taken


def timed(fleet, work):
    start = emulator_of(fleet).now()
    work()
    return emulator_of(fleet).now() - start


def collections(turns):
    return sum(any(COLLECTOR in stack for stack in turn.profile.by_stack) for turn in turns)


def test_no_answer_waits_for_a_slow_collector_which_runs_when_the_board_rests(signal):
    with dotswarm.connect(f"rv32://?boards=1&{ROOMY}&gc_pause=0.5&replay={signal}") as fleet:
        assert emulator_of(fleet).now() < 0.1
        turns = emulator_of(fleet).tallies[0].record()
        loaded = [fleet.load(X[n : n + 16], "uncoded") for n in range(20)]
        np.testing.assert_array_equal(loaded[-1] @ X[0], X[19:35] @ X[0])
        fleet.survey()
        assert sample(fleet, 2)
        assert collections(turns) == 0
        fleet.rest(4)
        assert collections(turns) == 1


def test_the_collectors_pause_takes_time():
    def seconds(pause):
        with dotswarm.connect(f"rv32://?boards=1&flash=0&gc_pause={pause}") as fleet:
            A = fleet.load(X, "uncoded")
            return timed(fleet, lambda: [A @ X[0] for _ in range(30)])

    assert seconds(0.5) > seconds(0) + 0.45


@pytest.mark.parametrize("link", ["wifi", "espnow", "uart"])
def test_work_takes_as_long_as_ever_while_the_clocks_wrap(monkeypatch, signal, link):
    def after_a_rest(fleet, A):
        fleet.rest(40)  # Longer than the broker's keep-alive, and than the radio's patience.
        multiply(fleet, A)

    def multiply(fleet, A):
        np.testing.assert_array_equal(A @ X[:, :8], X @ X[:, :8])

    def pool(fleet, A):
        pooled = fleet.pool(X[:2].astype(np.int8), "gather" if link == "uart" else "bitwise")
        assert pooled.confirmed
        np.testing.assert_array_equal(pooled.max, X[:2].max(axis=0))

    def sense(fleet, A):
        assert sample(fleet)[0].values.shape == (64, 1)

    def run(work, seconds_to_wrap):
        with dotswarm.connect(f"rv32://?boards=2&link={link}&flash=0&replay={signal}") as fleet:
            A, emulator = fleet.load(X, "uncoded"), emulator_of(fleet)
            uptime = emulator.now() - emulator.boards[0]._powered_at
            fleet.rest(WRAP - uptime - seconds_to_wrap)
            seconds = timed(fleet, partial(work, fleet, A))
            assert [(one.online, one.reconnects) for one in fleet.survey()] == [(True, 0)] * 2
            return seconds

    class OldChip(Chip):
        def __init__(self, processor, ram, flash, uptime=WRAP - 50):
            super().__init__(processor, ram, flash, uptime)

    monkeypatch.setattr(board, "Chip", OldChip)
    monkeypatch.setattr(board, "_snapshots", {})
    for work in (multiply, pool, sense, after_a_rest):
        usual = run(work, 45)
        assert run(work, usual / 2) == pytest.approx(usual, rel=0.1, abs=0.02)


@pytest.mark.parametrize("hang", ["while True: pass", "time.sleep(1000)", "select.poll().poll()"])
def test_the_watchdog_restarts_a_board_that_hangs_and_its_rows_come_from_flash(monkeypatch, hang):
    main = f"""if 1:
        import select, time
        from dotswarm_node import board
        def health(self):
            {hang}
        board.Machine.health = health
        read = board.read_config
        board.read_config = lambda path: dict(read(path), watchdog_s=3)
        board.main()
    """.encode()
    monkeypatch.setattr(board, "firmware", lambda: firmware.firmware() | {"main.py": main})
    monkeypatch.setattr(board, "_snapshots", {})
    with dotswarm.connect("rv32://?boards=1&cpi=30") as fleet:
        A = fleet.load(X, "uncoded")
        fleet.rest(10)  # An idle board feeds it.
        sent, boot = fleet.traffic.shard_bytes_sent, emulator_of(fleet).boards[0].boot
        emulator_of(fleet).master.send(None, messages.HEALTH, ticket=1)
        with pytest.warns(RuntimeWarning, match="b0 crashed.*watchdog"):
            fleet.rest(4.5)
        assert emulator_of(fleet).boards[0].boot != boot
        np.testing.assert_array_equal(A @ X[0], X @ X[0])
        assert fleet.traffic.shard_bytes_sent == sent
