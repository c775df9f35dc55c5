"""A board with the firmware of release 0.1.0 still serves today's host, and `flash` upgrades it.

The archive beside this file has that firmware's sources, unchanged. This command makes it:

    git archive f974375 firmware/dotswarm_node protocol/dotswarm_protocol | gzip -9n
"""

import json
import shutil
import tarfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import dotswarm
from dotswarm._core.health import read_health
from dotswarm._core.logs import LogEntry, read_logs
from dotswarm._fleet.fleet import session_of
from dotswarm._provision.compiler import PACKAGES, compile_firmware, compile_module
from dotswarm._simulation.processes import boards
from rig.board_programs import Chain

ARCHIVE = Path(__file__).with_name("firmware-0.1.0.tar.gz")
MAIN = "from dotswarm_node.board import main\n\nmain()  # Ctrl-C stops it.\n"  # The release's.
# Replaces a simulated board's `start`. Only the release has `store` directly in the package.
START = """
def main(speed):
    from dotswarm_node import board, store
    open("runs_the_release", "w").close()
    with open("dotswarm.json") as file:
        config = file.read()
    with open("dotswarm.json", "w") as file:  # The release has no such roles.
        file.write(config.replace(', "alarms"', "").replace(', "network"', ""))
    board.main()
"""
RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (150, 40)), RNG.integers(-128, 128, 40)
SIGNAL = RNG.normal(size=(128, 3)).astype(np.float32)  # A channel for each of three boards.


