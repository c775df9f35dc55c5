"""The ESP-NOW link and its gateway under real MicroPython, on the stand-in radio.

A test that names a report injects the fault that users met there. The reports are issues on
GitHub: `micropython`, `esp-idf` and `espnow-images` (glenn20/micropython-espnow-images).
"""

import subprocess

import numpy as np
import pytest
import serial

import dotswarm
from dotswarm._provision import config
from dotswarm._simulation.processes.boards import SSID, World
from dotswarm_protocol import line

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (100, 120)), RNG.integers(-128, 128, (120, 6))


@pytest.fixture
def radio(group, processes):
    class Radio:
        def board(self, name="b0", fleet="lab", channel=6, patience_s=30, **facts):
            link = config.for_espnow(fleet, channel)
            link["espnow"]["patience_s"] = patience_s
            return processes.add(config.complete(name, 65536, link), **facts)

        def gateway(self, **facts):
            console, self.port = group.open_pty()
            settings = config.complete("gateway", 65536, config.for_gateway("lab", 6))
            return processes.add(settings, console=console, **facts)

        def connect(self, boards=1):
            return dotswarm.connect(f"espnow://?port={self.port}&boards={boards}", timeout=20)

    return Radio()


def computes(fleet):
    return np.array_equal(fleet.load(X) @ W, X @ W)


@pytest.mark.parametrize("sizes", [(1470, 1470, 1470), (1470, 250, 1470), (250, 1470, 1470)])
def test_frames_are_cut_to_the_smallest_radio_on_their_way(radio, sizes):
    radio.gateway(packet_bytes=sizes[0])
    radio.board("b0", packet_bytes=sizes[1])
    radio.board("b1", packet_bytes=sizes[2])
    with radio.connect(2) as fleet:
        assert [board.frame_bytes + 4 for board in fleet.boards] == list(sizes[1:])
        assert computes(fleet)


def test_a_gateway_serves_more_boards_than_the_radio_has_peers(radio):
    radio.gateway()
    for number in range(23):
        radio.board(f"b{number}")
    with radio.connect(23) as fleet:
        np.testing.assert_array_equal(fleet.load(X, "uncoded") @ W, X @ W)
        assert all(board.shards == 0 and board.online for board in fleet.survey())


def test_other_fleets_and_channels_are_not_heard(radio):
    radio.gateway()
    radio.board("ours")
    radio.board("next door", fleet="other")
    radio.board("upstairs", channel=11)
    with radio.connect() as fleet:
        assert computes(fleet)
        assert [(board.name, board.bad_frames) for board in fleet.survey()] == [("ours", 0)]


def test_boards_keep_their_shards_when_the_gateway_restarts(radio):
    gateway = radio.gateway()
    radio.board()
    with radio.connect() as fleet:
        A = fleet.load(X)
        gateway.child.kill()
        gateway.start()
        np.testing.assert_array_equal(A @ W, X @ W)


def test_a_deaf_board_is_done_without_and_then_recovers(radio):
    """Report micropython#18224."""
    radio.gateway()
    deaf = radio.board("b0", patience_s=2)
    radio.board("b1")
    with radio.connect(2) as fleet:
        coded, uncoded = fleet.load(X), fleet.load(X, "uncoded")
        deaf.world.change(faults={"deaf": 1})
        deaf.world.settle()
        heard = []
        np.testing.assert_array_equal(coded.compute(W, on_rows=heard.append).y, X @ W)
        np.testing.assert_array_equal(uncoded @ W, X @ W)
        assert {arrival.board for arrival in heard} == {1}


def test_a_board_that_was_on_wifi_leaves_it_and_stays_awake(radio):
    """Report espnow-images#24: on an access point, power saving loses most packets."""
    networks = {SSID: {"password": "", "channel": 11}}
    radio.gateway(joined=SSID, networks=networks)
    radio.board(joined=SSID, networks=networks)
    with radio.connect() as fleet:
        A = fleet.load(X)
        assert fleet.traffic.shard_bytes_sent < 2 * A.stored_bytes
        np.testing.assert_array_equal(A @ W, X @ W)


