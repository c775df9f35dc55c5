"""`flash --adc`, `--sensor` and `--roles`, to real MicroPython on a pty."""

import json
from pathlib import Path

import pytest

from dotswarm._common import roles as hosts
from dotswarm_node import startup
from dotswarm_protocol import messages


def means(cli, board):
    Path("recordings.jsonl").unlink(missing_ok=True)
    options = "--label", "a", "--window", 4, "--seconds", 0.01
    status, _, notes = cli("record", *options, "--fleet", f"serial://?port={board.port}")
    assert status == 0, notes
    (features,) = json.loads(Path("recordings.jsonl").read_text().splitlines()[1])[
        "features"
    ].values()
    return features[::5]


def test_pins_and_then_a_users_file_are_sampled_and_a_bad_pin_is_named(cli, usb_board):
    board = usb_board(adc={"1": 1000, "3": 65535})
    flash = "flash", "--port", board.port
    assert "invalid pin" in cli(*flash, "--adc", "1,2")[2]
    assert "its sensor reads 65535, 1000" in cli(*flash, "--adc", "3,1")[2]
    assert means(cli, board) == [65535, 1000]

    Path("mine.py").write_text("def read():\n    return ['1']\n")
    assert "must return 1 to 30 numbers" in cli(*flash, "--sensor", "mine.py")[2]
    Path("mine.py").write_text("def read():\n    return -2.5\n")
    assert cli(*flash, "--sensor", "mine.py", "--roles", "trainer")[0] == 0
    assert "up to date" in cli(*flash)[2]
    assert means(cli, board) == [-2.5]
    (described,) = json.loads(cli("boards", "--json", "--fleet", f"serial://?port={board.port}")[1])
    assert described["roles"] == ["store", "pooling", "encoder", "trainer", "sensors"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def sample(): pass", "has no read()"),
        ("def read(): return 1\nwhile True: print(read())\n", "line 2: this loop"),
        ("def read(:\n", "line 1"),
        ("def read():\n    match 1:\n        case 1: pass\n", "MicroPython"),
        ("\0\1\2\3\0", "mine.py"),
    ],
)
def test_a_file_that_no_board_could_use_is_refused_before_any_is_touched(cli, source, cause):
    Path("mine.py").write_text(source)
    status, _, notes = cli("flash", "--port", "no-such-port", "--sensor", "mine.py")
    assert status == 1
    assert cause in notes


def test_the_hosts_table_of_roles_is_the_firmwares():
    assert {*hosts.ROLES, "gateway"} == set(messages.ROLES)
    assert hosts.roles_for(hosts.DEFAULT_ROLES) == startup.DEFAULT_ROLES
