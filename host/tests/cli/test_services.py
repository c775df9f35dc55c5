"""`dotswarm broker` and `dotswarm emulate`, as the programs that users leave running."""

import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dotswarm
from environment import ROOT

X, W = np.arange(2000).reshape(100, 20) % 251, np.arange(20) - 9
# A shell starts background jobs with Ctrl-C ignored, and that would be inherited.
MAIN = "import signal as s, dotswarm._cli as c; s.signal(s.SIGINT, s.default_int_handler); c.main()"


@pytest.fixture
def start(group, eventually):
    def start(*arguments, until):
        child = group.spawn([sys.executable, "-c", MAIN, *map(str, arguments)])
        eventually(lambda: until in child.output() or child.crash())
        return child

    return start


def interrupt(child):
    child.process.send_signal(signal.SIGINT)
    return child.process.wait(20)


def test_the_broker_keeps_its_password_and_opens_only_what_was_asked(start, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Cannot listen on 127.0.0.1" in cli("broker", "--port", port)[2]
    broker = start("broker", "--port", port, until="--lan")
    url = broker.output().splitlines()[0]
    with pytest.raises(dotswarm.LinkError, match="refused the connection"):
        dotswarm.connect(f"mqtt://guest@127.0.0.1:{port}")
    if sys.platform == "linux":
        with pytest.raises(dotswarm.LinkError, match="Cannot reach"):
            dotswarm.connect(f"mqtt://127.0.0.2:{port}")

    start("emulate", "--boards", 2, until="Ctrl-C")  # On this computer, neither needs the URL.
    assert "virtual1" in cli("boards")[1]
    assert "virtual1" in cli("boards", "--fleet", f"mqtt://127.0.0.1:{port}?boards=2")[1]
    assert interrupt(broker) == 0
    with pytest.raises(dotswarm.LinkError, match="Cannot reach"):
        dotswarm.connect(url)
    assert start("broker", "--port", port, until="--lan").output().startswith(url)
    with dotswarm.connect(f"{url}?boards=2") as fleet:
        np.testing.assert_array_equal(fleet.load(X) @ W, X @ W)
    mode = Path(os.environ["DOTSWARM_CONFIG"], "records.json").stat().st_mode
    assert stat.S_IMODE(mode) == 0o600


def test_virtual_boards_fill_out_a_fleet(start, broker, start_mqtt_board, eventually):
    start_mqtt_board("real0")
    start_mqtt_board("real1")
    virtual = start("emulate", "--fleet", broker.account.url, "--boards", 3, until="Ctrl-C")
    with dotswarm.connect(f"{broker.account.url}?boards=5") as fleet:
        assert [board.chip == "emulated" for board in fleet.boards] == [False] * 2 + [True] * 3
        np.testing.assert_array_equal(fleet.load(X, "uncoded") @ W, X @ W)
        assert interrupt(virtual) == 0
        eventually(lambda: [board.online for board in fleet.boards] == [True] * 2 + [False] * 3)


def test_virtual_boards_play_a_file_as_their_sensors(start, broker, tmp_path):
    np.save(path := tmp_path / "signal.npy", readings := X[:30, :2] % 7)
    start("emulate", "--fleet", broker.account.url, "--boards", 2, "--replay", path, until="Ctrl-C")
    with dotswarm.connect(f"{broker.account.url}?boards=2") as fleet:
        found = [one for one in dotswarm.telemetry(fleet, window=10) if one.board == "virtual1"]
    np.testing.assert_array_equal(np.vstack([one.values for one in found]), readings[:, 1:])


def test_two_boards_of_one_name_are_reported(start, broker):
    for _ in range(2):
        start("emulate", "--fleet", broker.account.url, "--boards", 1, until="Ctrl-C")
    with pytest.raises(dotswarm.BoardError, match="'virtual0' and 'virtual0', have one address"):
        dotswarm.connect(broker.account.url)


def test_the_hardware_suite_runs_on_a_fleet_that_it_does_not_own(start, broker):
    start("emulate", "--fleet", broker.account.url, until="Ctrl-C")
    command = [sys.executable, "-m", "pytest", "hil_tests", "-p", "no:cacheprovider"]
    url = f"{broker.account.url}?boards=4"
    output = subprocess.check_output([*command, "--fleet", url], cwd=ROOT, text=True)
    report = output[output.index("dotswarm report") :]
    assert "virtual3: emulated" in report
    assert "cannot inject faults" in output
    assert broker.account.password not in output