def test_boards_are_found_although_every_other_broadcast_is_lost(radio, eventually):
    radio.gateway(broadcast_miss=2)
    radio.board("b0", broadcast_miss=2)
    with radio.connect() as fleet:
        # Nobody asks these two, so only their own HELLO makes them known. They start in turn, or
        # one's HELLOs could take all the losses.
        radio.board("b1")
        eventually(lambda: len(fleet.boards) == 2)
        radio.board("b2")
        eventually(lambda: len(fleet.boards) == 3)
        assert computes(fleet)


def test_an_empty_frame_never_reaches_the_radio(radio):
    """Report espnow-images#38: sending one raises."""
    radio.gateway()
    radio.board()
    with serial.Serial(radio.port, timeout=20) as port:
        port.write(bytes([line.DELIMITER] * 3 + [0x80, line.DELIMITER, line.FIRST_MARKER]))
        assert b"espnow:" not in port.read_until(bytes([line.FIRST_MARKER]))
    with radio.connect() as fleet:
        assert computes(fleet)


@pytest.mark.parametrize("fault", ["no_memory", "send_timeout", "ring_error"])
def test_a_radio_that_keeps_failing_is_restarted(radio, fault):
    """Report esp-idf#18682, for no_memory."""
    radio.gateway()
    board = radio.board()
    with radio.connect() as fleet:
        A = fleet.load(X)
        board.world.change(faults={fault: 1})
        board.world.settle()
        np.testing.assert_array_equal(A @ W, X @ W)
        assert fleet.survey()[0].reconnects == 1


LIMITS = """
import espnow, network
def error(action, *arguments):
    try:
        action(*arguments)
    except OSError as raised:
        return raised.args[1]
me, radio = bytes.fromhex("020000000000"), espnow.ESPNow()
print(error(radio.add_peer, me))
network.WLAN().active(True)
radio.active(True)
print(error(radio.send, me, b"x"))
radio.add_peer(me)
print(error(radio.add_peer, me), error(radio.send, me, b""), error(radio.send, me, bytes(1471)))
print([error(radio.add_peer, bytes([n] * 6)) for n in range(20)][-2:], radio.send(bytes(6), b"x"))
for size in (1470, 250):
    for _ in range(20):
        radio._transmit(me.hex(), me + bytes(size))
    print(len([1 for _ in range(20) if radio.irecv(20)[0]]))
"""

AIR = """
import espnow, network, time
network.WLAN().active(True)
me, everyone, radio = bytes.fromhex("020000000000"), bytes([255] * 6), espnow.ESPNow()
radio.active(True)
radio.add_peer(everyone)
start = time.ticks_us()
radio.send(everyone, bytes(1470))
print(time.ticks_diff(time.ticks_us(), start))
for sender in (me, bytes([3]) + me[1:]):  # The second marks a broadcast.
    heard = 0
    for _ in range(100):
        radio._transmit(me.hex(), sender + b"x")
        heard += radio.irecv(20)[0] == me
    print(heard)
"""


def test_the_stand_in_takes_air_time_and_loses_broadcasts(micropython, group, processes):
    world = World(group.folder / "alone", 0)
    variables = {"MICROPYPATH": str(group.folder / "lib")}
    command = [micropython.path, "-c", AIR]
    output = subprocess.check_output(command, cwd=world.folder, env=variables, text=True)
    micros, unicasts, broadcasts = map(int, output.split())
    assert micros >= 8 * 1470  # At 1 Mbit/s.
    assert (unicasts, broadcasts) == (100, 98)


def test_the_stand_in_has_the_real_radios_limits(micropython, group, processes):
    world = World(group.folder / "alone", 0)
    variables = {"MICROPYPATH": str(group.folder / "lib")}
    command = [micropython.path, "-c", LIMITS]
    output = subprocess.check_output(command, cwd=world.folder, env=variables, text=True)
    # By modespnow.c, the default ring holds one packet of 1,470 bytes, or eleven of 250.
    expected = "NOT_INIT\nNOT_FOUND\nEXIST ARG ARG\n[None, 'FULL'] False\n1\n11\n"
    assert output.replace("ESP_ERR_ESPNOW_", "") == expected
