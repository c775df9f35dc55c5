"""Tasks, the messages that they receive, and the listeners that watch them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from dotswarm_protocol import messages

from .roster import BoardState

if TYPE_CHECKING:
    from .master import Master


@dataclass(frozen=True)
class Message:
    """A checked frame from a board."""

    sender: BoardState
    kind: int
    fields: Any  # A named tuple, with the fields that the protocol declares for this kind.
    tail: memoryview
    to_everyone: bool
    is_routine: bool = False  # It is a HELLO that only answers a roll call, and brings no news.

    @property
    def is_news(self) -> bool:
        """Whether the message is the HELLO of a board that has joined, restarted or come back."""
        return self.kind == messages.HELLO and not self.is_routine

    def is_about(self, number: int) -> bool:
        """Say whether the message answers the request, job, round or window with id `number`."""
        return self.kind != messages.HELLO and self.fields[:1] == (number,)


class Task(ABC):
    """One exchange with the boards, such as a roll call, an upload or a job.

    A task ends by setting `done`, or by raising a `dotswarm.Error`. Its methods run in the master's
    thread. The caller may read its attributes once it is over, and until then only its events.
    """

    # It uses the buffers of which each board has only one, so its caller must have the turn.
    needs_turn: ClassVar[bool] = False
    delivers_data: ClassVar[bool] = False  # It gives the boards data for later tasks to work on.

    def __init__(self, master: "Master") -> None:
        self.master = master
        self.done = False
        self.wake_at = math.inf
        self.events: list[object] = []  # News for the caller, which the backend passes on.
        self.is_over = False  # The master sets these two.
        self.error: Exception | None = None

    def take_error(self) -> Exception:
        """Return the error that ended the task, and forget it.

        Its traceback refers to the task. Such a cycle would keep the caller's matrix alive, and so
        on the boards, until the next garbage collection.
        """
        error, self.error = self.error, None
        assert error is not None
        return error

    @abstractmethod
    def start(self, now: float) -> None:
        """Send the first frames, and set `wake_at`."""

    def receive(self, message: Message, now: float) -> None:  # noqa: B027
        """Take a message from a board. It may be meant for another task."""

    @abstractmethod
    def tick(self, now: float) -> None:
        """Act on timers. It is called at `wake_at` or later, and must move `wake_at` on."""

    def end(self) -> None:  # noqa: B027
        """Tidy up, whether the task is done, has failed or was cancelled."""


class Listener:
    """Watches what passes a master, without taking part. Its methods run in the master's thread."""

    def sent(self, frame: bytes) -> None:
        """Called with each frame that the host sends."""

    def received(self, frame: bytes) -> None:
        """Called with each frame that arrives, before it is checked."""

    def began(self, task: Task) -> None:
        """Called just before a task starts."""

    def ended(self, task: Task) -> None:
        """Called when a task is over, however it ended."""

    def data_delivered(self) -> None:
        """Called when a call that sent data to the boards has ended its turn without an error."""
