"""What a fleet needs from whatever carries its frames."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

from dotswarm._common.errors import Error
from dotswarm._common.exports import public

from .master import Master, Task
from .roster import BoardState

Listener: TypeAlias = Callable[[Any], None]


def ignore(event: object) -> None:
    """The listener of a caller who wants no events."""


@public
class Faults:
    """Faults to inflict on a board, by its number. Only simulated fleets can."""

    def kill(self, board: int) -> None:
        """Cut its power."""
        raise self._unable()

    def restart(self, board: int) -> None:
        """Boot it afresh. Its flash stays."""
        raise self._unable()

    def pause(self, board: int) -> None:
        """Freeze it, with its memory and its connection intact."""
        raise self._unable()

    def resume(self, board: int) -> None:
        raise self._unable()

    def join(self) -> None:
        """Add a board like the last one. It gets the next number."""
        raise self._unable()

    def _unable(self) -> Error:
        return Error("This fleet cannot inject faults. Use emulator:// or micropython://.")


class Backend(ABC):
    """Drives a master. Only tasks and posted actions may change the master's state."""

    master: Master
    location: str  # Where the boards are, for messages.
    expected_boards: int | None
    faults = Faults()

    def run(self, task: Task, listener: Listener = ignore) -> None:
        """Run a task to its end, passing its events to `listener` in the caller's thread."""
        with closing(self.watch(task)) as events:
            for event in events:
                listener(event)

    @abstractmethod
    def watch(self, task: Task) -> Generator[object, None, None]:
        """Run a task, and yield its events.

        Closing the iterator or any exception, Ctrl-C included, cancels the task and leaves the
        backend usable.
        """

    def now(self) -> float:
        """Read the master's clock."""
        return time.perf_counter()

    @abstractmethod
    def post(self, action: Callable[[], None]) -> None:
        """Have an action done before the next task. Safe from any thread, and in a finalizer."""

    def release(self, shard: int, board: BoardState) -> None:
        """Free one board's copy of a shard."""
        self.post(partial(self.master.release, shard, board))

    @abstractmethod
    def loaded(self) -> None:
        """Hear that a matrix or some values are on the boards."""

    def diagnose(self) -> Error | None:
        """Return a better explanation for silent boards than the boards themselves."""
        return None

    def wall_time(self) -> float:
        """Return the seconds since 1970."""
        return time.time()

    def air_use(self) -> tuple[int, int]:
        """Return the frames and bytes on the air so far, headers included, as the host can tell."""
        link, traffic = self.master.link, self.master.traffic
        count = traffic.frames_sent + traffic.frames_received + traffic.copies
        size = traffic.bytes_sent + traffic.bytes_received + traffic.copied_bytes
        return count, size + count * link.header_bytes

    @abstractmethod
    def close(self) -> None: ...
