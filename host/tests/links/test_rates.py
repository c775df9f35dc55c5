"""Serial lines of other rates, in virtual time, and the opening of a port."""

import numpy as np
import pytest
import serial

import dotswarm
from dotswarm._links import ports
from dotswarm_protocol import frames, line
from rig.emulator import emulator_of
from rig.uart import as_received

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (120, 64)), RNG.integers(-128, 128, 64)


def load_seconds(url):
    with dotswarm.connect(url) as fleet:
        start = emulator_of(fleet).now()
        A = fleet.load(X)
        seconds = emulator_of(fleet).now() - start
        np.testing.assert_array_equal(A @ W, X @ W)
    return seconds


@pytest.mark.parametrize("link", ["uart", "espnow"])
def test_the_emulator_loads_faster_on_a_faster_line(link):
    url = f"emulator://?boards=2&link={link}&flash=0"
    first, bridge, usb = (load_seconds(f"{url}&baud={baud}") for baud in (115200, 921600, "usb"))
    assert first == load_seconds(url)
    assert first / 8 < bridge < first / 2
    assert usb < bridge


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("baud=usb", "baud= needs link=uart or link=espnow"),
        ("link=uart&baud=fast", "baud takes usb, or a whole number from 115200 to 2000000"),
        ("link=uart&baud=9600", "baud takes usb"),
        ("link=uart&baud=usb&ber=1e-4", "ber= needs a number as baud="),
    ],
)
def test_a_bad_baud_is_explained(options, message):
    with pytest.raises(dotswarm.InputError, match=message):
        dotswarm.connect(f"emulator://?{options}")


@pytest.mark.slow
@pytest.mark.parametrize("baud", [921_600, "usb"])
def test_a_32_bit_board_is_served_across_a_restart_at_a_raised_rate(rv32, baud):
    with dotswarm.connect(f"rv32://?boards=1&link=uart&baud={baud}&flash=0") as fleet:
        A = fleet.load(X[:20], "uncoded")
        (cable,) = emulator_of(fleet)._channel.cables.values()
        raised = cable.board_baud
        assert raised == (line.MAX_BAUD if baud == "usb" else baud)
        fleet.faults.restart(0)
        assert cable.board_baud == line.BAUD
        np.testing.assert_array_equal(A @ W, X[:20] @ W)
        fleet.rest(3)
        assert cable.board_baud == raised


@pytest.mark.slow
def test_the_32_bit_gateway_runs_its_firmware_and_reaches_far_boards(rv32):
    with dotswarm.connect("rv32://?boards=2&link=espnow&baud=usb&far=1&flash=0") as fleet:
        np.testing.assert_array_equal(fleet.load(X, "uncoded") @ W, X @ W)
        assert emulator_of(fleet).gateway_tally.instructions > 100 * X.size


@pytest.mark.slow
def test_the_32_bit_radio_loses_some_broadcasts(rv32):
    with dotswarm.connect("rv32://?boards=1&link=espnow") as fleet:
        heard, frame = [], memoryview(bytearray(30))
        for destination in (1, frames.EVERYONE):
            frames.begin(frame, 0, frames.HOST, destination, 0, 0)
            for _ in range(500):
                emulator_of(fleet)._channel.to_boards({1: heard.append}, bytes(frame))
        fleet.rest(5)
    broadcasts = sum(map(frames.is_for_everyone, heard))
    assert len(heard) - broadcasts == 500
    assert 475 < broadcasts < 500


@pytest.mark.parametrize("baud", [460_800, 921_600])
def test_a_lone_marker_at_the_wrong_rate_is_never_ctrl_c(baud):
    for marker in range(line.FIRST_MARKER, line.FIRST_MARKER + line.MARKERS):
        for rates in ((baud, line.BAUD), (line.BAUD, baud)):
            received = as_received(bytes([marker]), *rates)
            assert all(byte == 0 or byte >= 0x20 for byte in received)


def test_a_cp210x_on_windows_is_opened_without_a_reset(monkeypatch):
    states = []  # Of DTR and RTS. RTS alone resets the chip.

    def note(port):
        port.is_open = True
        states.append((port.dtr, port.rts))

    listed = ports.ListPortInfo("COM3", skip_link_detection=True)
    listed.vid, listed.pid = 0x10C4, 0xEA60
    monkeypatch.setattr(ports, "comports", lambda: [listed])
    monkeypatch.setattr(ports.platform, "system", lambda: "Windows")
    for method in ("open", "_update_dtr_state", "_update_rts_state"):
        monkeypatch.setattr(serial.Serial, method, note)
    ports.open_port("COM3", 1).is_open = False
    assert states == [(False, False), (True, False), (True, True)]
