"""Tells a dead board from a slow one, long before the timeout."""

import math
from collections.abc import Iterable

from .master import Master
from .resending import LONGEST_BACKOFF
from .rollcall import RollCall
from .roster import BoardState
from .tasks import Message, Task

_SHARE_OF_TIMEOUT = 1 / 8  # Of silence before a roll call, so that a few deaths fit one timeout.
_LEAST_SILENCE = 0.5


def silence_before_call(master: Master, patience: float) -> float:
    """Return the seconds of silence after which a task with this `patience` holds a roll call."""
    return max(_LEAST_SILENCE, _SHARE_OF_TIMEOUT * master.timeout, patience)


class SilenceCheck:
    """Runs a roll call beside a task that has stalled, to find out which boards are gone.

    A board that answers it is only slow, and keeps the whole timeout. So do all boards if none
    answers, since then the link is the likelier cause.
    """

    def __init__(self, master: Master) -> None:
        self._master = master
        self._call: RollCall | None = None
        self._called_at = -math.inf  # When the last roll call ended.

    def are_gone(
        self, boards: Iterable[BoardState], since: float, now: float, patience: float
    ) -> bool:
        """Say whether all these boards, silent from `since` on, have missed a roll call.

        This starts one when the silence has lasted long enough, and at least `patience`: the time
        that going on without the boards would cost. Once they count as gone, the master notes when
        their timeout would have run out, for `AwaitReturn`.
        """
        master = self._master
        if self._call is not None and self._call.is_over:
            self._call, self._called_at = None, now
        wait = silence_before_call(master, patience)
        is_due = self._call is None and now >= max(since, self._called_at) + wait
        has_called = self._called_at > -math.inf
        silent = list(boards) if has_called or is_due else []
        if has_called and silent and not any(board.online for board in silent):
            master.given_up |= dict.fromkeys(silent, since + master.timeout)
            return True
        # Boards that still send other frames are only slow, and more requests would add to that.
        if is_due and not (silent and all(now < board.heard_at + wait for board in silent)):
            self._call = RollCall(master)
            master.start(self._call, now)
        return False


class AwaitReturn(Task):
    """A task that gives the boards that were given up early the rest of their timeout.

    It ends as soon as one of them is heard, or any board joins or restarts.
    """

    def __init__(self, master: Master) -> None:
        super().__init__(master)
        self.has_news = False

    def start(self, now: float) -> None:
        self._until, self.master.given_up = self.master.given_up, {}
        self.tick(now)

    def receive(self, message: Message, now: float) -> None:
        if message.sender in self._until or message.is_news:
            self.done = self.has_news = message.sender.online

    def tick(self, now: float) -> None:
        self.has_news = any(board.online for board in self._until)
        end = max(self._until.values(), default=now)
        self.done = self.has_news or now >= end
        if not self.done:
            online = [board.address for board in self.master.roster.boards if board.online]
            self.master.ask_for_hello(None, online)
            self.wake_at = min(end, now + LONGEST_BACKOFF)
