"""A lock that threads get in the order in which they asked."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

_POLL_SECONDS = 0.1  # Windows delivers Ctrl-C only between waits.


class _Waiter:
    """One entry in the lock's queue: a thread, and the means to wake it."""

    def __init__(self) -> None:
        self.thread = threading.current_thread()  # Not its ident, which a later thread may reuse.
        self.wakeups: SimpleQueue[None] = SimpleQueue()


class FairLock:
    """A lock with a queue. The thread that holds it may ask for it again.

    Python's own lock lets a thread that asks again at once, as one that streams from sensors does,
    starve the others.

    The queue is read and changed only by single list operations, which are atomic. So Ctrl-C
    cannot leave it half changed, or leave an inner mutex locked.
    """

    def __init__(self) -> None:
        self._queue: list[_Waiter] = []  # The first holds the lock.

    @property
    def is_held(self) -> bool:
        """Whether any thread holds the lock."""
        return bool(self._queue)

    @property
    def is_mine(self) -> bool:
        """Whether the calling thread holds the lock."""
        first = self._queue[:1]
        return bool(first) and first[0].thread is threading.current_thread()

    @property
    def is_wanted(self) -> bool:
        """Whether a thread is waiting for the lock."""
        return len(self._queue) > 1

    def take_over(self) -> None:
        """Make the calling thread the lock's holder, when it goes on with another's work."""
        self._queue[0].thread = threading.current_thread()

    @contextmanager
    def held(self, check: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Wait for the lock, and hold it for the block.

        Ctrl-C ends the wait. So does an error from `check`, which is called ten times a second.
        """
        if self.is_mine:
            yield
            return
        waiter = _Waiter()
        try:
            self._queue.append(waiter)
            while not self.is_mine:
                check()
                with suppress(Empty):
                    waiter.wakeups.get(timeout=_POLL_SECONDS)
            yield
        finally:
            # No other call may come before the removal, since Ctrl-C can strike at any call.
            if waiter in self._queue:
                self._queue.remove(waiter)
            for first in self._queue[:1]:
                first.wakeups.put(None)
