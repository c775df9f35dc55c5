"""The master on its own: tasks side by side, listeners, and the resend policy."""

import math

import pytest

import dotswarm
from dotswarm._core.master import Master
from dotswarm._core.pause import Pause
from dotswarm._core.profiles import IDEAL
from dotswarm._core.resending import ResendTimer
from dotswarm._core.tasks import Listener
from rig.emulator import Tape


class Failing(Pause):
    def tick(self, now):
        raise dotswarm.BoardError("no answer")


@pytest.fixture
def master():
    return Master(IDEAL, run=1, timeout=10)


def test_each_task_is_woken_at_its_own_time(master):
    long, short = Pause(master, 5), Pause(master, 1)
    master.start(long, 0)
    master.start(short, 2)
    assert master.wake_at == 3
    master.tick(3)
    assert (short.done, long.is_over, master.wake_at) == (True, False, 5)
    master.tick(5)
    assert (long.done, master.tasks, master.wake_at) == (True, (), math.inf)


def test_a_task_that_fails_or_is_cancelled_leaves_the_others_running(master):
    tasks = failing, cancelled, other = Failing(master, 1), Pause(master, 1), Pause(master, 1)
    for task in tasks:
        master.start(task, 0)
    master.finish(cancelled)
    master.tick(1)
    assert str(failing.error) == "no answer"
    assert (cancelled.done, cancelled.error, other.done, other.error) == (False, None, True, None)


def test_listeners_come_and_go_and_one_that_breaks_is_dropped(master, caplog):
    class Broken(Listener):
        def sent(self, frame):
            raise OSError("disk full")

    early, late = Tape(), Tape()
    master.add_listener(Broken())
    master.add_listener(early)
    master.ask_for_hello(None)
    master.add_listener(late)
    master.renew_claims(0)
    master.remove_listener(early)
    master.ask_for_hello(None, [7])
    sent = [frame for _, frame in master.outgoing]
    assert (early.down, late.down) == (sent[:2], sent[1:])
    assert ["disk full" in record.getMessage() for record in caplog.records] == [True]


def waits(timer, wait, count):
    found = []
    for _ in range(count):
        found.append(timer.stretch(wait))
        timer.note_silence()
    return found


def test_resends_are_quick_twice_and_then_back_off_to_a_quarter_of_a_second():
    timer = ResendTimer()
    assert waits(timer, 0.05, 7) == [0.05, 0.05, 0.05, 0.1, 0.2, 0.25, 0.25]
    assert (timer.stretch(0.4), timer.is_exhausted) == (0.4, False)
    timer.note_progress()
    assert waits(timer, 0.05, 2) == [0.05, 0.1]


def test_polls_keep_their_interval_until_their_attempts_run_out():
    timer = ResendTimer(attempts=5)
    assert (waits(timer, 0.05, 5), timer.is_exhausted) == ([0.05] * 5, False)
    timer.note_silence()
    assert timer.is_exhausted
