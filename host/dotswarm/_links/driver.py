"""The backend for real links: one daemon thread owns the master, and others post to its queue."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol

from dotswarm._common.errors import BoardError, Error
from dotswarm._core.backend import CLOSED_DURING_CALL, Backend
from dotswarm._core.master import Master
from dotswarm._core.profiles import LinkProfile
from dotswarm._core.tasks import Task
from dotswarm_protocol import frames

_POLL_SECONDS = 0.1  # Windows delivers Ctrl-C only between waits.
_CLOSE_SECONDS = 3.0
_END = object()  # Follows a task's last event.


class Link(Protocol):
    """A real link to the boards, such as a broker or some serial ports."""

    location: str
    silence_advice: str  # What else to check, if no board answers at all.

    @property
    def profile(self) -> LinkProfile:
        """The link's frame size and speed. The speed may change while it is open."""

    def open(self, deliver: Callable[[bytes], None], timeout: float) -> None:
        """Connect, or raise LinkError. `deliver` takes each frame, from any thread."""

    def send(self, address: int, frame: bytes) -> None:
        """Send without blocking; a frame that cannot go is dropped."""

    def frame_bytes(self, address: int) -> int:
        """Return the largest frame that should go to this board now."""

    def outage(self) -> Error | None:
        """Say what is wrong with the link itself, if anything."""

    def close(self) -> None:
        """Disconnect."""


class Driver(Backend):
    """The backend of a real link: a daemon thread that drives the master in real time."""

    def __init__(self, link: Link, expected_boards: int | None, timeout: float, key: str) -> None:
        self.master = Master(link.profile, secrets.randbelow(frames.ID_MASK) + 1, timeout, key)
        self.master.line_limit = link.frame_bytes
        self.master.silence_advice = link.silence_advice
        self.location = link.location
        self.expected_boards = expected_boards
        self._link = link
        self._queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._events: dict[Task, SimpleQueue[object]] = {}  # On their way to each task's caller.
        self._stopping = False
        self._ended = False  # Not Thread.is_alive, which a Ctrl-C inside it turns false for good.
        self._process = os.getpid()
        link.open(self._deliver, timeout)
        self._thread = threading.Thread(target=self._serve, name="dotswarm", daemon=True)
        self._thread.start()

    def watch(self, task: Task) -> Generator[object, None, None]:
        events: SimpleQueue[object] = SimpleQueue()
        try:
            self.post(partial(self._start, task, events))
            while (event := self._next(events)) is not _END:
                yield event
        except BaseException:
            self.post(partial(self.master.finish, task))
            raise
        if isinstance(task.error, BoardError) and (cause := self.diagnose()):
            raise cause from task.take_error()
        if task.error is not None:
            raise task.take_error()

    def call(self, action: Callable[[], None]) -> None:
        answer: SimpleQueue[object] = SimpleQueue()
        self.post(action)
        self.post(partial(answer.put, _END))
        self._next(answer)

    def post(self, action: Callable[[], None]) -> None:
        self._queue.put(action)

    def diagnose(self) -> Error | None:
        return self._link.outage()

    def close(self) -> None:
        self.post(self._stop)
        if threading.current_thread() is not self._thread:
            self._thread.join(_CLOSE_SECONDS)

    def _next(self, events: SimpleQueue[object]) -> object:
        """Wait for the master's thread to put something in a queue."""
        if os.getpid() != self._process:
            raise Error("A fleet belongs to the process that connected. Connect again in this one.")
        while not self._ended or not events.empty():
            with suppress(Empty):
                return events.get(timeout=_POLL_SECONDS)
        raise Error(CLOSED_DURING_CALL)

    def _deliver(self, frame: bytes) -> None:
        self.post(lambda: self.master.receive(frame, time.perf_counter()))

    def _serve(self) -> None:
        try:
            while not self._stopping:
                self.master.link = self._link.profile
                self._step()
                for address, frame in self.master.outgoing:
                    self._link.send(address, frame)
                self.master.outgoing.clear()
        finally:
            self._ended = True
            self._link.close()

    def _step(self) -> None:
        """Take one step of the master's loop, and pass the tasks' events on to their callers."""
        try:
            self._act()
        except Exception as error:  # A bug outside any task. Whoever is waiting should see it.
            if not self.master.tasks:
                raise
            for task in self.master.tasks:
                self.master.finish(task, error)
        for task, events in list(self._events.items()):
            for event in task.events:
                events.put(event)
            task.events.clear()
            if task.is_over and not self._stopping:
                del self._events[task]
                events.put(_END)

    def _act(self) -> None:
        master, now = self.master, time.perf_counter()
        if now >= master.renew_at:
            master.renew_claims(now)
            return
        wait = min(master.wake_at, master.renew_at) - now
        # Frames that have come are read before timers, unless they never stop coming.
        if wait > -_POLL_SECONDS:
            with suppress(Empty):
                self._queue.get(timeout=min(max(wait, 0), 60))()
                return
        master.tick(time.perf_counter())

    def _start(self, task: Task, events: SimpleQueue[object]) -> None:
        self._events[task] = events
        self.master.start(task, time.perf_counter())

    def _stop(self) -> None:
        self.master.leave()
        self._stopping = True
