"""`dotswarm logs`, on every link, and with what boards may have logged."""

import json
import struct
from zlib import crc32

import pytest

import dotswarm
from dotswarm._core.logs import LogEntry, parse_log, read_logs
from dotswarm._fleet.fleet import session_of
from dotswarm._provision.compiler import compile_firmware
from dotswarm_node import crash_log
from dotswarm_protocol import logs
from rig.emulator import emulator_of

LONG = [bytes([65 + n]) * 380 for n in range(5)]  # They fill a log.


def add(fleet, cause, text=b"", uptime=-1, free=-1):
    backup = emulator_of(fleet).files[0].backup
    struct.pack_into(logs.FIGURES, backup, logs.FIGURES_AT, uptime, free)
    crash_log.add(backup, cause, text)


@pytest.fixture
def fleet(monkeypatch):
    fleet = dotswarm.connect("emulator://?boards=2")
    monkeypatch.setattr("dotswarm._cli.logs.connect", lambda url, timeout: fleet)
    return fleet


def test_the_history_says_what_happened_and_a_boards_text_stays_text(cli, fleet):
    for _ in range(3):
        add(fleet, logs.CRASH, b"OSError: [red]\x1b[2J\r\xff\nsensor.py, line 3", 7500, 31_000)
    fleet.faults.restart(0)
    fleet.rest(100)
    fleet.faults.kill(1)
    status, output, _ = cli("logs")
    assert status == 0
    assert output.splitlines()[1].split()[2:7] == ["1", "min", "40", "s", "power-on"]
    assert output.splitlines()[4:] == [
        "b0, newest first:",
        "  power-on",
        "  crash, 3 times in a row, the last after 2 h 5 min, lowest memory 31.0 kB",
        "    OSError: [red]\\x1b[2J\\r\ufffd",
        "    sensor.py, line 3",
        "  by hand",
        "",
        "b1 has stopped answering.",
    ]


def test_json_has_the_named_boards(cli, fleet):
    (board,) = json.loads(cli("logs", "b1", "--json")[1])
    assert (board["name"], board["uptime"], board["reset_cause"]) == ("b1", 0, "by hand")
    assert [entry["cause"] for entry in board["log"]] == ["by hand"]


def test_an_unknown_name_is_an_error_that_lists_the_boards(cli, fleet):
    status, _, notes = cli("logs", "b7")
    assert status == 1
    assert "'b7' answers. Those that do: b0 and b1." in notes


@pytest.mark.parametrize("link", ["wifi", "uart", "espnow&far=0&boards=3"])
def test_a_full_log_arrives_whole_over_a_lossy_link(link):
    with dotswarm.connect(f"emulator://?key=on&loss=0.1&jumble=0.1&link={link}") as fleet:
        for text in LONG:
            add(fleet, logs.CRASH, text)
        log = next(iter(read_logs(session_of(fleet)).values()))
    assert [entry.text.encode() for entry in log[:5]] == LONG[::-1]


def test_a_process_keeps_its_log_over_restarts(micropython):
    with dotswarm.connect("micropython://?boards=1&link=serial", timeout=30) as fleet:
        fleet.faults.restart(0)
        assert list(read_logs(session_of(fleet)).values()) == [[LogEntry("power-on", 2)]]


def test_a_stored_log_of_version_1_opens_and_a_later_one_asks_for_an_upgrade():
    def sealed(version):
        body = bytes([version]) + bytes.fromhex("1c00 01000000  05 02000000 3c000000 ffffffff 0200")
        return struct.pack("<I", crc32(body + b"no")) + body + b"no"

    assert parse_log(sealed(1) + b"junk", "b0") == [LogEntry("crash", 2, 60, None, "no")]
    assert parse_log(sealed(1)[:-1], "b0") == parse_log(b"", "b0") == []
    with pytest.raises(dotswarm.BoardError, match="version 2; upgrade"):
        parse_log(sealed(2), "b0")


def test_a_board_on_usb_that_crashes_and_resets_itself_gives_its_error(usb_board, micropython, cli):
    board = usb_board()
    compile_firmware(board.world.folder / "lib", micropython.arch)
    settings = {"version": 1, "name": "b0", "ram": 4096, "link": "serial", "serial": {}}
    (board.world.folder / "dotswarm.json").write_text("{")
    (board.world.folder / "good.json").write_text(json.dumps(settings))
    (board.world.folder / "main.py").write_text(
        "import os, time\n"
        "from dotswarm_node import board\n"
        "class Time:\n"  # The pause before the reset mends the settings, and takes no time.
        "    def sleep(self, seconds): os.rename('good.json', 'dotswarm.json')\n"
        "if 'good.json' in os.listdir(): board.time = Time()\n"
        "board.main()\n"
    )
    board.reset()
    url = f"serial://?port={board.port}"
    (found,) = json.loads(cli("logs", "--json", "--fleet", url, "--timeout", 30)[1])
    assert found["reset_cause"] == "crash"
    assert [entry["cause"] for entry in found["log"]] == ["crash", "power-on"]
    assert found["log"][0]["text"].startswith(
        "ValueError: syntax error in JSON\ndotswarm_node.board"
    )
