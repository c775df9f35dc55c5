"""The board's MQTT client under real MicroPython, against real Mosquitto."""

import time
from dataclasses import asdict

import numpy as np
import paho.mqtt.publish
import pytest

import dotswarm
from dotswarm.scenario import BoardSpec
from dotswarm_protocol import frames, messages, topics

X = np.arange(600).reshape(30, 20) % 251
W = np.arange(20) - 9


@pytest.fixture
def start_board(group, broker):
    from dotswarm.processes.boards import BoardProcesses

    def start(**settings):
        link = {"link": "mqtt", "mqtt": {**asdict(broker.account), **settings}}
        return BoardProcesses(group, [BoardSpec("b0", 65536, 1, False)], link)

    return start


def connect(broker):
    return dotswarm.connect(f"{broker.account.url}?boards=1", timeout=20)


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


def test_a_board_that_starts_before_its_broker_joins(broker, start_board, eventually):
    broker.child.kill()
    boards = start_board()
    eventually(lambda: "mqtt:" in boards.children[0].output())
    broker.start()
    with connect(broker) as fleet:
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)


def test_shards_and_subscriptions_outlast_a_restart_of_the_broker(broker, start_board):
    start_board()
    with connect(broker) as fleet:
        A = fleet.load(X)
        broker.child.kill()
        broker.start()
        np.testing.assert_array_equal(A @ W, X @ W)
        assert fleet.survey()[0].reconnects == 1


def test_an_idle_board_stays_connected(broker, start_board):
    start_board(keepalive_s=2)
    with connect(broker) as fleet:
        time.sleep(5)
        assert fleet.survey()[0].reconnects == 0


def test_the_last_will_marks_a_killed_board_offline(broker, start_board, eventually):
    boards = start_board()
    with connect(broker) as fleet:
        boards.kill(0)
        assert eventually(lambda: not fleet.boards[0].online)


def test_a_message_larger_than_the_heap_is_skipped(broker, start_board):
    start_board()
    with connect(broker) as fleet:
        A = fleet.load(X)
        publish(broker.account, bytes(1_000_000))
        publish(broker.account, b"")
        np.testing.assert_array_equal(A @ W, X @ W)
        board = fleet.survey()[0]
        assert (board.reconnects, board.bad_frames) == (0, 1)


def test_a_retained_command_is_not_replayed(broker, start_board):
    frame = memoryview(bytearray(100))
    frames.begin(frame, messages.STOP, frames.HOST, frames.address_of("b0"), 9, 0)
    size = frames.seal(frame, messages.pack(frame, messages.STOP, (1,)))
    publish(broker.account, bytes(frame[:size]), retain=True)
    start_board()
    with connect(broker) as fleet:
        assert fleet.survey()[0].refusals == 0
        publish(broker.account, bytes(frame[:size]))
        assert fleet.survey()[0].refusals == 1


def test_a_wrong_password_is_reported_on_the_board(start_board, eventually):
    boards = start_board(password="wrong")
    assert eventually(lambda: "the broker refused us" in boards.children[0].output())
