"""The serial link on both sides, through a line with an ESP32's habits.

A test that names a report injects the fault that users met in that issue of MicroPython's.
"""

import json
import re
import threading
import time
from contextlib import closing

import numpy as np
import pytest
import serial

import dotswarm
from dotswarm._fleet.fleet import session_of
from dotswarm._links import ports
from dotswarm._provision import config
from dotswarm._provision.compiler import compile_firmware
from dotswarm._provision.repl import Repl
from dotswarm._settings import records
from dotswarm_protocol import frames, line, packing

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (100, 120)), RNG.integers(-128, 128, (120, 6))
MARKERS = bytes(range(line.FIRST_MARKER, line.FIRST_MARKER + line.MARKERS))


@pytest.fixture
def plug(usb_board, micropython):
    def plug_in(name="b0", prelude="", **facts):
        board = usb_board(**facts)
        folder = board.world.folder
        compile_firmware(folder / "lib", micropython.arch)
        (folder / "main.py").write_text(prelude + "from dotswarm_node.board import main\nmain()\n")
        settings = config.complete(name, 65536, config.for_serial())
        settings["spin_ms"] = 20  # As on an ESP32.
        (folder / "dotswarm.json").write_text(json.dumps(settings))
        board.keeps_name = True
        board.unplug()
        board.plug()
        return board

    return plug_in


@pytest.fixture
def board(plug):
    return plug()


def connect(board, timeout=20):
    return dotswarm.connect(f"serial://?port={board.port}", timeout=timeout)


def test_no_frame_ends_on_a_64_byte_boundary(board, monkeypatch):
    """Report 19651: the C3's and C6's USB holds such a write back."""
    path = board.world.folder / "dotswarm.json"
    settings = json.loads(path.read_text())
    monkeypatch.setenv("DOTSWARM_KEY", "none")
    for length in range(1, 33):  # One of these names makes a HELLO of 128 bytes on the line.
        roles = ["store", "products"]
        path.write_text(json.dumps({**settings, "name": "b" * length, "roles": roles, "key": ""}))
        board.reset()
        with connect(board) as fleet:
            assert fleet.boards[0].name == "b" * length
        if re.search(rb"\x19[\x7f-\xff]{126}\x19", board.heard):
            break
    assert board.held_back == 0
    assert re.search(rb"\x19[\x7f-\xff]{126}\x19\x19", board.heard)


def test_a_busy_board_loses_no_input(board):
    """Report 16646: the 259-byte ring overflows silently."""
    done = threading.Event()

    def keep_it_busy():
        while not done.wait(0.01):
            board.child.pause()
            time.sleep(0.05)
            board.child.resume()

    with connect(board) as fleet:
        thread = threading.Thread(target=keep_it_busy)
        thread.start()
        try:
            np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
        finally:
            done.set()
            thread.join()
    assert not board.overflowed.translate(None, MARKERS)
    with serial.Serial(
        board.port, line.BAUD
    ) as port:  # Without flow control, the same line does lose.
        port.write(b"\x80" * 1000)
        time.sleep(0.3)
    assert board.overflowed.translate(None, MARKERS)


def test_a_board_that_restarts_noisily_as_its_port_opens_is_found(board):
    """Report 9659."""
    board.resets_when_opened = True
    for _ in range(2):
        with connect(board) as fleet:
            np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
    assert board.heard.count(b"POWERON_RESET") == 4


def test_a_port_that_vanishes_is_named_and_reopened_when_it_returns(board, eventually):
    with connect(board, timeout=2) as fleet:
        A = fleet.load(X)
        board.unplug()
        with pytest.raises(dotswarm.LinkError, match=r"The port .* is gone"):
            A @ W
        board.plug()
        eventually(lambda: fleet.survey()[0].online)
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)


@pytest.mark.parametrize("own_usb", [False, True])
def test_a_port_is_followed_when_it_returns_under_another_name(plug, eventually, own_usb):
    board, other = plug(own_usb=own_usb), plug("other", own_usb=own_usb)
    with connect(board, timeout=5) as fleet:
        name, board.keeps_name = board.port, False
        board.unplug()
        board.plug()
        assert board.port != name
        eventually(lambda: board.baud > line.BAUD)
        eventually(lambda: fleet.survey()[0].online)
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
    assert not set(other.heard.rpartition(b"POWERON")[2]) & set(MARKERS)  # It was left alone.


def test_a_port_that_vanishes_while_its_board_boots_is_called_gone(usb_board):
    board = usb_board()
    board.resets_when_opened, board.boot_seconds, board.unplug_after = True, 60, 2
    with pytest.raises(dotswarm.LinkError, match=r"The port .* is gone.*boot:0x13") as raised:
        connect(board, timeout=2)
    assert "flash" not in str(raised.value)


@pytest.mark.slow
def test_a_board_that_prints_boot_text_is_waited_for(plug):
    quick, slow = plug("quick"), plug("slow")
    slow.resets_when_opened, slow.boot_seconds = True, 5.5
    for board in (quick, slow):
        usb = ports.identities()[board.port]
        flashed = records.FlashedBoard(board.mac, "serial", board.port, usb)
        records.remember_board(board.mac, flashed, "serial://")
    with dotswarm.connect("serial://", timeout=20) as fleet:
        assert [board.name for board in fleet.boards] == ["quick", "slow"]


