"""The serial link on both sides, through a line with an ESP32's habits.

A test that names a report injects the fault that users met in that issue of MicroPython's.
"""

import json
import re
import threading
import time

import numpy as np
import pytest
import serial

import dotswarm
from dotswarm._provision import config
from dotswarm._provision.compiler import compile_firmware
from dotswarm_protocol import frames, line, packing

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (100, 120)), RNG.integers(-128, 128, (120, 6))
MARKERS = bytes(range(line.FIRST_MARKER, line.FIRST_MARKER + line.MARKERS))


@pytest.fixture
def board(usb_board, micropython):
    board = usb_board()
    folder = board.world.folder
    compile_firmware(folder / "lib", micropython.arch)
    (folder / "main.py").write_text("from dotswarm_node.board import main\nmain()\n")
    settings = config.complete("b0", 65536, config.for_serial())
    settings["spin_ms"] = 20  # As on an ESP32.
    (folder / "dotswarm.json").write_text(json.dumps(settings))
    board.reset()
    return board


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
    with serial.Serial(board.port) as port:  # Without flow control, the same line does lose.
        port.write(b"\x80" * 1000)
        time.sleep(0.3)
    assert board.overflowed.translate(None, MARKERS)


def test_a_board_that_restarts_noisily_as_its_port_opens_is_found(board, monkeypatch):
    """Report 9659."""
    open_port = serial.Serial.open

    def open_and_reset(port):
        open_port(port)
        threading.Timer(0.01, board.reset).start()

    monkeypatch.setattr(serial.Serial, "open", open_and_reset)
    for _ in range(2):
        with connect(board) as fleet:
            np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
    assert board.heard.count(b"POWERON_RESET") == 4


def test_a_port_that_vanishes_is_named_and_reopened_when_it_returns(board, eventually):
    with connect(board, timeout=2) as fleet:
        A = fleet.load(X)
        board.unplug()
        with pytest.raises(dotswarm.LinkError, match="There is no serial port"):
            A @ W
        board.plug()
        eventually(lambda: fleet.survey()[0].online)
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)


def test_frames_type_nothing_into_the_repl(usb_board):
    with serial.Serial(usb_board().port, timeout=20) as port:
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
