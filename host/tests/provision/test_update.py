"""`dotswarm flash --updates` and `dotswarm update`, on real MicroPython and each real link."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import dotswarm
from dotswarm._provision import layout
from dotswarm._settings import update_keys
from dotswarm._settings.folders import config_folder

X = np.arange(600).reshape(30, 20) % 251
HOME = {"networks": {"home": {"password": "wifi-secret"}}, "attempt_ms": 50}
PATIENT = "--timeout", 30


@pytest.fixture
def flash(cli):
    def run(board, *options):
        status, _, notes = cli("flash", "--port", board.port, *options)
        assert status == 0, notes

    return run


def firmware_of(board):
    folder = board.world.folder
    paths = [path for path in (folder / "lib").rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def settings_of(board):
    return json.loads((board.world.folder / "dotswarm.json").read_text())


def outdate(board, eventually):
    """Give a board another build, with a module that today's lacks; return its files."""
    (board.world.folder / layout.BUILD_FILE).write_bytes(b"earlier!")
    (board.world.folder / "lib/dotswarm_node/gone.mpy").write_bytes(b"M\6")
    hellos = board.heard.count(b"hello from")
    board.reset()
    eventually(lambda: board.heard.count(b"hello from") > hellos)
    return firmware_of(board)


def computes(url):
    with dotswarm.connect(url, timeout=30) as fleet:
        return (fleet.load(X, "uncoded") @ X[0] == X @ X[0]).all()


@pytest.mark.parametrize("link", ["serial", "mqtt", "espnow"])
def test_a_board_is_updated_over_its_link(
    cli, flash, usb_board, quick_copy, eventually, link, request
):
    # On an S3's own USB, the port comes back under another name after each restart.
    board = quick_copy(usb_board("ESP32-S3", own_usb=link == "serial", **HOME))
    options = request.getfixturevalue("wifi") if link == "mqtt" else ("--link", link)
    flash(board, "--name", "b0", "--updates", *options)
    if link == "espnow":
        flash(quick_copy(usb_board()), "--link", "gateway", "--name", "gate")
    today, settings = firmware_of(board), settings_of(board)
    outdate(board, eventually)

    status, output, notes = cli("update", *PATIENT)
    assert (status, output) == (0, "b0 is updated.\n"), notes
    assert ("The gateway gate is on USB" in notes) == (link == "espnow")
    assert settings["update_key"] not in notes
    assert (firmware_of(board), settings_of(board)) == (today, settings)
    if link == "serial":
        assert "b0, newest first:\n  update, 3 times" in cli("logs", *PATIENT)[1]
        assert cli("update", *PATIENT)[:2] == (0, "b0 is up to date.\n")
        assert computes("serial://")


def test_updating_stops_at_the_first_board_that_goes_back(
    cli, flash, usb_board, quick_copy, eventually, monkeypatch
):
    closed, first, second = boards = [quick_copy(usb_board()) for _ in range(3)]
    flash(closed, "--name", "b0")
    flash(first, "--name", "b1", "--updates")
    flash(second, "--name", "b2", "--updates")
    assert settings_of(first)["update_key"] != settings_of(second)["update_key"]
    before = [firmware_of(board) for board in boards]
    broken = {"lib/dotswarm_node/board.py": b"raise ValueError('a bug')"}
    monkeypatch.setattr(layout, "update_files", lambda arch: layout.with_build(broken))

    status, output, notes = cli("update", "--json", *PATIENT)
    assert status == 1
    assert [entry["result"] for entry in json.loads(output)] == [
        "needs flash",
        "failed",
        "not tried",
    ]
    assert "b0 does not allow updates; flash it once by USB, with --updates." in notes
    assert notes.splitlines()[-2:] == [
        "Stopping, with b2 untouched.",
        "dotswarm: b1 went back to its old firmware, since it stopped with ValueError: a bug.",
    ]
    assert [firmware_of(board) for board in boards] == before
    assert computes("serial://?boards=3")


def test_a_driver_is_replaced_and_outlasts_the_next_flash(cli, flash, usb_board, quick_copy):
    board, driver = quick_copy(usb_board()), Path("driver.py")
    driver.write_text("def read():\n    return 1\n")
    flash(board, "--name", "b0", "--updates", "--sensor", driver)
    driver.write_text("def read():\n    return 41, 42\n")
    assert "No board named 'b9' answered; b0 did." in cli("update", "b9", "--sensor", driver)[2]
    update_keys.remember("dead", update_keys.UpdateKey("b7", "serial://", 32 * "0"))
    status, output, notes = cli(
        "update", "--sensor", driver, "--fleet", "serial://?boards=1", *PATIENT
    )
    assert (status, output) == (0, "b0 is updated.\n")
    assert "Flashed for this fleet, but not answering: b7." in notes
    assert "its sensor reads 41, 42" in cli("flash")[2]


def test_flash_keeps_a_boards_key_ends_its_update_and_can_forbid_more(
    cli, flash, usb_board, quick_copy
):
    board, keys = quick_copy(usb_board()), config_folder() / "update-keys.json"
    flash(board, "--name", "b0", "--updates")
    entry = {"name": "b0", "fleet": "serial://", "key": settings_of(board)["update_key"]}
    stored = {"version": 1, "boards": {board.mac: entry}}
    assert json.loads(keys.read_text()) == stored
    assert os.stat(keys).st_mode & 0o077 == 0
    assert entry["key"] not in (config_folder() / "records.json").read_text()

    keys.unlink()
    status, _, notes = cli("update", *PATIENT)
    assert status == 1
    assert "b0 has an update key unknown to this computer" in notes
    folder = board.world.folder / "dotswarm_update"
    (folder / "new").mkdir()
    (folder / "new/dotswarm_sensor.py").write_text("half of a")
    (folder / "state").write_text("keep")
    flash(board)
    assert json.loads(keys.read_text()) == stored
    assert [path for path in folder.rglob("*") if path.is_file()] == []
    assert not (board.world.folder / "dotswarm_sensor.py").exists()

    flash(board, "--no-updates")
    assert "update_key" not in settings_of(board)
    assert json.loads(keys.read_text())["boards"] == {}
    assert (board.world.folder / "main.py").read_bytes() == layout.MAIN
    assert not [*board.world.folder.glob("main_old*"), *board.world.folder.glob("*launcher*")]
    assert "A gateway stays on USB" in cli("flash", "--link", "gateway", "--updates")[2]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"version": 2}', "from a later dotswarm"),
        ('{"version": 1, "boards": {"a": {"name": "b0", "fleet": "", "key": "xy"}}}', "mend it"),
        ('{"version": 1, "boards": [1]}', "mend it"),
        ("[", "mend it"),
    ],
)
def test_damaged_update_keys_are_reported_and_left_alone(cli, text, complaint):
    path = config_folder() / "update-keys.json"
    path.write_text(text)
    status, _, notes = cli("update", "--fleet", "serial://")
    assert (status, path.read_text()) == (1, text)
    assert complaint in notes


def test_update_without_real_boards_says_why(cli):
    assert "No fleet is set up" in cli("update")[2]
    assert "need no update" in cli("update", "--fleet", "emulator://")[2]
