"""Traces, and `dotswarm watch`."""

import json
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

import dotswarm
from dotswarm._core.master import KINDS
from dotswarm._monitor.traffic import TrafficMonitor
from dotswarm_protocol import frames, messages
from rig.emulator import (
    Tape,
    emulator_of,
)

X, W = np.arange(640).reshape(80, 8) % 101, np.arange(8)


def test_every_kind_of_frame_has_a_name():
    assert KINDS.keys() == messages.FIELDS.keys()
    assert (KINDS[33].name, KINDS[48].name, KINDS[64].name) == ("RUN", "VALUES", "PROBE")


@pytest.mark.parametrize("url", ["emulator://?boards=3&loss=0.1", "micropython://?boards=3"])
def test_a_trace_has_every_frame_on_its_boards_track(url, micropython, tmp_path):
    with dotswarm.connect(url, trace=tmp_path / "run.json") as fleet:
        fleet.load(X, "uncoded") @ W
    events, traffic = json.loads((tmp_path / "run.json").read_text()), fleet.traffic
    assert events[0]["args"] == {"version": 1}
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert names == {99: "host", 100: "b0", 101: "b1", 102: "b2"}
    sizes, spans = defaultdict(int), defaultdict(list)
    for event in events:
        sizes[event.get("cat")] += event["args"].get("bytes", 0)
        if event["ph"] == "X":
            spans[names[event["tid"]]].append(event)
    assert sizes["received"] >= traffic.bytes_received - 400  # Some may say hello before it starts.
    assert sizes["sent"] == traffic.bytes_sent
    assert [span["name"] for span in spans["host"]][-2:] == ["Upload", "Job"]
    assert spans.keys() == {"host", "b0", "b1", "b2"}
    for track in spans.values():  # Perfetto drops spans that overlap.
        assert all(a["ts"] + a["dur"] <= b["ts"] + 0.002 for a, b in pairwise(track))
    assert (tmp_path / "run.timeline.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_that_fails_leaves_its_trace(cli, tmp_path):
    status, *_ = cli("demo", "--fleet", "emulator://?dead=1,2,3", "--trace", tmp_path / "t.json")
    jobs = [e for e in json.loads((tmp_path / "t.json").read_text()) if e["name"] == "Job"]
    assert status == 1
    assert [(job["pid"], job["args"]["done"]) for job in jobs] == [(1, False), (2, False)]


def test_a_trace_replaces_only_a_trace(cli, tmp_path):
    (path := tmp_path / "x.csv").write_text("1,2\n")
    assert "is no trace" in cli("matvec", path, path, "--trace", path)[2]
    assert [file.read_text() for file in tmp_path.iterdir()] == ["1,2\n"]


def test_a_mistake_in_the_url_leaves_the_last_trace(cli, tmp_path):
    (path := tmp_path / "t.json").write_text("[")
    assert "no option" in cli("boards", "--fleet", "emulator://?bords=2", "--trace", path)[2]
    assert [file.read_text() for file in tmp_path.iterdir()] == ["["]


def test_watch_counts_the_same_round_of_two_programs_as_two():
    tape, monitor = Tape(), TrafficMonitor(lambda: 0)
    for seed in (1, 2):
        with dotswarm.connect(f"emulator://?boards=2&link=ideal&seed={seed}") as fleet:
            backend = emulator_of(fleet)
            backend.master.add_listener(tape)
            fleet.pool([1, 2])
    for frame in tape.down:
        monitor.received(frame)
    assert monitor.rounds == 2


def test_watch_needs_a_broker(cli):
    assert "--trace" in cli("watch", "--fleet", "serial://")[2]


def test_watch_sees_jobs_and_a_dead_board_and_leaves_the_master_alone(broker, start_mqtt_board):
    boards = [start_mqtt_board(f"b{n}") for n in range(3)]
    command = [sys.executable, "-m", "dotswarm", "watch", "--json", "--fleet", broker.account.url]
    with (
        dotswarm.connect(f"{broker.account.url}?boards=3") as fleet,
        subprocess.Popen([*command, "--count=60"], stdout=subprocess.PIPE) as watch,
    ):
        A, views, jobs = fleet.load(X, repair=False), map(json.loads, watch.stdout), 0
        for view in views:
            if len(view["boards"]) == 3:
                break
        for view in views:
            if jobs and view["boards"][1]["loss"] and not view["boards"][1]["online"]:
                break
            for _ in range(10):
                np.testing.assert_array_equal(A @ W, X @ W)
            jobs += 10
            boards[1].child.kill()
        watch.kill()
        assert [board.refusals for board in fleet.survey() if board.online] == [0, 0]
    assert jobs - 10 <= view["jobs"] <= jobs
    assert [board["used"] for board in view["boards"]] == list(A.board_bytes.values())
    assert [board["online"] for board in view["boards"]] == [True, False, True]
    assert view["boards"][0]["jobs"] > 0


def test_a_board_that_stops_answering_without_a_last_will_shows_as_silent():
    now, buffer = [0.0], memoryview(bytearray(64))
    monitor = TrafficMonitor(lambda: now[0])

    def frame(kind, source, destination, fields):
        frames.begin(buffer, kind, source, destination, 9, 0)
        return bytes(buffer[: frames.seal(buffer, messages.pack(buffer, kind, fields))])

    for job in range(1, 5):
        monitor.received(frame(messages.RUN, 0, frames.EVERYONE, (job, 1, 1, 0, 1, 0, 0)))
        for board in (1, 2) if job < 3 else (1,):
            monitor.received(frame(messages.RESULT, board, 0, (job, 0, 0, 8)))
        now[0] += 1
    states = [(one.jobs, one.loss, one.silent) for one in map(monitor.activity, (1, 2))]
    assert states == [(4, 0, False), (2, 0.5, True)]
