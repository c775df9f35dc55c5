"""The loops that keep work going while boards die, restart and join."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from dotswarm._common.errors import BoardError, BoardsLostError, CapacityError, InputError

from .session import Session
from .silence import AwaitReturn, silence_before_call

_MOST_RECOVERIES = 8  # In one piece of work.
# What too few boards can cause. A code's parameters are invalid if they need more boards.
TOO_FEW_BOARDS = BoardError, CapacityError, InputError

_Result = TypeVar("_Result")


class Repairer:
    """The base of whatever keeps data on the boards: a matrix, samples, or a sensor's buffers.

    A subclass says how to mend its data before a piece of work, after a failed one, or both.
    """

    _session: Session
    _needs_every_board = False  # In this piece of work, a recovery has already been in vain.

    @property
    def patience(self) -> float:
        """The seconds of silence after which a job should ask whether its boards are gone."""
        return math.inf if self._needs_every_board else self.recovery_seconds()

    def recovery_seconds(self) -> float:
        """Return about how long `recover` would take, or infinity if it cannot help."""
        return math.inf

    def repair_if_needed(self) -> None:
        """Put the data on boards that have joined or restarted. Be quick if nothing has changed."""

    def recover(self, failure: BoardsLostError) -> bool:
        """Put the data on the boards that are left, and say whether another attempt may work."""
        return False

    def run(
        self, attempt: Callable[[], Iterable[_Result]], repair_first: bool = True
    ) -> Iterator[_Result]:
        """Yield the results of `attempt`. If it loses too many boards, recover and try it again."""
        self._needs_every_board = False
        self._session.master.given_up = {}
        if repair_first:
            self.repair_if_needed()
        for _ in range(_MOST_RECOVERIES):
            try:
                yield from attempt()
                return
            except BoardsLostError as failure:
                if not self._recover_or_wait(failure):
                    raise
        yield from attempt()

    def call(self, attempt: Callable[[], _Result], repair_first: bool = True) -> _Result:
        """Do as `run` does, for an attempt that returns its one result."""
        (result,) = self.run(lambda: [attempt()], repair_first)
        return result

    def _recover_or_wait(self, failure: BoardsLostError) -> bool:
        master = self._session.master
        silence = self._session.backend.now() - max(own.heard_at for own in master.roster.boards)
        if silence >= master.timeout >= 2 * silence_before_call(master, self.patience):
            return False  # A roll call has run beside the job, and another would only wait again.
        before = _online(self._session)
        try:
            if self.recover(failure):
                return True
            self._needs_every_board = _await_return(self._session, before)
        except TOO_FEW_BOARDS:
            self._needs_every_board = _await_return(self._session, before)
            if not self._needs_every_board:
                raise
        return self._needs_every_board


def waiting_for_boards(session: Session, action: Callable[[], _Result]) -> _Result:
    """Do an action. If it fails for want of a board that fell silent, wait for that and retry.

    The caller must have the session's turn.
    """
    session.master.given_up = {}
    for _ in range(_MOST_RECOVERIES):
        before = _online(session)
        try:
            return action()
        except TOO_FEW_BOARDS:
            if not _await_return(session, before):
                raise
    return action()


def _online(session: Session) -> set[tuple[int, int]]:
    """Return the address and the boot of each board that is online."""
    return {(board.address, board.boot) for board in session.master.roster.boards if board.online}


def _await_return(session: Session, before: set[tuple[int, int]]) -> bool:
    """Say whether a board has come since `before`. If none has, wait for any given up early."""
    if _online(session) - before:
        return True
    if not session.master.given_up:
        return False
    task = AwaitReturn(session.master)
    session.run(task)
    return task.has_news
