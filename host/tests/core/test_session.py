"""Calls from several threads on one fleet: which run side by side, and which take turns."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count, islice, pairwise

import numpy as np
import pytest

import dotswarm
from dotswarm._core.fair_lock import FairLock
from dotswarm._core.tasks import Listener
from dotswarm._fleet.fleet import session_of
from dotswarm_protocol import frames, messages
from rig.emulator import Tape

RNG = np.random.default_rng(0)
X, W = RNG.integers(-128, 128, (400, 64)), RNG.integers(-128, 128, (64, 16))
SLOW = "speeds=0.01,0.01,0.01,0.01"
HANG = 60  # Seconds. It only ends a test that would otherwise never end.


@pytest.fixture(params=["emulator", "micropython"])
def url(request):
    if request.param == "micropython":
        request.getfixturevalue("micropython")
    return f"{request.param}://?boards=4"


@pytest.fixture
def threads():
    with ThreadPoolExecutor(4) as pool:
        yield pool


def test_a_survey_does_not_wait_for_a_product_but_a_load_does(url, threads, eventually):
    with dotswarm.connect(f"{url}&{SLOW}") as fleet:
        A = fleet.load(X)
        with closing(A.refine(W)) as estimates:
            assert not next(estimates).exact.all()
            assert all(board.used for board in threads.submit(fleet.survey).result(HANG))
            waiting = threads.submit(fleet.load, -X[:8])
            eventually(lambda: session_of(fleet).lock.is_wanted)
            *_, last = estimates
        np.testing.assert_array_equal(last.y, X @ W)
        np.testing.assert_array_equal(waiting.result(HANG) @ W, -X[:8] @ W)


def test_a_survey_runs_inside_a_window_and_spoils_no_sample(url, threads, tmp_path):
    signal = RNG.normal(size=(90, 4)).astype(np.float32)
    np.save(tmp_path / "signal.npy", signal)
    overlaps, ended = [], threading.Event()

    class Overlaps(Listener):
        def ended(self, task):
            overlaps.append((type(task).__name__, [type(t).__name__ for t in task.master.tasks]))

    def survey_until_ended():
        while not ended.is_set():
            assert all(board.online for board in fleet.survey())

    with (
        dotswarm.connect(f"{url}&replay={tmp_path / 'signal.npy'}") as fleet,
        session_of(fleet).listening(Overlaps()),
    ):
        surveying = threads.submit(survey_until_ended)
        try:
            windows = list(dotswarm.telemetry(fleet, rate=100, window=30))
        finally:
            ended.set()
        surveying.result(HANG)
    for number in range(4):
        own = [one.values for one in windows if one.board == f"b{number}"]
        np.testing.assert_array_equal(np.vstack(own)[:, 0], signal[:, number])
    if url.startswith("micropython"):  # In virtual time, a window may end before a thread switch.
        assert ("RollCall", ["Capture"]) in overlaps


@pytest.mark.parametrize("options", ["link=wifi&loss=0.1", "link=espnow&key=on", "link=uart"])
def test_every_kind_of_call_at_once_gives_the_right_results(options, threads):
    def multiply():
        for _ in range(10):
            np.testing.assert_array_equal(A @ W, X @ W)

    def load():
        for rows in range(20, 120, 20):
            with fleet.load(X[:rows]) as B:
                B.shuffle()
                np.testing.assert_array_equal(B @ W, X[:rows] @ W)

    def pool():
        for values in X[:40].reshape(10, 4, -1):
            np.testing.assert_array_equal(fleet.pool(values).max, values.max(axis=0))

    def survey():
        assert [len(fleet.survey()) for _ in range(30)] == [4] * 30

    with dotswarm.connect(f"emulator://?boards=4&{options}") as fleet:
        A = fleet.load(X)
        for future in [threads.submit(work) for work in (multiply, load, pool, survey)]:
            future.result(HANG)
        fleet.rest(1)
        assert sum(board.used for board in fleet.survey()) == A.stored_bytes


def test_a_survey_makes_no_board_start_its_job_again():
    def requests(on_rows):
        with dotswarm.connect(f"emulator://?boards=4&link=ideal&{SLOW}") as fleet:
            A = fleet.load(X, "uncoded")
            with session_of(fleet).listening(tape := Tape()):
                np.testing.assert_array_equal(A.compute(W, on_rows=on_rows(fleet)).y, X @ W)
        return [frames.parse(memoryview(frame))[0] for frame in tape.down].count(messages.RUN)

    alone = requests(lambda fleet: None)
    assert requests(lambda fleet: lambda arrival: fleet.survey()) <= alone


def test_closing_the_fleet_ends_the_call_that_runs_and_the_one_that_waits(url, threads, eventually):
    with dotswarm.connect(f"{url}&{SLOW}") as fleet:
        A = fleet.load(X)
        estimates = A.refine(W, steps=1000)
        next(estimates)
        waiting = threads.submit(A.matvec, W)
        eventually(lambda: session_of(fleet).lock.is_wanted)
    with pytest.raises(dotswarm.Error, match="closed during the call"):
        list(estimates)
    with pytest.raises(dotswarm.Error, match="fleet is closed"):
        waiting.result(HANG)


def test_closing_the_fleet_ends_a_call_that_waits_behind_an_idle_iterator(url, threads, eventually):
    with dotswarm.connect(f"{url}&{SLOW}") as fleet:
        A = fleet.load(X)
        with closing(A.refine(W)) as estimates:
            next(estimates)
            waiting = threads.submit(A.matvec, W)
            eventually(lambda: session_of(fleet).lock.is_wanted)
            fleet.close()
            with pytest.raises(dotswarm.Error, match="fleet is closed"):
                waiting.result(HANG)


def test_a_new_thread_is_not_taken_for_an_ended_one_that_began_an_iterator(eventually):
    with dotswarm.connect(f"emulator://?boards=4&{SLOW}") as fleet:
        A = fleet.load(X)
        estimates = A.refine(W)
        with ThreadPoolExecutor(1) as first:
            first.submit(next, estimates).result(HANG)
        with ThreadPoolExecutor(1) as second, closing(estimates):
            waiting = second.submit(A.matvec, W)
            eventually(lambda: waiting.done() or session_of(fleet).lock.is_wanted)
        np.testing.assert_array_equal(waiting.result(), X @ W)


def test_an_iterators_turn_passes_to_the_thread_that_advances_it(threads):
    def go_on():
        next(estimates)
        A @ W

    with dotswarm.connect(f"emulator://?boards=4&{SLOW}", timeout=3600) as fleet:
        A = fleet.load(X)
        with closing(A.refine(W)) as estimates:
            next(estimates)
            with pytest.raises(dotswarm.Error, match="loop over `refine`"):
                threads.submit(go_on).result(HANG)


@pytest.mark.parametrize("taken", [1, 4])
def test_an_iterator_that_is_left_alone_makes_way_and_then_goes_on(threads, taken):
    with dotswarm.connect("emulator://?boards=4&link=ideal", timeout=0.2) as fleet:
        A = fleet.load(X)
        estimates = A.refine(W, steps=4)
        results = list(islice(estimates, taken))
        np.testing.assert_array_equal(threads.submit(A.matvec, -W).result(HANG), X @ -W)
        results += estimates
        assert [result.exact.all() for result in results] == [False] * 3 + [True]
        np.testing.assert_array_equal(results[-1].y, X @ W)


def test_threads_that_ask_for_the_transpose_at_once_get_the_same_one(threads, eventually):
    with dotswarm.connect("emulator://?boards=4") as fleet:
        A, session = fleet.load(X), session_of(fleet)
        with session.turn():
            futures = [threads.submit(lambda: A.T) for _ in range(2)]
            eventually(lambda: len(session.lock._queue) == 3)
        assert futures[0].result(HANG) is futures[1].result(HANG)


def test_a_matrix_that_is_closed_during_its_product_leaves_nothing_on_the_boards():
    with dotswarm.connect("emulator://?boards=4") as fleet:
        A, many = fleet.load(X), np.tile(W, 8)  # They take several jobs.
        estimates = A.refine(many)
        next(estimates)
        A.close()
        *_, last = estimates
        np.testing.assert_array_equal(last.y, X @ many)
        assert [board.used for board in fleet.survey()] == [0] * 4


@pytest.mark.parametrize("moment", range(1, 25))
def test_ctrl_c_at_any_call_in_the_lock_leaves_it_free(moment):
    lock, calls = FairLock(), count(1)

    def interrupt(frame, event, argument):
        # Python delivers a signal as a function begins, or once a built-in has returned.
        is_resumed = frame.f_code.co_name == "held" and event == "call"
        if event in ("call", "c_return") and not is_resumed and next(calls) == moment:
            raise KeyboardInterrupt

    def take():
        with lock.held():
            pass

    with suppress(KeyboardInterrupt):
        try:
            sys.setprofile(interrupt)
            take()
        finally:
            sys.setprofile(None)
    assert not lock.is_held
    (other := threading.Thread(target=take, daemon=True)).start()
    other.join(HANG)
    assert not other.is_alive()


def test_a_thread_that_asks_again_at_once_goes_behind_those_that_wait(threads, eventually):
    lock, order = FairLock(), []

    def take(name):
        with lock.held():
            order.append(name)

    with lock.held():
        waiting = threads.submit(take, "waiting")
        eventually(lambda: lock.is_wanted)
    take("again")
    waiting.result(HANG)
    assert order == ["waiting", "again"]


def test_a_trace_gives_tasks_that_overlap_tracks_of_their_own(tmp_path):
    with dotswarm.connect(f"emulator://?boards=4&{SLOW}", trace=tmp_path / "run.json") as fleet:
        for _ in islice(fleet.load(X).refine(W), 3):
            fleet.survey()
    events = json.loads((tmp_path / "run.json").read_text())
    tasks = [event for event in events if event.get("cat") == "task"]
    assert [event["name"] for event in tasks if event["tid"] == 98] == ["RollCall"] * 3
    first_track = [event for event in tasks if event["tid"] == 99]
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.01 for a, b in pairwise(first_track))
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert (names[99], names[98]) == ("host", "host, task 2")
