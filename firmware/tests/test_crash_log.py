"""What a board logs over a series of boots, under real MicroPython."""

import os
import subprocess

import pytest

from dotswarm._core.logs import LogEntry, parse_log
from dotswarm_protocol import logs
from environment import ROOT

# The constants are those of ports/esp32/modmachine.c.
CHIP = """
import builtins, os, struct
from dotswarm_protocol import logs

class machine:
    PWRON_RESET, HARD_RESET, WDT_RESET, DEEPSLEEP_RESET, SOFT_RESET = 1, 2, 3, 4, 5
    memory = memoryview(bytearray(2048))
    mem_backup = lambda: machine.memory

writes, real_open = 0, open
def counting_open(path, mode="r"):
    global writes
    writes += mode == "wb"
    return real_open(path, mode)
builtins.open = counting_open

def boot(reset, is_update=False):
    machine.reset_cause = lambda: reset
    __import__("dotswarm_node.crash_log").crash_log.begin(machine, is_update, "")

def power_on():
    machine.memory[:] = os.urandom(2048)
    boot(machine.PWRON_RESET)

def run_for(seconds):
    struct.pack_into(logs.FIGURES, machine.memory, logs.FIGURES_AT, seconds, 30000)

def crash(work):
    try:
        work()
    except Exception as error:
        __import__("dotswarm_node.crash_log").crash_log.report(machine.memory, error)
    boot(machine.HARD_RESET)

def fail(text):
    raise ValueError(text)
"""


@pytest.fixture
def after(micropython, tmp_path):
    """Run a script of boots. Return the log that the board then has, and its writes to flash."""

    def run(script):
        ending = "print(writes, bytes(machine.memory[logs.LOG_AT:]).hex())"
        (tmp_path / "chip.py").write_text("\n".join([CHIP, script, ending]))
        library = {"MICROPYPATH": os.pathsep.join(str(ROOT / n) for n in ("firmware", "protocol"))}
        output = subprocess.check_output([micropython.path, "chip.py"], cwd=tmp_path, env=library)
        writes, log = output.decode().split()
        return parse_log(bytes.fromhex(log), "b0"), int(writes)

    return run


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("boot(1)", "brown-out"),
        ("boot(2)", "panic"),
        ("boot(3)", "watchdog"),
        ("boot(0)", "other reset"),
        ("boot(4)", "other reset"),
        ("boot(5)", "by hand"),
        ("machine.memory[logs.NEXT_CAUSE_AT] = logs.BY_HAND; boot(2)", "by hand"),
        ("machine.memory[logs.NEXT_CAUSE_AT] = logs.CRASH; boot(2)", "crash"),
        ("boot(2, True)", "update"),
    ],
)
def test_each_reset_is_told_from_those_that_the_port_reports_alike(after, script, cause):
    log, _ = after(f"power_on(); run_for(77); {script}")
    assert log == [LogEntry(cause, 1, 77, 30000), LogEntry("power-on")]


def test_the_restart_that_ends_an_update_is_no_panic_but_the_next_one_is(after):
    log, _ = after("power_on(); boot(2, True); boot(2, True); boot(2); boot(2)")
    assert [(one.cause, one.count) for one in log[:2]] == [("panic", 1), ("update", 3)]


def test_a_power_cut_is_not_hidden_by_a_restart_that_comes_before_the_firmware(after):
    log, _ = after("boot(2); boot(3); machine.memory[:] = bytes(2048); boot(2)")
    assert [one.cause for one in log] == ["power-on", "watchdog", "by hand"]


def test_a_crash_is_one_entry_and_outlasts_a_power_cut(after):
    log, _ = after("power_on(); run_for(5); crash(lambda: fail('no\\x1b[2J')); power_on()")
    assert [one.cause for one in log] == ["power-on", "crash", "power-on"]
    error, *calls, version = log[1].text.split("\n")
    assert error == "ValueError: no\\x1b[2J"
    assert [call.rpartition(" in ")[2] for call in calls] == ["fail", "<lambda>", "crash"]
    assert calls[0] == f"chip.py, line {CHIP.count(chr(10))}, in fail"
    assert version.startswith("firmware ")


def test_the_newest_five_of_the_longest_crashes_keep_their_error_and_innermost_calls(after):
    log, _ = after(
        "def deep(n, text): deep(n - 1, text) if n else fail(text)\n"
        "for n in range(20): crash(lambda: deep(50, str(n) + 'é' * 5000))"
    )
    assert [one.text[:14] for one in log] == [f"ValueError: {n}" for n in range(19, 14, -1)]
    assert all(one.text.split("\n")[1].endswith("in fail") for one in log)


@pytest.mark.parametrize("failure", ["crash(lambda: fail(n))", "boot(1)", "boot(2 + n % 2)"])
def test_a_loop_of_failures_writes_flash_ever_more_seldom(after, failure):
    log, writes = after(f"power_on()\nfor n in range(130): run_for(4); {failure}")
    assert writes == 1 + len([1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128])
    assert log[0].count == 130 or log[0].text.startswith("ValueError: 129") or len(log) > 100


def test_a_loop_that_also_loses_power_stops_writing(after):
    log, writes = after("for n in range(130): power_on(); crash(lambda: fail(n))")
    assert writes == 2 * 8 + logs.MOST_POWER_ONS
    assert log[1] == LogEntry("power-on", logs.MOST_POWER_ONS)


def test_a_failure_after_a_long_run_is_saved_though_a_loop_came_before(after):
    log, _ = after("power_on()\nfor _ in range(40): boot(2)\nrun_for(600); boot(3); power_on()")
    causes = [("power-on", 1), ("watchdog", 1), ("panic", 40), ("power-on", 1)]
    assert [(one.cause, one.count) for one in log] == causes


def test_a_note_is_moved_into_the_log(after, tmp_path):
    (tmp_path / "dotswarm.note").write_text("rolled back\n")
    log, _ = after("boot(5); power_on()")
    assert log == [LogEntry("power-on"), LogEntry("note", text="rolled back"), LogEntry("by hand")]


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda d: d * 999])
def test_a_damaged_file_does_not_stop_the_boot(after, tmp_path, damage):
    after("power_on(); run_for(1); boot(3)")
    file = tmp_path / "dotswarm_log" / "log"
    file.write_bytes(damage(b"\xff" + file.read_bytes()))
    assert after("power_on()")[0] == [LogEntry("power-on")]


def test_a_flash_that_cannot_be_written_still_leaves_a_log_until_the_power_goes(after, tmp_path):
    (tmp_path / "dotswarm_log").touch()
    assert [one.cause for one in after("power_on(); boot(3)")[0]] == ["watchdog", "power-on"]
