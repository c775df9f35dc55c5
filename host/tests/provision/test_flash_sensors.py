"""`flash --adc`, `--sensor` and `--roles`, to real MicroPython on a pty."""

import json
import re
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dotswarm._common import roles as hosts
from dotswarm._provision import chips
from dotswarm._sensing.sampling import DEFAULT_RATE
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


def test_pins_and_then_a_users_file_are_sampled_and_a_bad_pin_is_named(cli, usb_board, quick_copy):
    board = quick_copy(usb_board(adc={"1": 1000, "3": 65535}))
    flash = "flash", "--port", board.port
    assert "cannot sample GPIO 9" in cli(*flash, "--adc", "1,9")[2]
    assert "its sensor reads 65535, 1000" in cli(*flash, "--adc", "3,1")[2]
    assert means(cli, board) == [65535, 1000]

    Path("mine.py").write_text("def read():\n    return ['1']\n")
    assert "must return 1 to 30 numbers" in cli(*flash, "--sensor", "mine.py")[2]
    Path("mine.py").write_text("def read():\n    return -2.5\n")
    assert cli(*flash, "--sensor", "mine.py", "--roles", "trainer")[0] == 0
    assert "up to date" in cli(*flash)[2]
    assert means(cli, board) == [-2.5]
    (described,) = json.loads(cli("boards", "--json", "--fleet", f"serial://?port={board.port}")[1])
    assert described["roles"] == ["store", "pooling", "encoder", "trainer", "sensors", "alarms"]


@pytest.mark.parametrize(
    ("chip", "pins", "link", "cause"),
    [
        ("ESP32", "0,1", "serial", "cannot sample GPIO 1; give --adc some of GPIO 32 to 39"),
        ("ESP32", "32,4", "espnow", "cannot sample GPIO 4 while its radio is on"),
        ("ESP32-S3", "0,1", "serial", "cannot sample GPIO 0; give --adc some of GPIO 1 to 10"),
        ("ESP32-S3", "10,11", "espnow", "cannot sample GPIO 11 while its radio is on"),
        ("ESP32-C6", "6,7", "serial", "cannot sample GPIO 7; give --adc some of GPIO 0 to 6"),
    ],
)
def test_pins_that_the_chip_cannot_sample_are_named_first(cli, usb_board, chip, pins, link, cause):
    board = usb_board(chip)
    status, _, notes = cli("flash", "--port", board.port, "--adc", pins, "--link", link)
    assert (status, cause in notes) == (1, True)
    assert not (board.world.folder / "dotswarm.json").exists()


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("ESP32-PICO-D4", "ESP32"),
        ("ESP32-D2WD", "ESP32"),
        ("ESP32-UNICORE", "ESP32"),
        ("ESP32S3", "ESP32-S3"),
        ("ESP32-C3FH4", "ESP32-C3"),
        ("ESP32-S2FN4R2", None),
    ],
)
def test_a_chip_is_known_by_each_of_micropythons_names_for_it(name, family):
    assert chips.family_of(name) == chips.FAMILIES.get(family)


def test_block_2_serves_only_while_the_radio_is_off(cli, usb_board, quick_copy):
    board = quick_copy(usb_board("ESP32", adc={"4": 77}))
    flash = "flash", "--port", board.port
    assert "its sensor reads 77" in cli(*flash, "--adc", "4")[2]
    assert "while its radio is on" in cli(*flash, "--link", "espnow")[2]
    Path("mine.py").write_text("from machine import ADC\nread = ADC(4).read_u16\n")
    assert "could not read its sensor" in cli(*flash, "--link", "espnow", "--sensor", "mine.py")[2]


def test_a_rate_that_the_sensor_cannot_give_is_refused(cli, usb_board, quick_copy):
    board = quick_copy(usb_board())
    Path("slow.py").write_text("import time\ndef read():\n    time.sleep_ms(20)\n    return 1\n")
    assert cli("flash", "--port", board.port, "--sensor", "slow.py")[0] == 0
    record = "record", "--label", "a", "--window", 4, "--seconds", 0.01
    record += "--fleet", f"serial://?port={board.port}"
    status, _, notes = cli(*record, "--rate", 100)
    assert status == 1
    assert 25 < float(re.search(r"cannot take 100 samples.*--rate below (\d+)", notes)[1]) <= 53
    assert not Path("recordings.jsonl").exists()
    assert cli(*record, "--rate", 25)[0] == 0


def test_the_manuals_accelerometer_is_filtered_and_reads_in_g(monkeypatch):
    """The registers and the scale are those of InvenSense's register map for the MPU-6050."""
    page = (Path(__file__).parents[3] / "docs" / "sensors.md").read_text("utf-8")
    registers = {0x6B: 0x40}  # It starts asleep.

    def read(address, register, count):
        assert (address, register, count, registers[0x6B] & 0x40) == (0x68, 0x3B, 6, 0)
        one_g = 16384 >> (registers.get(0x1C, 0) >> 3 & 3)
        return struct.pack(">3h", 0, -one_g // 2, one_g)

    bus = SimpleNamespace(
        writeto_mem=lambda _, register, data: registers.update({register: data[0]}),
        readfrom_mem=read,
    )
    monkeypatch.setitem(sys.modules, "machine", SimpleNamespace(I2C=lambda *_, **__: bus, Pin=int))
    exec(re.search(r"# imu\.py.*?(?=```)", page, re.DOTALL)[0], sensor := {})
    assert list(sensor["read"]()) == [0, -0.5, 1]
    bandwidth = [260, 184, 94, 44, 21, 10, 5][registers.get(0x1A, 0) & 7]
    assert bandwidth < DEFAULT_RATE / 2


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
