"""An open connection to a fleet, as dotswarm's own features use it."""

import math
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Generic, TypeVar

from dotswarm._common.callers import outside_level
from dotswarm._common.errors import Error, WrongAnswerWarning

from .backend import Backend
from .fair_lock import FairLock
from .roster import BoardState
from .tasks import Listener, Task

_Item = TypeVar("_Item")


class _Interruptible(Generic[_Item]):
    """A generator that holds the turn, and that another thread may close while it is suspended."""

    def __init__(self, items: Generator[_Item, None, None]) -> None:
        self.items = items
        self.idle_since = math.inf  # On the real clock, since a user's code takes no virtual time.
        self.was_interrupted = False
        self._guard = threading.Lock()

    def wake(self) -> None:
        """End the suspension. From now on the generator is safe from other threads."""
        with self._guard:
            self.idle_since = math.inf

    def interrupt_after(self, seconds: float) -> None:
        """Close the generator if it has been suspended for this long."""
        with self._guard:
            if time.monotonic() >= self.idle_since + seconds:
                self.was_interrupted = True
                self.items.close()


class Session:
    """Runs tasks on a fleet for any number of threads, and has calls take turns where they must.

    A board has one buffer for the vectors of a job, a round or a window, and writes one file at a
    time. An upload also keeps it too busy to compute. So a call holds the turn while it does any of
    those. Other tasks, such as a roll call, start at once.

    The connection ends with `close`, or when nothing refers to the session any more.
    """

    def __init__(self, backend: Backend, close: Callable[[], None]) -> None:
        self.backend = backend
        self.master = backend.master
        self.lock = FairLock()
        self.close = weakref.finalize(self, close)
        self._has_delivered = False  # In the current turn.
        self._suspended: _Interruptible[Any] | None = None  # It holds the turn.

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Take the exclusive right to the boards' buffers, for the length of a `with` block.

        This waits until earlier calls are done.
        """
        if self.lock.is_mine:
            raise Error(
                "A callback cannot start more work on its own fleet, nor can a loop over `refine`. "
                "Let that call end first, or close its iterator."
            )
        with self.lock.held(self._while_waiting):
            self.check_open()
            self._has_delivered = False
            yield
            if self._has_delivered:
                self.backend.call(partial(self.master.tell_listeners, "data_delivered"))

    def interruptible(
        self, start: Callable[[], Generator[_Item, None, None]]
    ) -> Generator[_Item, None, None]:
        """Yield from a generator that holds the turn, for a user who may leave it suspended.

        The turn belongs to whichever thread advanced it last. If it is left alone for half the
        timeout while another call waits, it is closed, and `start` makes a new one when the user
        asks for more.
        """
        while True:
            work = _Interruptible(start())
            with closing(work.items):
                for item in work.items:
                    try:
                        self._suspended, work.idle_since = work, time.monotonic()
                        yield item
                    finally:
                        work.wake()
                        if not work.was_interrupted:
                            self._suspended = None
                    if not work.was_interrupted:
                        self.lock.take_over()
            if not work.was_interrupted:
                return

    def watch(self, task: Task) -> Generator[object, None, None]:
        """Run a task, and yield its events. Closing the iterator cancels the task."""
        if task.needs_turn:
            assert self.lock.is_held, f"{type(task).__name__} runs outside a turn"
            self._has_delivered |= task.delivers_data
        return self.backend.watch(task)

    def run(self, task: Task, on_event: Callable[[Any], None] | None = None) -> None:
        """Run a task to its end, and pass its events to `on_event` in the caller's thread."""
        with closing(self.watch(task)) as events:
            for event in events:
                if on_event is not None:
                    on_event(event)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Tell a listener of every frame and task, for the length of the block."""
        self.backend.call(partial(self.master.add_listener, listener))
        try:
            yield
        finally:
            if self.close.alive:
                self.backend.call(partial(self.master.remove_listener, listener))

    def release(self, shard: int, board: BoardState) -> None:
        """Free one board's copy of a shard."""
        self.backend.post(partial(self.master.release, shard, board))

    def distrust(self, boards: Iterable[BoardState]) -> None:
        """Leave out boards that gave wrong results until they restart, and warn of each once."""
        for board in boards:
            if board.trusted:
                self.backend.call(board.distrust)
                warnings.warn(WrongAnswerWarning(board.info), stacklevel=outside_level())

    def _while_waiting(self) -> None:
        self.check_open()
        if (work := self._suspended) is not None:
            work.interrupt_after(self.master.timeout / 2)

    def check_open(self) -> None:
        """Raise if the fleet has been closed."""
        if not self.close.alive:
            raise Error("The fleet is closed. Connect again, and load or deploy again.")
