"""Which boards still take part in a piece of work, and why the others do not."""

from collections.abc import Iterable

from dotswarm._common.errors import BoardError
from dotswarm._common.wording import listed
from dotswarm._core.requests import Failures
from dotswarm._core.roster import BoardState


class Attendance:
    """Tracks which boards still take part in one call or window. One that fails stays left out."""

    def __init__(self, boards: Iterable[BoardState]) -> None:
        self.missing: Failures = {}
        self._boards = list(boards)

    def leave_out(self, failures: Failures) -> None:
        """Leave the boards in `failures` out of the rest of the work, and record why."""
        self.missing |= failures

    def present(self) -> list[BoardState]:
        """Return the boards that have not failed, or raise if there is none."""
        if present := [board for board in self._boards if board not in self.missing]:
            return present
        told = listed(f"board {board} {cause}" for board, cause in self.missing.items())
        raise BoardError(f"No board is left to pool: {told}. Check their power and link.")
