"""One daemon thread owns the master. Links and callers only post to its queue."""

import math
import os
import secrets
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol

from dotswarm._common.errors import BoardError, Error
from dotswarm._core.backend import Backend
from dotswarm._core.master import Master, Task
from dotswarm._core.profiles import LinkProfile
from dotswarm_protocol import frames

_POLL_SECONDS = 0.1  # Windows delivers Ctrl-C only between waits.
_CLOSE_SECONDS = 3.0


class Link(Protocol):
    profile: LinkProfile
    location: str

    def open(self, deliver: Callable[[bytes], None], timeout: float) -> None:
        """Connect, or raise LinkError. `deliver` takes each frame, from any thread."""

    def send(self, address: int, frame: bytes) -> None:
        """Send without blocking; a frame that cannot go is dropped."""

    def frame_bytes(self, address: int) -> int:
        """Return the largest frame that should go to this board now."""

    def outage(self) -> Error | None:
        """Say what is wrong with the link itself, if anything."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class _End:
    error: Exception | None


class Driver(Backend):
    def __init__(self, link: Link, expected_boards: int | None, timeout: float, key: str) -> None:
        self.master = Master(link.profile, secrets.randbelow(frames.ID_MASK) + 1, timeout, key)
        self.master.line_limit = link.frame_bytes
        self.location = link.location
        self.expected_boards = expected_boards
        self._link = link
        self._queue: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._caller: SimpleQueue[object] = SimpleQueue()  # The current task's events, then _End.
        self._stopping = False
        self._ended = False  # Not Thread.is_alive, which a Ctrl-C inside it turns false for good.
        self._process = os.getpid()
        link.open(self._deliver, timeout)
        self._thread = threading.Thread(target=self._serve, name="dotswarm", daemon=True)
        self._thread.start()

    def watch(self, task: Task) -> Generator[object, None, None]:
        if os.getpid() != self._process:
            raise Error("A fleet belongs to the process that connected. Connect again in this one.")
        events: SimpleQueue[object] = SimpleQueue()
        try:
            self.post(partial(self._start, task, events))
            while not isinstance(event := self._next(events), _End):
                yield event
        except BaseException:
            self.post(partial(self._cancel, task))
            raise
        if isinstance(event.error, BoardError) and (cause := self.diagnose()):
            raise cause from event.error
        if event.error is not None:
            raise event.error

    def post(self, action: Callable[[], None]) -> None:
        self._queue.put(action)

    def loaded(self) -> None:
        pass

    def diagnose(self) -> Error | None:
        return self._link.outage()

    def close(self) -> None:
        self.post(self._stop)
        if threading.current_thread() is not self._thread:
            self._thread.join(_CLOSE_SECONDS)

    def _next(self, events: SimpleQueue[object]) -> object:
        while not self._ended or not events.empty():
            with suppress(Empty):
                return events.get(timeout=_POLL_SECONDS)
        raise Error("The fleet was closed during the call.")

    def _deliver(self, frame: bytes) -> None:
        self.post(lambda: self.master.receive(frame, time.perf_counter()))

    def _serve(self) -> None:
        try:
            while not self._stopping:
                self._turn()
                for address, frame in self.master.outgoing:
                    self._link.send(address, frame)
                self.master.outgoing.clear()
        finally:
            self._ended = True
            self._link.close()

    def _turn(self) -> None:
        error = None
        try:
            self._act()
        except Exception as raised:
            error = raised
        if (task := self.master.task) is not None:
            for event in task.events:
                self._caller.put(event)
            task.events.clear()
            if task.done or error:
                self.master.finish()
                self._caller.put(_End(error))
        elif error:
            raise error

    def _act(self) -> None:
        master, task, now = self.master, self.master.task, time.perf_counter()
        if now >= master.renew_at:
            master.renew_claims(now)
            return
        wait = min(task.wake_at if task else math.inf, master.renew_at) - now
        # Frames that have come are read before timers, unless they never stop coming.
        if wait > -_POLL_SECONDS:
            with suppress(Empty):
                self._queue.get(timeout=min(max(wait, 0), 60))()
                return
        if task is not None and time.perf_counter() >= task.wake_at:
            task.tick(time.perf_counter())

    def _start(self, task: Task, events: SimpleQueue[object]) -> None:
        self.master.finish()
        self._caller = events
        self.master.start(task, time.perf_counter())

    def _cancel(self, task: Task) -> None:
        if self.master.task is task:
            self.master.finish()

    def _stop(self) -> None:
        self.master.leave()
        self._stopping = True
