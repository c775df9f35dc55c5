"""Which boards still take part in a piece of work, and why the others do not."""

from collections import Counter
from collections.abc import Iterable

from dotswarm._common.errors import BoardError
from dotswarm._common.wording import listed
from dotswarm._core import refusals
from dotswarm._core.requests import MOST_RESTARTS, Failures
from dotswarm._core.roster import BoardState
from dotswarm_protocol import messages


class RestartError(Exception):
    """A board has restarted, so the work must begin again if that board is to take part."""


class Attendance:
    """Tracks which boards still take part in one call or window. One that fails stays left out."""

    def __init__(
        self, boards: Iterable[BoardState], restarts: Counter[BoardState] | None = None
    ) -> None:
        """A caller that can begin its work again gives `restarts`, in which those are counted."""
        self.missing: Failures = {}
        self._boots = {board: board.boot for board in boards}
        self._restarts = restarts

    def leave_out(self, failures: Failures) -> None:
        """Leave the boards in `failures` out of the rest of the work, and record why.

        If restarts are counted, a board that has only restarted stays, and this raises
        `RestartError`.
        """
        staying = {board for board, cause in failures.items() if self._may_stay(board, cause)}
        self.missing |= {board: cause for board, cause in failures.items() if board not in staying}
        if staying:
            raise RestartError

    def present(self) -> list[BoardState]:
        """Return the boards that have not failed, or raise if there is none."""
        if present := [board for board in self._boots if board not in self.missing]:
            return present
        told = listed(f"board {board} {cause}" for board, cause in self.missing.items())
        raise BoardError(f"No board is left to pool: {told}. Check their power and link.")

    def _may_stay(self, board: BoardState, cause: str) -> bool:
        if self._restarts is None or not board.online:
            return False
        if cause != refusals.reason(messages.REBOOTED) and board.boot == self._boots[board]:
            return False
        self._boots[board] = board.boot
        self._restarts[board] += 1
        return self._restarts[board] <= MOST_RESTARTS
