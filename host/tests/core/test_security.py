"""Keys and TLS."""

import hmac
import json
from dataclasses import replace

import numpy as np
import pytest

import dotswarm
from dotswarm._fleet.fleet import session_of
from dotswarm._provision import config
from dotswarm._settings import records
from dotswarm._simulation.processes.boards import SSID, WIFI_PASSWORD
from dotswarm_protocol import frames, messages, signing
from rig.certificates import issue
from rig.emulator import Tape, emulator_of

X, W = np.arange(600).reshape(30, 20) % 251, np.arange(20) - 9


def computes(url, **options):
    with dotswarm.connect(url, **options) as fleet:
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)


def test_the_tag_is_the_standard_librarys_hmac():
    key, frame = bytes(range(16)), memoryview(bytearray(99))
    frames.begin(frame, messages.STOP, 0, 5, 6, 7)
    size = signing.Signer(key).sign(frame, frames.seal(frame, 21), 2**40 + 3)
    signed = bytes(frame[:1]) + bytes(frame[2:21]) + (2**40 + 3).to_bytes(8, "little")
    assert frame[21 : size - 4] == signed[-8:] + hmac.digest(key, signed, "sha256")[:8]


@pytest.fixture
def recorded():
    """A keyed fleet with a matrix, and every frame that has crossed, both ways."""
    with dotswarm.connect("emulator://?boards=1&key=on&flash=0") as fleet:
        with session_of(fleet).listening(tape := Tape()):
            fleet.load(X + 1) @ W
            A = fleet.load(X, repair=False)
            A @ W
            fleet.survey()
        yield fleet, A, tape.down, tape.up


def resigned(frame, key):
    copy = memoryview(bytearray(frame))
    size = len(frame) - frames.TRAILER_BYTES
    if key is None:
        copy[1] = 0
        return bytes(copy[: frames.seal(copy, size - 4)])
    return bytes(copy[: signing.Signer(key).sign(copy, size, 2**60)])


def cut(frame):
    copy = memoryview(bytearray(frame))
    return bytes(copy[: frames.seal(copy, len(frame) - 5)])


SPOILERS = {
    "replayed": lambda frame: frame,
    "another key": lambda frame: resigned(frame, bytes(16)),
    "no key": lambda frame: resigned(frame, None),
    "cut short": lambda frame: frame[:-1],
    "cut and resealed": cut,
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_spoilt_frames_change_nothing_and_are_counted(recorded, spoil):
    fleet, A, down, up = recorded
    node, master = emulator_of(fleet).board(0).node, emulator_of(fleet).master

    def state():
        memory = node.memory
        return bytes(memory.arena), list(memory.shards), memory.vectors.tobytes(), fleet.boards

    before, counted = state(), fleet.traffic.bad_frames
    for frame in down:
        node.receive(memoryview(spoil(frame)))
        assert node.step() == 0
    for frame in up:
        master.receive(spoil(frame), 0)
    assert state() == before
    assert fleet.traffic.bad_frames - counted == len(up)
    assert fleet.survey()[0].bad_frames == len(down)
    np.testing.assert_array_equal(A @ W, X @ W)


def test_a_recorded_run_cannot_start_again_even_after_a_restart_with_the_same_boot(recorded):
    fleet, _, down, _ = recorded
    boot = emulator_of(fleet).board(0).node.platform.boot
    fleet.faults.restart(0)
    node = emulator_of(fleet).board(0).node
    node.platform.boot = boot
    for frame in down:
        node.receive(memoryview(frame))
        assert (node.step(), node.memory.shards) == (0, {})


def test_flash_gives_a_key_by_default_and_each_mismatch_is_named(
    cli, usb_board, monkeypatch, tmp_path
):
    board = usb_board()
    url, flash = f"serial://?port={board.port}", ("flash", "--port", board.port)
    status, *texts = cli(*flash)
    key = records.read().keys["serial"]
    assert status == 0
    assert key not in "".join(texts)
    assert json.loads((board.world.folder / "dotswarm.json").read_text())["key"] == key
    computes(url)

    monkeypatch.setenv("DOTSWARM_CONFIG", str(tmp_path / "another computer"))
    with pytest.raises(dotswarm.BoardError, match="a key that this computer lacks"):
        computes(url, timeout=1)
    assert cli(*flash)[0] == 0
    assert records.read().keys["serial"] == key

    assert "other boards must be flashed again" in cli(*flash, "--key", "new")[2]
    monkeypatch.setenv("DOTSWARM_KEY", key)
    with pytest.raises(dotswarm.BoardError, match="another key"):
        computes(url, timeout=1)
    assert "unset it" in cli(*flash, "--key", "new")[2]
    monkeypatch.delenv("DOTSWARM_KEY")
    assert cli(*flash, "--key", "none")[0] == 0
    monkeypatch.setenv("DOTSWARM_KEY", key)
    with pytest.raises(dotswarm.BoardError, match="lacks its fleet's key"):
        computes(url, timeout=1)
    monkeypatch.delenv("DOTSWARM_KEY")
    computes(url)


def test_both_sides_verify_a_tls_broker(broker, processes, time_server, tmp_path, eventually):
    authority, broker.settings = issue(tmp_path / "ours", "localhost")
    stranger, _ = issue(tmp_path / "theirs", "localhost")
    broker.child.kill()
    broker.start()
    good = replace(broker.account, host="localhost", tls=True, ca=str(authority))
    bad = [replace(good, ca=str(stranger)), replace(good, host="127.0.0.1")]
    boards = [
        processes.add(
            config.complete(f"b{n}", 8192, config.for_mqtt(account, SSID, WIFI_PASSWORD)),
            time_servers={"pool.ntp.org": time_server.port},
        )
        for n, account in enumerate([good, *bad])
    ]
    eventually(lambda: "not correctly signed" in boards[1].child.output())
    eventually(lambda: "does not match" in boards[2].child.output())
    with dotswarm.connect(good.url) as fleet:
        assert [board.name for board in fleet.boards] == ["b0"]
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
    for account in [*bad, replace(good, ca="")]:
        with pytest.raises(dotswarm.LinkError, match="not to be trusted"):
            dotswarm.connect(account.url)
    with pytest.raises(dotswarm.InputError, match=r"add \?ca=FILE"):
        config.for_mqtt(replace(good, ca=""), SSID, WIFI_PASSWORD)
