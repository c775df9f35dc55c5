"""The board's Wi-Fi and MQTT client under real MicroPython, against real Mosquitto.

A test that names a report injects the fault that users met there. The reports are issues on
GitHub: `micropython`, `micropython-lib`, `mqtt_as` (peterhinch/micropython-mqtt) and `robust2`
(fizista/micropython-umqtt.robust2).
"""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paho.mqtt.publish
import pytest

import dotswarm
from dotswarm._core.health import read_health
from dotswarm._fleet.fleet import session_of
from dotswarm._simulation.processes.boards import SSID, WIFI_PASSWORD
from dotswarm_protocol import frames, messages, topics

X, W = np.arange(600).reshape(30, 20) % 251, np.arange(20) - 9
IN_RANGE = {SSID: {"password": WIFI_PASSWORD}}


@pytest.fixture
def connect(broker):
    return lambda boards=1: dotswarm.connect(f"{broker.account.url}?boards={boards}", timeout=20)


def computes(fleet):
    return np.array_equal(fleet.load(X) @ W, X @ W)


def publish(account, payload, retain=False):
    paho.mqtt.publish.single(
        topics.topic(account.fleet, frames.address_of("b0")),
        payload,
        qos=1,
        retain=retain,
        hostname=account.host,
        port=account.port,
        auth={"username": account.user, "password": account.password},
    )


def test_boards_that_lose_wifi_mid_job_rejoin_and_finish_it(start_mqtt_board, connect, eventually):
    """Report micropython#15563."""
    boards = [start_mqtt_board(f"b{number}", speed=0.001) for number in range(3)]
    rng = np.random.default_rng(0)
    matrix, w = rng.integers(-128, 128, (900, 64)), rng.integers(-128, 128, (64, 32))
    victims = boards[:2]

    def drop_out(arrival):
        while victims:
            board = victims.pop()
            board.world.change(networks={})
            eventually(lambda: "EHOSTUNREACH" in board.child.output())  # noqa: B023
            board.world.change(networks=IN_RANGE)

    with connect(3) as fleet:
        result = fleet.load(matrix, "uncoded").compute(w, on_rows=drop_out)
        np.testing.assert_array_equal(result.y, matrix @ w)
        assert [board.reconnects for board in fleet.survey()] == [1, 1, 0]


def test_a_broker_that_drops_the_fleets_topics_is_suspected(broker, group):
    access = group.folder / "access"
    access.write_text(f"user {broker.account.user}\ntopic readwrite kitchen/#\n")
    broker.child.kill()
    broker.settings = f"acl_file {access}\n"
    broker.start()
    with pytest.raises(dotswarm.BoardError, match=r"topic permissions .* dotswarm/local/#"):
        dotswarm.connect(broker.account.url, timeout=1)


def test_a_connect_that_raises_is_tried_again_afresh(start_mqtt_board, connect, eventually):
    """Report micropython#17661: a second connect raises while the first is still trying."""
    board = start_mqtt_board(patience_s=2, networks={})
    time.sleep(2.5)  # It gives up, and starts again.
    assert "wifi:" not in board.child.output()
    second = start_mqtt_board("b1", patience_s=2, faults={"connect_raises": 1})
    eventually(lambda: "wifi: Wifi Internal State Error" in second.child.output())
    board.world.change(networks=IN_RANGE)
    with connect(2) as fleet:
        assert computes(fleet)


def test_a_status_that_lies_after_an_outage_is_not_believed(start_mqtt_board, connect, eventually):
    """Report mqtt_as#132."""
    board = start_mqtt_board(patience_s=2, settings={"keepalive_s": 2})
    with connect() as fleet:
        A = fleet.load(X)
        board.world.change(networks={})
        eventually(lambda: not fleet.boards[0].online)
        time.sleep(2.5)  # Longer than its patience.
        board.world.change(networks=IN_RANGE, faults={"no_route": 1})
        np.testing.assert_array_equal(A @ W, X @ W)


def test_wifi_left_on_by_a_soft_reset_is_reset(start_mqtt_board, connect):
    """Report mqtt_as#133: the driver is still trying a network that is gone."""
    board = start_mqtt_board(joined="the old network")
    with connect() as fleet:
        assert computes(fleet)
    assert "wifi:" not in board.child.output()


def test_shards_and_subscriptions_outlast_the_broker(broker, start_mqtt_board, connect):
    """Report micropython-lib#321."""
    start_mqtt_board()
    with connect() as fleet:
        A = fleet.load(X)
        broker.child.kill()
        broker.start()
        np.testing.assert_array_equal(A @ W, X @ W)
        assert fleet.survey()[0].reconnects == 1


def test_a_board_that_starts_before_its_broker_joins(broker, start_mqtt_board, connect, eventually):
    """Report micropython-lib#174."""
    broker.child.kill()
    board = start_mqtt_board()
    eventually(lambda: "mqtt:" in board.child.output())
    broker.start()
    with connect() as fleet:
        assert computes(fleet)


def test_an_idle_board_stays_connected(start_mqtt_board, connect):
    """Report micropython-lib#909."""
    start_mqtt_board(settings={"keepalive_s": 2})
    with connect() as fleet:
        time.sleep(5)
        assert fleet.survey()[0].reconnects == 0


