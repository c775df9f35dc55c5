"""The micropython:// fleet's processes, and several programs on one broker."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import dotswarm
from benchmarks.processes import wrong_on_many
from dotswarm._provision import programs

OWNER = """
import os, signal, sys, time, dotswarm
signal.signal(signal.SIGINT, signal.default_int_handler)
fleet = dotswarm.connect("micropython://?boards=2")
fleet.faults.pause(0)
print(os.getpgid(fleet.faults._process(0).child.process.pid), flush=True)
ending = input()
if ending == "exception":
    raise RuntimeError
if ending == "close":
    fleet.close()
if ending != "exit":
    input()
"""


def living(group_id):
    rows = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True).splitlines()
    return sum(int(pgid) == group_id and "Z" not in state for pgid, state in map(str.split, rows))


@pytest.mark.parametrize(
    "ending", ["close", "exit", "exception", signal.SIGINT, signal.SIGTERM, "SIGKILL"]
)
def test_every_process_ends_with_its_owner(micropython, eventually, tmp_path, ending):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    variables = {**os.environ, "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", OWNER]
    with subprocess.Popen(command, text=True, env=variables, **pipes) as owner:
        group_id = int(owner.stdout.readline())
        assert living(group_id) == 4  # The guard, the broker and two boards.
        if ending == "SIGKILL":
            owner.kill()
        elif isinstance(ending, str):
            print(ending, file=owner.stdin, flush=True)
        else:
            owner.send_signal(ending)
        eventually(lambda: living(group_id) == 0 and not any(tmp_path.iterdir()))


def test_boards_that_are_killed_from_outside_are_dead_boards_until_none_is_left(micropython):
    with dotswarm.connect("micropython://?boards=4", timeout=4) as fleet:
        A = fleet.load(np.eye(6), "uncoded")
        processes = [fleet.faults._process(board).child.process for board in range(4)]
        for process in processes[:2]:
            os.kill(process.pid, signal.SIGKILL)
        assert (A @ np.arange(6)).tolist() == list(range(6))
        for process in processes[2:]:
            os.kill(process.pid, signal.SIGKILL)
        with pytest.raises(dotswarm.LinkError, match="process of board 0 ended"):
            A @ np.arange(6)


def test_a_missing_program_gets_a_remedy(monkeypatch, tmp_path, micropython):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("DOTSWARM_CACHE", str(tmp_path))
    monkeypatch.setattr(programs, "find_spec", lambda name: None)
    with pytest.raises(dotswarm.LinkError, match=r"not on PATH.*pip install py-rattler"):
        programs.micropython.__wrapped__()


def test_a_program_on_path_is_preferred(monkeypatch, tmp_path, micropython):
    (tmp_path / "micropython").symlink_to(micropython.path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert programs.micropython.__wrapped__().path == str(tmp_path / "micropython")


@pytest.fixture
def url(broker, start_mqtt_board):
    for name in ("b10", "[red]Küche\x1b", "b2"):
        start_mqtt_board(name)
    dotswarm.connect(f"{broker.account.url}?boards=3").close()
    return broker.account.url


def test_a_second_master_may_look_but_must_wait_for_the_first_to_leave(url):
    with dotswarm.connect(url) as first, dotswarm.connect(url) as second:
        assert [board.name for board in first.boards] == ["[red]Küche\\x1b", "b2", "b10"]
        A = first.load(np.eye(6))
        assert sum(board.used for board in second.survey()) == A.stored_bytes
        assert (A @ np.arange(6)).tolist() == list(range(6))
        with pytest.raises(dotswarm.BoardError, match="in use by another program"):
            second.load(2 * np.eye(6))
        assert (A @ np.arange(6)).tolist() == list(range(6))
        first.close()
        B = second.load(2 * np.eye(6))
        assert (B @ np.ones(6)).tolist() == [2] * 6
    with dotswarm.connect(url) as third:
        assert not any(board.used for board in third.boards)


def test_too_few_boards_are_named(url):
    with pytest.raises(dotswarm.BoardError, match=r"Only 3 of 4 boards.*b10 and b2\. Check"):
        dotswarm.connect(f"{url}?boards=4", timeout=1)


def test_a_broker_that_goes_away_is_blamed_instead_of_the_boards(url, broker):
    with dotswarm.connect(url, timeout=2) as fleet:
        A = fleet.load(np.eye(6))
        broker.child.kill()
        with pytest.raises(dotswarm.LinkError, match=r"broker at .* is down"):
            A @ np.ones(6)


def test_64_processes_on_one_broker_are_exact_with_one_dead(micropython):
    assert wrong_on_many() == 0
