"""What a fleet needs from whatever carries its frames."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import closing

from dotswarm._common.errors import Error
from dotswarm._common.exports import public

from .master import Master
from .tasks import Task

CLOSED_DURING_CALL = "The fleet was closed during the call."


@public
class Faults:
    """Faults to inflict on the boards of a simulated fleet, found at `Fleet.faults`.

    Boards are given by their numbers. On a fleet of real boards, every method raises `Error`.
    """

    def kill(self, board: int) -> None:
        """Cut a board's power."""
        raise self._unable()

    def restart(self, board: int) -> None:
        """Boot a board afresh. It keeps its flash, and loses what it had in RAM."""
        raise self._unable()

    def pause(self, board: int) -> None:
        """Freeze a board, with its memory and its connection intact."""
        raise self._unable()

    def resume(self, board: int) -> None:
        """Let a paused board go on."""
        raise self._unable()

    def join(self) -> None:
        """Add a board like the last one. It gets the next number."""
        raise self._unable()

    def _unable(self) -> Error:
        return Error("This fleet cannot inject faults. Use emulator://, rv32:// or micropython://.")


class Backend(ABC):
    """Drives a master: gives it frames and the time, and sends the frames that it queues.

    Any thread may call a backend. Only tasks, and actions given to `call` or `post`, may change the
    master's state.
    """

    master: Master
    location: str  # Where the boards are, as error messages name it.
    expected_boards: int | None
    faults = Faults()

    @abstractmethod
    def watch(self, task: Task) -> Generator[object, None, None]:
        """Run a task beside any others, and yield its events in the caller's thread.

        Closing the iterator or any exception, Ctrl-C included, cancels the task and leaves the
        backend usable.
        """

    def run(self, task: Task) -> None:
        """Run a task to its end, and ignore its events."""
        with closing(self.watch(task)) as events:
            for _ in events:
                pass

    @abstractmethod
    def call(self, action: Callable[[], None]) -> None:
        """Do an action in the master's thread, and wait for it."""

    @abstractmethod
    def post(self, action: Callable[[], None]) -> None:
        """Have an action done in the master's thread before the next task starts, without waiting.

        It is safe in a finalizer.
        """

    def now(self) -> float:
        """Read the master's clock, in seconds."""
        return time.perf_counter()

    def wall_time(self) -> float:
        """Return the seconds since 1970."""
        return time.time()

    def diagnose(self) -> Error | None:
        """Return what is wrong with the link itself, if that explains why boards are silent."""
        return None

    def instructions(self) -> list[int]:
        """Return how many instructions each board has run."""
        raise Error(f"Boards on {self.location} do not count instructions. Use rv32://.")

    def air_use(self) -> tuple[int, int]:
        """Return the frames and bytes on the air so far, headers included, as the host can tell."""
        link, traffic = self.master.link, self.master.traffic
        count = traffic.frames_sent + traffic.frames_received + traffic.copies
        size = traffic.bytes_sent + traffic.bytes_received + traffic.copied_bytes
        return count, size + count * link.header_bytes

    @abstractmethod
    def close(self) -> None:
        """Leave the boards, and end the link. Running tasks fail."""