@pytest.fixture(scope="module")
def release(micropython, tmp_path_factory):
    """A folder with the release's firmware, compiled as it was for a board's `lib`."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(ARCHIVE) as archive:
        for entry in archive:
            name = entry.name.partition("/")[2]
            # The machine code is for ESP32s only.
            if name.endswith(".py") and not name.endswith("machine_code.py"):
                (folder / "source").write_bytes(archive.extractfile(entry).read())
                if micropython.arch or "/viper" not in name:
                    compile_module(folder / "source", name, folder / "lib", micropython.arch)
    return folder / "lib"


@pytest.fixture
def connect(release, monkeypatch):
    """Start three boards. Those numbered in `old` run the release; number 3 is the gateway."""

    def start(old=(0, 1, 2, 3), **options):
        folders = start.folders = []

        class World(boards.World):
            def __init__(self, folder, number, **facts):
                super().__init__(folder, number, **facts)
                if number in old:  # A board's own folder comes first on its import path.
                    for package in PACKAGES:
                        (folder / package).symlink_to(release / package)
                    (folder / "start.py").write_text(START)
                    folders.append(folder)

        monkeypatch.setattr(boards, "World", World)
        url = f"micropython://?boards=3&{urlencode(options)}"
        fleet = stack.enter_context(dotswarm.connect(url, timeout=20))
        assert {(folder / "runs_the_release").exists() for folder in folders} == {True}
        return fleet

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize(
    ("link", "old", "key"),
    [
        ("mqtt", (0, 1, 2), "on"),
        ("serial", (0, 1, 2), "off"),
        ("espnow", (0, 1, 2, 3), "off"),
        ("espnow", (1, 3), "on"),
        ("mqtt", (0,), "off"),
    ],
    ids=["mqtt with a key", "serial", "espnow", "mixed espnow with a key", "mixed mqtt"],
)
def test_released_boards_multiply_pool_fuse_and_sample(connect, tmp_path, link, old, key):
    np.save(tmp_path / "signal.npy", SIGNAL)
    fleet = connect(old, link=link, key=key, replay=tmp_path / "signal.npy")

    # Without a code, the answer needs every board.
    sparse = scipy.sparse.csr_array(X * (X > 100))
    for matrix, code in ((X, "auto"), (X, "uncoded"), (16 * X, "uncoded"), (sparse, "uncoded")):
        with fleet.load(matrix, code) as A:
            np.testing.assert_array_equal(A @ W, matrix @ W)
    with fleet.load(X, "uncoded") as A:  # A batch of several jobs.
        np.testing.assert_array_equal(A @ X[:70].T, X @ X[:70].T)

    values = X[:3].astype(np.int8)
    for mode in ["gather"] if link == "serial" else ["gather", "overhear", "bitwise"]:
        pooled = fleet.pool(values, mode)
        np.testing.assert_array_equal(pooled.max, values.max(axis=0))
        np.testing.assert_array_equal(pooled.winners, values.argmax(axis=0))

    views = np.hsplit(X[:20, :12] / 50, 3)
    model = dotswarm.FusionClassifier(8, hidden=(9,), steps=10).fit(views, np.arange(20) % 2)
    assert len(np.unique(model.transform(views))) > 5
    np.testing.assert_array_equal(model.transform(views, fleet), model.transform(views))

    windows = list(dotswarm.telemetry(fleet, rate=4000, window=64))
    for number, board in enumerate(fleet.boards):
        samples = np.vstack([one.values for one in windows if one.board == board.name])
        np.testing.assert_array_equal(samples, SIGNAL[:, [number]])


def test_a_released_board_infers_beside_newer_ones_that_check_their_sensors(connect, tmp_path):
    table = pd.DataFrame(SIGNAL, columns=["x", "y", "z"])
    model = dotswarm.FusionClassifier(8, hidden=(9,), steps=10, views=[["x"], ["y"], ["z"]])
    model.fit(table, table.x > 0)
    np.save(tmp_path / "signal.npy", [SIGNAL[0], [0, 0, 65535]])
    fleet = connect(old=(0,), replay=tmp_path / "signal.npy")
    healthy, broken = model.infer(fleet, rate=20)
    expected = model.predict_proba(table[:1])[0]
    np.testing.assert_allclose(list(healthy.probabilities.values()), expected, atol=2e-3)
    assert (healthy.faulty, broken.faulty, broken.missing) == ([], ["2"], [])


def test_released_boards_stream_from_flash_and_reload_from_it_after_a_restart(connect):
    fleet = connect(ram=1000)
    A = fleet.load(X, "uncoded")
    assert min(A.board_bytes.values()) > 1000
    np.testing.assert_array_equal(A @ W, X @ W)
    uploaded = fleet.traffic.shard_bytes_sent
    fleet.faults.restart(1)
    np.testing.assert_array_equal(A @ W, X @ W)
    assert fleet.traffic.shard_bytes_sent == uploaded


def test_the_shards_that_a_released_board_stored_open_after_an_upgrade(connect):
    fleet = connect(old=(0,), ram=1000)
    A, uploaded = fleet.load(X, "uncoded"), fleet.traffic.shard_bytes_sent
    (folder,) = connect.folders
    for name in (*PACKAGES, "start.py", "runs_the_release"):
        (folder / name).unlink()
    fleet.faults.restart(0)
    np.testing.assert_array_equal(A @ W, X @ W)
    assert not (folder / "runs_the_release").exists()
    assert fleet.traffic.shard_bytes_sent == uploaded


def test_flash_upgrades_a_released_board_and_removes_the_modules_that_moved(
    release, micropython, usb_board, cli, tmp_path
):
    def computes():
        with dotswarm.connect(f"serial://?port={board.port}") as fleet:
            np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
            (seen,) = fleet.survey()
            assert (seen.bad_frames, seen.resent) == (0, 0)
            return seen.name, board.baud

    def files(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    board = usb_board()
    home = board.world.folder
    shutil.copytree(release, home / "lib")
    config = {"version": 1, "name": "old", "ram": 20000, "link": "serial", "serial": {}}
    (home / "dotswarm.json").write_text(json.dumps(config))
    (home / "main.py").write_text(MAIN)
    board.reset()
    assert computes() == ("old", 115_200)
    assert (home / "lib/dotswarm_node/roles.mpy").is_file()

    before = files(home)
    status, _, notes = cli("update", "--fleet", f"serial://?port={board.port}")
    assert (status, files(home)) == (1, before)
    assert "old has firmware without updates; flash it once by USB, with --updates." in notes

    status, _, notes = cli("flash", "--port", board.port)
    assert status == 0, notes
    compile_firmware(tmp_path / "today", micropython.arch)
    assert files(home / "lib") == files(tmp_path / "today")
    assert (home / "lib/dotswarm_node/roles/store.mpy").is_file()
    assert not list(home.glob("main_old*"))
    assert computes() == ("old", 921_600)


def test_a_released_board_is_not_asked_for_its_health_or_its_log(connect):
    fleet = connect(old=(0,))
    assert [one.signal for one in read_health(session_of(fleet)).values()] == [None, -50, -50]
    assert list(read_logs(session_of(fleet)).values()) == [None, *2 * [[LogEntry("power-on")]]]
    assert fleet.survey()[0].refusals == 0


def test_a_network_runs_beside_a_released_board_which_is_told_to_be_flashed(connect):
    fleet, network = connect(old=(0,)), Chain(40).dense(6).load()
    x = X[:4].astype(np.int8)
    with fleet.deploy(network) as on_boards:
        result = on_boards.compute(x)
    np.testing.assert_array_equal(result.y, network.predict(x))
    assert 0 not in result.boards
    with pytest.raises(dotswarm.BoardError, match=r"b0.* lacks the network role; flash it with"):
        fleet.deploy([network] * 3)
