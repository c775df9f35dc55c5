"""The tasks that give the boards their keys: the values to pool, as unsigned integers."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from dotswarm._core.master import Master
from dotswarm._core.requests import BOARDS_AT_ONCE_IF_SHORT, Request, Requests
from dotswarm._core.resending import LEAST_POLL_WAIT
from dotswarm._core.roster import BoardState
from dotswarm_protocol import messages

# Makes the requests that give one board its keys. Its arguments are the board, the number by which
# the round will know the keys, and the size of the largest frame that all boards can hear.
KeySource: TypeAlias = Callable[[BoardState, int, int], list[Request]]


class _KeyRequests(Requests):
    """The base of tasks that give each board keys to pool. `data` identifies that set of keys."""

    needs_turn = True

    def __init__(self, master: Master, boards: list[BoardState], source: KeySource) -> None:
        super().__init__(master, boards)
        self.data = 0
        self._source = source
        self._frame_bytes = master.frame_bytes(boards)

    def start(self, now: float) -> None:
        self.data = self.master.serial()
        super().start(now)

    def _patience(self, board: BoardState) -> float:
        # A board that is known to be gone gets a short wait, in case it is back.
        short = LEAST_POLL_WAIT + 4 * self.master.round_trip
        return self.master.timeout if board.online else min(short, self.master.timeout)


class HandOut(_KeyRequests):
    """A task that claims the boards, and sends them keys from the host."""

    delivers_data = outlasts_restarts = True

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        yield [Request(messages.CLAIM)]
        yield self._source(board, self.data, self._frame_bytes)


class Computation(_KeyRequests):
    """A task that has the boards compute their keys, all at once, from shards that they hold."""

    def __init__(self, master: Master, boards: list[BoardState], source: KeySource) -> None:
        super().__init__(master, boards, source)
        self._boards_at_once = max(self._boards_at_once, BOARDS_AT_ONCE_IF_SHORT)

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        yield self._source(board, self.data, self._frame_bytes)
