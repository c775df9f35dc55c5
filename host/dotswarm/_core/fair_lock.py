"""A lock that threads get in the order in which they asked."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

_POLL_SECONDS = 0.1  # Windows delivers Ctrl-C only between waits.


class FairLock:
    """A lock with a queue. The thread that holds it may ask for it again.

    Python's own lock lets a thread that asks again at once, as a loop over windows does, starve
    the others.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[int] = deque()  # Of threads. The first holds the lock.

    @property
    def is_held(self) -> bool:
        """Whether any thread holds the lock."""
        return bool(self._queue)

    @property
    def is_mine(self) -> bool:
        """Whether the calling thread holds the lock."""
        with self._changed:
            return bool(self._queue) and self._queue[0] == threading.get_ident()

    @property
    def is_wanted(self) -> bool:
        """Whether a thread is waiting for the lock."""
        return len(self._queue) > 1

    @contextmanager
    def held(self) -> Iterator[None]:
        """Wait for the lock, and hold it for the block. Ctrl-C ends the wait."""
        if self.is_mine:
            yield
            return
        me = threading.get_ident()
        try:
            with self._changed:
                self._queue.append(me)
                while self._queue[0] != me:
                    self._changed.wait(_POLL_SECONDS)
            yield
        finally:
            with self._changed:
                if me in self._queue:
                    self._queue.remove(me)
                self._changed.notify_all()
