"""`flash` with the real esptool, on ports that reset their board, vanish and change their name."""

import json
import os
import stat
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from dotswarm._cli import flash as command
from dotswarm._links import ports
from dotswarm._links.board_port import BoardPort
from dotswarm._provision import esptool, flashing, repl
from rig.images import make_image

SENSOR = "# Ünits: none\n" * 400 + "def read():\n    return 42\n"  # Longer than one piece.


def install(cli, board, chip, *options):
    Path("image.bin").write_bytes(make_image(chip))
    return cli("flash", "--port", board.port, "--image", "image.bin", "--yes", *options)


def settings(board):
    return json.loads((board.world.folder / "dotswarm.json").read_text())


def backups():
    return list(Path(os.environ["DOTSWARM_CONFIG"]).glob("board-*"))


@pytest.fixture
def silent_at_first(impatient, monkeypatch):
    """Spare the wait for a MicroPython that is not there, but not for the one that is installed."""
    identify = esptool.identify

    def patient_from_here(port):
        monkeypatch.setattr(repl, "_ENTER_SECONDS", 2)
        return identify(port)

    monkeypatch.setattr(esptool, "identify", patient_from_here)


@pytest.fixture
def s3(cli, usb_board, quick_copy):
    """An S3 on its own USB, set up as a sensor on ESP-NOW."""
    board = quick_copy(usb_board("ESP32-S3", own_usb=True))
    Path("mine.py").write_text(SENSOR, "utf-8")
    options = "--name", "b0", "--link", "espnow", "--channel", 6, "--sensor", "mine.py"
    assert cli("flash", "--port", board.port, *options)[0] == 0
    return board


@pytest.mark.parametrize("chip", ["ESP32-C3", "ESP32-S3"])
def test_a_board_plugged_in_with_boot_held_ends_up_running(
    cli, usb_board, quick_copy, silent_at_first, chip
):
    board = quick_copy(usb_board(chip, blank=True, own_usb=True))
    board.unplug()
    board.plug(hold_boot=True)
    first_name = board.port
    status, output, notes = install(cli, board, chip)
    assert status == 0, notes
    assert "reset button" not in notes
    assert board.port != first_name
    assert f" on {board.port} is ready" in output


def test_a_c6_plugged_in_with_boot_held_is_finished_after_its_reset_button(
    cli, usb_board, quick_copy, silent_at_first, monkeypatch
):
    board = quick_copy(usb_board("ESP32-C6", blank=True, own_usb=True))
    board.unplug()
    board.plug(hold_boot=True)
    monkeypatch.setattr(flashing, "_FIRST_BOOT_SECONDS", 1)
    monkeypatch.setattr(command, "note", lambda text: "reset button" in text and board.reset())
    assert install(cli, board, "ESP32-C6")[0] == 0
    assert settings(board)["name"] == "esp32c6-" + board.mac[-6:]  # Not from its `unique_id`.


def test_a_slow_first_boot_behind_a_port_that_resets_it_is_waited_for(
    cli, usb_board, quick_copy, silent_at_first
):
    board = quick_copy(usb_board("ESP32", blank=True))
    board.resets_when_opened, board.boot_seconds = True, 3
    status, _, notes = install(cli, board, "ESP32")
    assert status == 0, notes


@pytest.mark.parametrize("keeps_name", [False, True])
def test_an_s3_on_its_own_usb_keeps_its_settings_and_sensor_through_an_erasure(cli, s3, keeps_name):
    before, s3.keeps_name = settings(s3), keeps_name
    status, output, notes = install(cli, s3, "ESP32-S3", "--erase")
    assert status == 0, notes
    assert (s3.bootloader.erasures, settings(s3), backups()) == (1, before, [])
    assert (s3.world.folder / "dotswarm_sensor.py").read_text("utf-8") == SENSOR
    assert f"b0 on {s3.port} is ready" in output


@pytest.mark.parametrize("erased", [False, True])
def test_settings_outlast_a_run_that_is_cut_short(cli, s3, monkeypatch, erased):
    """The first run ends in the bootloader, or with a MicroPython that has no files."""
    before, write = settings(s3), esptool.install

    def cut_short(*arguments):
        if erased:
            write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(esptool, "install", cut_short)
        assert install(cli, s3, "ESP32-S3", "--erase")[0] != 0
    assert s3.in_bootloader != erased
    assert [stat.S_IMODE(path.stat().st_mode) for path in backups()] == [0o600]
    s3.unplug()
    s3.plug(hold_boot=not erased)
    status, _, notes = install(cli, s3, "ESP32-S3", "--channel", 6)
    assert status == 0, notes
    assert "its sensor reads 42" in notes
    assert (settings(s3), backups()) == (before, [])


def test_a_board_that_is_not_erased_after_all_runs_again(cli, s3, eventually):
    s3.heard.clear()
    assert "is for ESP32-C3" in install(cli, s3, "ESP32-C3", "--erase")[2]
    eventually(lambda: b"hello from b0" in s3.heard.partition(b"waiting for download")[2])


def usb_port(device, vid, pid=1, serial_number=None, location=None):
    return SimpleNamespace(**locals())


@pytest.mark.parametrize("vendor", [0x2886, 0x239A, 0x2341], ids=["Seeed", "Adafruit", "Arduino"])
def test_a_board_with_its_makers_firmware_is_found(monkeypatch, vendor):
    present = [usb_port("COM1", 0x046D), usb_port("COM3", vendor)]
    monkeypatch.setattr(ports, "usb_ports", lambda: present)
    assert ports.likely_ports() == ["COM3"]


@pytest.mark.parametrize("sockets", [("1-1:1.0", "1-2:1.0", "1-1:x.0"), (None, None, None)])
def test_a_port_is_followed_to_its_own_board_and_no_other(monkeypatch, sockets):
    neighbour = usb_port("COM2", 0x303A, 0x1001, "02:00:00:00:00:02", sockets[1])
    present = [usb_port("COM1", 0x2886, location=sockets[0]), neighbour]
    monkeypatch.setattr(ports, "usb_ports", lambda: list(present))
    port = BoardPort("COM1")
    assert not port.await_return()  # It has not left.
    present[0] = usb_port("COM3", 0x1A86, location=sockets[0] and "1-3")  # Plugged in meanwhile.
    assert not port.find()
    bootloader = usb_port("COM4", 0x303A, 0x1001, "02:00:00:00:00:01", sockets[2])
    threading.Timer(0.2, present.append, [bootloader]).start()
    assert (port.await_return(), port.name) == (True, "COM4")