def test_a_broker_that_caps_the_keepalive_takes_us(broker, start_mqtt_board, connect, eventually):
    """Report micropython-lib#638: such a broker refuses a keep-alive of 0."""
    broker.child.kill()
    broker.settings = "max_keepalive 10\n"
    broker.start()
    start_mqtt_board()
    control = start_mqtt_board("b1", settings={"keepalive_s": 60})
    with connect() as fleet:
        assert computes(fleet)
    assert eventually(lambda: "the broker refused us" in control.child.output())


def test_a_broker_that_stalls_mid_packet_is_dialled_again(start_mqtt_board):
    """Report robust2#8."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        start_mqtt_board(settings={"port": server.getsockname()[1], "keepalive_s": 2})
        for attempt in range(2):
            with server.accept()[0] as client:
                client.settimeout(20)
                assert client.recv(999)[0] == 0x10
                client.sendall(b"\x20\2\0\0")
                assert client.recv(999)[0] == 0x82
                client.sendall(b"\x90\4\0\1\0\0")
                assert b"b0\0" in client.recv(999)  # Its HELLO.
                if not attempt:
                    client.sendall(b"\x30\x64 10 of 100")
                    # It goes on pinging, and then hangs up.
                    assert b"".join(iter(lambda: client.recv(999), b"")).startswith(b"\xc0\0")


def test_client_ids_are_such_as_every_broker_must_take(start_mqtt_board):
    """MQTT 3.1.1, section 3.1.3.1. Two fleets on one broker may each have a board of one name."""

    def client_id():
        with server.accept()[0] as client:
            client.settimeout(20)
            fields = client.recv(999).partition(b"\0\4MQTT")[2][4:]
            return fields[2 : 2 + int.from_bytes(fields[:2])].decode()

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        port, ids = server.getsockname()[1], set()
        with ThreadPoolExecutor() as pool:
            pool.submit(dotswarm.connect, f"mqtt://127.0.0.1:{port}", timeout=0.5)
            ids.add(client_id())
        for fleet in ("a-long_name-" * 2 + "1", "a-long_name-" * 2 + "2"):
            start_mqtt_board(settings={"port": port, "fleet": fleet})
        for _ in range(20):
            if len(ids) < 3:
                ids.add(client_id())
    assert [bool(re.fullmatch("[0-9a-zA-Z]{1,23}", one)) for one in ids] == [True] * 3


def test_shards_leave_the_network_its_memory(start_mqtt_board, connect):
    """Report micropython#14421: sockets fail once Python's heap has taken the system's."""
    start_mqtt_board(roles=["store", "products"], system_heap=150_000)
    with connect() as fleet:
        capacity = fleet.boards[0].capacity
        assert 8192 < capacity < 65536 - 8192
        with pytest.raises(dotswarm.CapacityError, match="Add boards"):
            fleet.load(np.ones((1024, 64)))
        assert fleet.load(np.ones((capacity // 64, 64))).stored_bytes > capacity - 64


@pytest.mark.parametrize("system_heap", [168_000, 260_000])
def test_the_system_has_room_for_frames_after_native_code_joining_mdns_and_a_socket(
    start_mqtt_board, connect, system_heap
):
    """With 260 kB, doubling Python's heap would leave 30 kB, of which those four take 25."""
    start_mqtt_board(ram=150_000, roles=["store", "products"], system_heap=system_heap)
    with connect() as fleet:
        assert computes(fleet)
        (health,) = read_health(session_of(fleet)).values()
    assert 16_000 < health.least_system_free < system_heap - 112 * 1024 - 17_000


def test_a_board_whose_system_has_nothing_to_spare_still_works(start_mqtt_board, connect):
    start_mqtt_board(system_heap=1000)
    with connect() as fleet:
        assert fleet.boards[0].capacity >= 4096
        assert computes(fleet)


def test_the_last_will_marks_a_killed_board_offline(start_mqtt_board, connect, eventually):
    board = start_mqtt_board()
    with connect() as fleet:
        board.child.kill()
        assert eventually(lambda: not fleet.boards[0].online)


def test_a_message_larger_than_the_heap_is_skipped(broker, start_mqtt_board, connect):
    start_mqtt_board()
    with connect() as fleet:
        A = fleet.load(X)
        publish(broker.account, bytes(1_000_000))
        publish(broker.account, b"")
        np.testing.assert_array_equal(A @ W, X @ W)
        board = fleet.survey()[0]
        assert (board.reconnects, board.bad_frames) == (0, 1)


def test_a_retained_command_is_not_replayed(broker, start_mqtt_board, connect):
    frame = memoryview(bytearray(100))
    frames.begin(frame, messages.STOP, frames.HOST, frames.address_of("b0"), 9, 0)
    size = frames.seal(frame, messages.pack(frame, messages.STOP, (1,)))
    publish(broker.account, bytes(frame[:size]), retain=True)
    start_mqtt_board()
    with connect() as fleet:
        assert fleet.survey()[0].refusals == 0
        publish(broker.account, bytes(frame[:size]))
        assert fleet.survey()[0].refusals == 1
