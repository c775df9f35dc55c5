"""Real MicroPython, left running: restarts, rival masters, the watchdog, and health."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import paho.mqtt.client as paho
import pytest

import dotswarm
from dotswarm._core.master import Master
from dotswarm._provision import config
from dotswarm._simulation.processes.boards import SSID, WIFI_PASSWORD

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (400, 128)), RNG.integers(-999, 999, (128, 8))


def test_the_broker_restarts_in_the_middle_of_a_job(start_mqtt_board, broker):
    for name in ("b0", "b1"):
        start_mqtt_board(name, speed=0.002)
    restarts = []

    def restart(arrival):
        if not restarts:
            broker.child.kill()
            restarts.append(broker.start())

    with dotswarm.connect(f"{broker.account.url}?boards=2", timeout=20) as fleet:
        A = fleet.load(X, "uncoded", repair=False)
        np.testing.assert_array_equal(A.compute(W, on_rows=restart).y, X @ W)
        assert all(board.reconnects for board in fleet.survey())


def test_a_board_killed_while_it_writes_its_flash_returns_and_resumes(
    start_mqtt_board, broker, monkeypatch
):
    board, send = start_mqtt_board(), Master.send

    def kill_halfway(self, *arguments, **fields):
        if self.traffic.shard_bytes_sent > 0.7 * X.size:
            board.child.kill()
        send(self, *arguments, **fields)

    with (
        dotswarm.connect(broker.account.url + "?boards=1", timeout=1) as fleet,
        monkeypatch.context() as patch,
    ):
        patch.setattr(Master, "send", kill_halfway)
        with pytest.raises(dotswarm.BoardError):
            fleet.load(X)
    board.start()
    with dotswarm.connect(broker.account.url + "?boards=1") as fleet:
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
        assert 0 < fleet.traffic.shard_bytes_sent < 0.7 * X.size


def test_a_thousand_jobs_leave_the_heap_flat(micropython):
    with dotswarm.connect("micropython://?boards=2") as fleet:
        A, free = fleet.load(X[:16]), []
        for count in (100, 1000):
            for _ in range(count):
                np.testing.assert_array_equal(A @ W[:, 0], X[:16] @ W[:, 0])
            fleet.rest(2.7)  # A board measures its heap once it has had a quiet second.
            free.append([board.free_heap for board in fleet.survey()])
    assert np.abs(np.diff(free, axis=0)).max() <= 512


def test_a_board_runs_at_240_mhz_and_feeds_its_watchdog_until_it_hangs_and_flash_still_works(
    cli, usb_board, eventually
):
    # This chip keeps its rate. At a raised one, only a real watchdog frees a board that hangs.
    board = usb_board("ESP32")
    Path("s.py").write_text(
        "import time\ndef read(): return 1\ndef begin(n): time.sleep(n and 99)\n"
    )
    assert cli("flash", "--port", board.port, "--sensor", "s.py")[0] == 0
    (note,) = board.world.folder.parent.glob("watchdog" + "?" * 12)
    assert note.with_name(note.name.replace("watchdog", "hertz")).read_text() == "240000000"
    eventually(lambda: note.read_text() not in ("30000 1", "30000 2"))
    fleet = "--fleet", f"serial://?port={board.port}", "--timeout", 1
    assert "in a row" in cli("record", "--label", "a", "--window", 4, *fleet)[2]
    eventually(lambda: time.time() - note.stat().st_mtime > 2.5)
    with open(board.port, "wb", buffering=0) as port:
        port.write(b"\x03")
        eventually(lambda: note.read_text().startswith("86400000 "))


def test_infer_reports_its_health_and_resumes_after_a_board_the_broker_and_itself(
    cli, processes, broker, eventually
):
    for label, spread in (("calm", 1), ("wild", 6)):
        np.save(label, RNG.normal(0, spread, (160, 2)))
        cli(
            "record",
            "--label",
            label,
            "--window",
            16,
            "--fleet",
            f"emulator://?boards=2&replay={label}.npy",
        )
    cli("train", "--steps", 30, "--hidden", 4, "--embedding", 4)
    link = config.for_mqtt(broker.account, SSID, WIFI_PASSWORD)
    settings = {"roles": ["store", "pooling", "encoder", "sensors"], "sensors": {"adc": [1]}}
    boards = [
        processes.add(config.complete(n, 8192, link) | settings, adc={"1": 5}) for n in ("b0", "b1")
    ]

    heard, account = [], broker.account
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.username_pw_set(account.user, account.password)
    client.reconnect_delay_set(1, 1)
    client.on_connect = lambda client, *rest: client.subscribe("lab/#")
    client.on_message = lambda client, data, message: heard.append(json.loads(message.payload))
    client.connect(account.host, account.port)
    client.loop_start()

    def expect(**fields):
        eventually(lambda: any(fields.items() <= message.items() for message in list(heard)))
        heard.clear()

    def run():
        options = "--fleet", f"{account.url}?boards=2", "--publish", "lab/state"
        return subprocess.Popen([sys.executable, "-m", "dotswarm", "infer", *options])

    program = run()
    try:
        expect(state="online")
        boards[1].child.kill()
        expect(state="degraded", missing=["b1"])
        boards[1].start()
        expect(state="online")
        broker.child.kill()
        broker.start()
        expect(state="online")
        program.kill()
        expect(state="lost")
        program.wait()
        program = run()  # It must wait for its dead self's claim to expire.
        expect(state="online")
        program.send_signal(signal.SIGTERM)
        expect(state="stopped")
        assert program.wait() == 0
    finally:
        program.kill()
        program.wait()
        client.disconnect()
        client.loop_stop()
