"""The task that shares a batch of inputs among boards that hold the same program."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from dotswarm._core.master import Master
from dotswarm._core.requests import Request
from dotswarm._core.resending import LEAST_POLL_WAIT
from dotswarm._core.roster import BoardState
from dotswarm._networks.graph import Int8
from dotswarm._numeric.arrays import Ints

from .evaluation import Evaluations, Installed

_OVERDUE = 1.25  # An input goes to an idle board too after so many times the shortest time so far.
_MOST_INPUTS_A_BOARD = 64  # In one task. Boards that have come back are taken in between two.


@dataclass(frozen=True)
class Finished:
    """An event: one more input has its output."""


class Outputs:
    """A batch's outputs so far, and the number of the board that gave each, or -1."""

    def __init__(self, count: int, shape: tuple[int, ...]) -> None:
        self.y = np.zeros((count, *shape), np.int8)
        self.boards = np.full(count, -1)

    @property
    def lacking(self) -> Ints:
        """The inputs that have no output yet."""
        return np.flatnonzero(self.boards < 0)


class Batch(Evaluations):
    """A task that gives each board the next input as it becomes free, and fills in `outputs`.

    When none is left, an idle board also takes one that is overdue, and the first answer counts. So
    the batch waits neither for a slow board nor for a dead one's timeout. A long batch takes
    several of these tasks, and so does one in which every board fails.
    """

    def __init__(
        self, master: Master, installed: list[Installed], inputs: Int8, outputs: Outputs
    ) -> None:
        super().__init__(master, installed)
        self._inputs, self._outputs = inputs, outputs
        self._waiting = deque(outputs.lacking[: _MOST_INPUTS_A_BOARD * len(installed)].tolist())
        self._given_at: dict[int, float] = {}  # When each unfinished input last went to a board.
        self._work: dict[BoardState, tuple[int, float]] = {}  # Its input, and since when.
        self._shortest = math.inf
        upload = master.link.upload_time(inputs[0].size, 1) + 4 * master.round_trip
        self._expected = installed[0].program.seconds + upload

    def tick(self, now: float) -> None:
        super().tick(now)
        self._start_boards(now)

    def end(self) -> None:
        for board in self._work:
            self._installed[board].interrupt(self.master)

    def _stages(self, board: BoardState) -> Iterator[Iterable[Request]]:
        own, job, (index, _) = self._installed[board], self.master.serial(), self._work[board]
        yield from self._feed(board, own.feed(self.master, job, self._inputs[index].tobytes()))
        output = yield from own.output(self.master, job)
        if self._given_at.pop(index, None) is not None:
            y = self._outputs.y
            y[index] = np.frombuffer(output, np.int8).reshape(y.shape[1:])
            self._outputs.boards[index] = board.number
            self.events.append(Finished())

    def _finish_board(self, board: BoardState, now: float) -> None:
        index, since = self._work.pop(board)
        if board not in self.failures:
            self._shortest = min(self._shortest, now - since)
            self._unstarted.append(board)
        elif index in self._given_at and all(index != other for other, _ in self._work.values()):
            del self._given_at[index]
            self._waiting.appendleft(index)
        super()._finish_board(board, now)

    def _start_boards(self, now: float) -> None:
        super()._start_boards(now)
        self.done |= not (self._waiting or self._given_at)

    def _assign(self, board: BoardState, now: float) -> bool:
        index = self._waiting.popleft() if self._waiting else self._overdue(now)
        if index is not None:
            self._work[board], self._given_at[index] = (index, now), now
        return index is not None

    def _overdue(self, now: float) -> int | None:
        """Return an input that is overdue, or else wake when one will be."""
        if not self._given_at:
            return None
        index = min(self._given_at, key=self._given_at.__getitem__)
        usual = self._expected if self._shortest == math.inf else self._shortest
        due = self._given_at[index] + max(_OVERDUE * usual, LEAST_POLL_WAIT)
        if now < due:
            self.wake_at = min(self.wake_at, due)
            return None
        return index
