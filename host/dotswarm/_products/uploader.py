"""Claims the boards that can multiply, and uploads shards to them, again if one fails."""

from collections import Counter
from collections.abc import Callable, Sequence

from dotswarm._common.errors import BoardError
from dotswarm._common.wording import counted, duration, listed
from dotswarm._core import refusals
from dotswarm._core.requests import MOST_RESTARTS, Ask, Failures, Request
from dotswarm._core.rollcall import RollCall
from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session
from dotswarm._core.shards import ShardHandle
from dotswarm._core.upload import Shards, upload
from dotswarm_protocol import messages

_WINDOW_BYTES = 8192  # Of RAM, for a shard that streams from flash.
_LEAST_RAM_TO_STREAM = 256

FreeRam = dict[BoardState, int]  # The bytes left on each board that can take rows.


def can_multiply(board: BoardState) -> bool:
    """Say whether a board has the roles for products, and has given no wrong result."""
    return board.trusted and {"store", "products"}.issubset(board.roles)


class Uploader:
    """Puts shards on the boards that are online, and leaves out those that fail meanwhile.

    Its caller must have the session's turn.
    """

    def __init__(self, session: Session, progress: bool) -> None:
        self.shows_progress = progress
        self._session = session
        self._restarts = Counter[BoardState]()
        self._failures: Failures = {}

    def claim_boards(self) -> FreeRam:
        """Find and claim the boards that can take rows. Boards that failed get another chance."""
        self._failures.clear()
        self._restarts.clear()
        return self._claim_again()

    def upload(
        self, free: FreeRam, lay_out: Callable[[FreeRam], Sequence[Shards]]
    ) -> list[ShardHandle]:
        """Upload the shards from `lay_out(free)`. If a board fails, start again without it."""

        def plan(failures: Failures) -> Sequence[Shards]:
            self._leave_out(failures)
            return lay_out(self._claim_again() if failures else free)

        return upload(self._session, plan, cache=True, show_progress=self.shows_progress)

    def _leave_out(self, failures: Failures) -> None:
        for board, cause in failures.items():
            # A board that has restarted can go on from what its flash has.
            self._restarts[board] += 1
            if cause != refusals.reason(messages.REBOOTED) or self._restarts[board] > MOST_RESTARTS:
                self._failures[board] = cause

    def _claim_again(self) -> FreeRam:
        """Claim the boards that answer a roll call and have not failed, or raise if none does."""
        master = self._session.master
        call = RollCall(master)
        self._session.run(call)
        for board in call.free:
            if not can_multiply(board):
                self._failures[board] = (
                    "lacks the store or products role" if board.trusted else "gave wrong answers"
                )
        claims = Ask(
            master, {b: [Request(messages.CLAIM)] for b in call.free if b not in self._failures}
        )
        self._session.run(claims)
        self._leave_out(claims.failures)
        if claims.failures.keys() - self._failures.keys():
            return self._claim_again()  # A board restarted after the roll call.
        if free := {
            board: room for board, room in call.free.items() if board not in self._failures
        }:
            return free
        if self._failures:
            told = listed(f"board {board} {cause}" for board, cause in self._failures.items())
            raise BoardError(f"No board can take the matrix: {told}. Check them, and load again.")
        raise self._session.backend.diagnose() or BoardError(
            f"None of the {counted(len(call.boards), 'board')} on {self._session.backend.location} "
            f"answered within {duration(master.timeout)}. Check their power and link."
        )


def window_for(ram: int) -> int:
    """Return the size of the buffer for streaming a shard from flash, given a board's free `ram`.

    It takes at most half, since after a restart other matrices still need their RAM back.
    """
    return min(int(ram) // 2, _WINDOW_BYTES) & ~3


def largest_shard(board: BoardState, ram: int, replaced: int = 0) -> int:
    """Return the bytes of the largest shard that a board can take, in its free `ram` or in flash.

    The flash of the shard numbered `replaced` counts as free.
    """
    return max(ram, board.free_flash(replaced)) if ram >= _LEAST_RAM_TO_STREAM else ram