@pytest.mark.parametrize(
    ("best_baud", "expected"), [(2e6, 921_600), (500_000, 460_800), (200_000, 115_200)]
)
def test_a_bridge_gets_the_highest_rate_that_holds_until_the_host_leaves(
    board, best_baud, expected
):
    board.best_baud = best_baud
    with connect(board) as fleet:
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
        assert board.baud == expected
    with serial.Serial(board.port, line.BAUD, timeout=5) as port:
        port.write(b"\3")
        assert port.read_until(b">>> ").endswith(b">>> ")


def test_a_chips_own_usb_is_not_held_back_by_its_uart(plug):
    board = plug(own_usb=True)
    with connect(board) as fleet:
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
        assert (board.baud, board.held_back) == (2_000_000, 0)


def test_an_original_esp32_never_raises_the_rate_of_its_slow_uart(plug):
    """ESP-IDF's report 4838."""
    board = plug(chip="ESP32")
    with connect(board) as fleet:
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
    assert b"baud" not in board.heard


@pytest.mark.parametrize(
    ("chip", "rated_mhz", "asked"),
    [("ESP32", 240, ["240000000"]), ("ESP32", 160, []), ("ESP32-C6", 160, [])],
)
def test_a_chip_is_clocked_no_faster_than_it_is_rated(plug, eventually, chip, rated_mhz, asked):
    """Report 5169."""
    board = plug(chip=chip, rated_mhz=rated_mhz)
    eventually(lambda: b"hello from" in board.heard)
    assert [note.read_text() for note in board.world.folder.parent.glob("hertz*")] == asked


def test_ctrl_c_just_as_the_rate_falls_cannot_leave_a_repl_at_the_raised_rate(plug, eventually):
    prelude = (
        "import machine, time\n"
        "def interrupted(number, baud, UART=machine.UART):\n"
        "    if baud == 115200:\n"
        "        print('falling')\n"
        "        time.sleep(1)\n"
        "    UART(number, baud)\n"
        "machine.UART = interrupted\n"
    )
    board = plug(prelude=prelude, own_usb=True)
    with connect(board):
        pass
    eventually(lambda: b"falling" in board.heard)
    with serial.Serial(board.port, line.BAUD) as port:
        port.write(b"\3")
        eventually(lambda: board.baud == line.BAUD)


def test_flash_reaches_the_repl_of_a_board_whose_host_has_just_died(plug):
    board = plug(own_usb=True)
    with connect(board) as fleet:
        port, boots = session_of(fleet).backend._link._ports[0], board.heard.count(b"POWERON")
        port.stop()
        port.join()
        with closing(Repl(board.port)) as repl:
            assert board.baud == line.MAX_BAUD
            assert repl.enter(attempts=3)
        assert (board.baud, board.heard.count(b"POWERON")) == (line.BAUD, boots)


def test_an_s3_is_found_again_though_its_serial_number_ends_differently(plug):
    board = plug(chip="ESP32-S3", own_usb=True)
    usb = ports.identities()[board.port]
    flashed = records.FlashedBoard(board.mac, "serial", board.port, usb)
    records.remember_board(board.mac, flashed, "serial://")
    plug("stranger", chip="ESP32-S3", own_usb=True)
    board.unplug()
    board.plug()
    assert ports.identities()[board.port] != usb
    with dotswarm.connect("serial://", timeout=20) as fleet:
        assert [found.name for found in fleet.boards] == ["b0"]


def test_a_board_lowers_its_rate_when_its_host_dies(board, eventually):
    with connect(board) as fleet:
        assert board.baud == 921_600
        session_of(fleet).backend._link._ports[0].stop()  # It ends without a word to the board.
        eventually(lambda: board.baud == line.BAUD)
    with connect(board) as fleet:
        assert fleet.boards[0].online


def test_the_host_follows_a_board_that_restarts_at_the_first_rate(board):
    with connect(board) as fleet:
        A = fleet.load(X)
        board.boot_seconds = 0.3
        board.reset()
        np.testing.assert_array_equal(fleet.load(X[::-1]) @ W, X[::-1] @ W)
        np.testing.assert_array_equal(A @ W, X @ W)
        assert board.baud == 921_600


def test_a_board_that_is_busy_for_seconds_keeps_its_rate(board):
    with connect(board) as fleet:
        changes = board.heard.count(b"baud")
        board.child.pause()
        threading.Timer(2, board.child.resume).start()
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
        assert (board.baud, board.heard.count(b"baud")) == (921_600, changes)


def test_a_rate_that_stops_holding_is_given_up(board):
    with connect(board) as fleet:
        board.best_baud = 500_000
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
        assert board.baud == 460_800


def test_frames_type_nothing_into_the_repl(usb_board):
    with serial.Serial(usb_board().port, line.BAUD, timeout=20) as port:
        port.write(b"\r")
        port.read_until(b">>> ")
        time.sleep(0.3)
        port.reset_input_buffer()
        for start in (0, 128):
            port.write(packing.packed(bytes(range(start, start + 128))) + MARKERS)
            time.sleep(0.2)
        port.write(b"6*7\r")
        assert port.read_until(b">>> ").split() == [b"6*7", b"42", b">>>"]


def test_a_board_of_another_protocol_version_is_named(board, monkeypatch):
    monkeypatch.setattr(frames, "VERSION", 2)
    message = "speaks protocol 1, and this host protocol 2; run `dotswarm flash`"
    with pytest.raises(dotswarm.BoardError, match=message):
        connect(board, timeout=2)
