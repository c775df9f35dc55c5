"""The crash log on a 32-bit chip with little memory, and on real littlefs."""

import pytest

import dotswarm
from dotswarm._core.health import read_health
from dotswarm._core.logs import parse_log, read_logs
from dotswarm._fleet.fleet import session_of
from dotswarm._simulation.rv32 import board, firmware
from dotswarm._simulation.rv32.flash import Flash
from dotswarm._simulation.rv32.processor import COLLECTOR
from rig.emulator import emulator_of
from rig.rv32 import flashes_of

pytestmark = pytest.mark.usefixtures("rv32")

FILE = "dotswarm_log/log"
# This board does something bad once it has run for 20 s.
MAIN = """
import sys, time
from dotswarm_node import board
tick = board.Machine.tick
def later(machine):
    tick(machine)
    if time.ticks_ms() > 20_000:
        {}
board.Machine.tick = later
board.main()
"""
# It fills the heap and the system to their last block, from a module, as a leaking driver would.
LEAK = """
kept = None
def fill():
    global kept
    for size in (1000, 100, 2):
        try:
            while True:
                kept = (kept,) * size
        except MemoryError:
            pass
    while True:
        kept = kept, None
"""


def log_of(fleet):
    (log,) = read_logs(session_of(fleet)).values()
    return log


@pytest.fixture
def crashed(monkeypatch):
    """Return a fleet whose board has restarted because of a statement."""

    def connect(statement, seconds=26, files=()):
        own = {"main.py": MAIN.format(statement).encode(), "leak.py": LEAK.encode()}
        monkeypatch.setattr(board, "firmware", lambda: firmware.firmware() | own | dict(files))
        monkeypatch.setattr(board, "_snapshots", {})
        fleet = dotswarm.connect("rv32://?boards=1")
        with pytest.warns(RuntimeWarning, match="b0 crashed"):
            fleet.rest(seconds)
        return fleet

    return connect


def test_a_crash_with_no_memory_left_is_logged_with_its_error(crashed):
    with crashed("__import__('leak').fill()") as fleet:
        entry = log_of(fleet)[0]
        assert entry.cause == "crash"
        assert entry.text.startswith("MemoryError")
        assert 17 <= entry.uptime <= 21
        assert parse_log(flashes_of(fleet)[0].read_file(FILE), "b0")[0] == entry


def test_a_hang_is_logged_as_the_watchdog_with_the_uptime_at_which_it_began(crashed):
    with crashed("[time.sleep(1) for _ in range(99)]", 55, {"dotswarm.note": b"hi"}) as fleet:
        entry, note, _ = log_of(fleet)
        assert (note.cause, note.text) == ("note", "hi")
        assert (entry.cause, entry.text) == ("watchdog", "")
        assert 17 <= entry.uptime <= 21


def test_a_fault_in_the_processor_is_logged_as_a_panic():
    with dotswarm.connect("rv32://?boards=1&link=espnow") as fleet:
        emulator_of(fleet).boards[0]._chip.mailbox.stack_pointer = 0
        with pytest.warns(RuntimeWarning, match="b0 crashed"):
            fleet.rest(2)
        assert [entry.cause for entry in log_of(fleet)] == ["panic", "by hand"]
        assert session_of(fleet).backend.least_system_free()[0] >= 40_000


def test_a_power_cut_at_any_write_leaves_the_old_log_or_the_new(crashed, rv32):
    with crashed("raise ValueError(200 * 'x')") as fleet:
        flash, writes = flashes_of(fleet)[0], []
        before, old = bytes(flash.bytes), flash.read_file(FILE)
        program, erase = flash.program, flash.erase
        flash.program = lambda at, data: writes.append((at, data)) or program(at, data)
        flash.erase = lambda at: writes.append((at, None)) or erase(at)
        fleet.faults.restart(0)
        new = flash.read_file(FILE)
        log = log_of(fleet)
        assert [entry.cause for entry in log] == ["power-on", "crash", "by hand"]
        assert parse_log(new, "b0") == log
        assert "dotswarm_node.board, line" in log[1].text
    copy, found = Flash(rv32.littlefs, flash.size // 2), []
    copy.bytes[:], copy.is_blank = before, False
    for at, data in writes:
        if data is None:
            copy.bytes[at : at + 2048] = b"\xff" * 2048
        else:
            copy.program(at, data[: len(data) // 2])
        found.append(copy.read_file(FILE))
        copy.erase(at) if data is None else copy.program(at, data)
        found.append(copy.read_file(FILE))
    assert len(writes) > 2
    assert set(found) == {old, new}


def test_uptime_goes_on_across_the_wrap_of_the_ticks():
    with dotswarm.connect("rv32://?boards=1&link=uart") as fleet:
        for _ in range(6):  # The ticks wrap after 12.4 days.
            emulator_of(fleet).boards[0]._powered_at -= 5 * 86_400
            fleet.rest(3)
        (health,) = read_health(session_of(fleet)).values()
        assert health.uptime == pytest.approx(30 * 86_400 + emulator_of(fleet).now(), abs=2)


def test_reading_the_log_neither_collects_garbage_nor_reads_flash():
    with dotswarm.connect("rv32://?boards=1") as fleet:
        fleet.rest(2)
        reads, turns = flashes_of(fleet)[0].reads, emulator_of(fleet).tallies[0].record()
        assert log_of(fleet)
        read_health(session_of(fleet))
        fleet.survey()
        assert flashes_of(fleet)[0].reads == reads
    assert sum(bool(turn.sent) for turn in turns) >= 2
    assert not any(turn.profile.by_symbol[str(COLLECTOR)] for turn in turns)
