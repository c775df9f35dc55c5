"""What a job knows of each board: how long to wait for it, and what to make of it afterwards."""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dotswarm._common.errors import BoardsLostError
from dotswarm._common.wording import duration, listed
from dotswarm._core.roster import BoardState

from .feeds import BandAssignment
from .layout import Share
from .pacing import Pace

_QUICK_RETRIES = 2  # So many silences are taken for lost frames, and not for a slow board.
_MAX_BACKOFF = 0.25
_TRUST = 0.3


@dataclass(eq=False)
class Worker:
    board: BoardState
    assignment: BandAssignment
    pace: Pace
    wait: float
    heard_at: float
    due: float = math.inf
    rows: float = 0  # That it has done.
    unfinished_rows: set[int] = field(
        default_factory=set
    )  # Coded rows that it has left unfinished.
    asked_to: int = 0  # The end of the last request, counted in the share's rows.
    silences: int = 0  # Waits that have run out in this job.
    holds_back: bool = False  # Its spare rows.
    gained: bool = False  # Something new has come since that request.
    lost: str | None = None  # Why it cannot help, if that is for good.

    @property
    def share(self) -> Share:
        return self.assignment.share

    def hear(self, now: float) -> None:
        # A slow board sets its own pace, and is not asked again for keeping it.
        if self.gained:
            self.wait = max(self.pace.patience, min(3 * (now - self.heard_at), _MAX_BACKOFF))
        self.heard_at, self.due = now, now + self.wait

    def back_off(self) -> None:
        self.silences += 1
        longer = max(self.wait, min(2 * self.wait, _MAX_BACKOFF))
        self.wait = longer if self.silences > _QUICK_RETRIES else self.pace.patience


class Awaited:
    """The workers that owe results. A result only moves `due`; a timer catches up when it fires."""

    def __init__(self) -> None:
        self._workers: set[Worker] = set()
        self._timers: list[tuple[float, int, Worker]] = []
        self._order = itertools.count()

    def __len__(self) -> int:
        return len(self._workers)

    def __contains__(self, worker: Worker) -> bool:
        return worker in self._workers

    @property
    def wake_at(self) -> float:
        return self._timers[0][0]

    def expect(self, worker: Worker, end: int, now: float) -> None:
        worker.asked_to, worker.gained, worker.due = end, False, now + worker.wait
        if worker not in self._workers:
            self._workers.add(worker)
            self._set_timer(worker)

    def discard(self, worker: Worker) -> None:
        self._workers.discard(worker)

    def hurry(self, worker: Worker, due: float) -> None:
        if worker in self._workers:
            worker.due = min(worker.due, due)
            self._set_timer(worker)

    def overdue(self, now: float) -> Iterator[Worker]:
        """The caller must expect each anew, or discard it."""
        while self._timers and self._timers[0][0] <= now:
            worker = heapq.heappop(self._timers)[2]
            if worker in self._workers and now >= worker.due:
                yield worker
            if worker in self._workers:
                self._set_timer(worker)

    def _set_timer(self, worker: Worker) -> None:
        heapq.heappush(self._timers, (worker.due, next(self._order), worker))


def note_paces(workers: Iterable[Worker], started_at: float) -> None:
    rates = {
        worker.board: worker.rows * worker.share.row_work / (worker.heard_at - started_at)
        for worker in workers
        if worker.heard_at > started_at and worker.rows
    }
    fastest = max(rates.values(), default=0)
    for board, rate in rates.items():
        # One job may be a fluke.
        board.pace = (board.pace or 1) ** (1 - _TRUST) * (rate / fastest) ** _TRUST


def failure(needed: list[Worker], timeout: float) -> BoardsLostError:
    """`needed` are those whose rows could still have helped."""
    silent = f"sent nothing for {duration(timeout)}"
    causes: dict[str, list[BoardState]] = {}
    for worker in needed:
        unfinished_rows = (
            "left rows unfinished, as `straggle` asked" if worker.unfinished_rows else None
        )
        causes.setdefault(worker.lost or unfinished_rows or silent, []).append(worker.board)
    told = "; ".join(
        f"board {boards[0]} {cause}"
        if len(boards) == 1
        else f"each of boards {listed(boards)} {cause}"
        for cause, boards in causes.items()
    )
    all_answer = all(worker.lost and worker.board.online for worker in needed)
    remedy = "Call `rebalance()`" if all_answer else "Check their power and link"
    return BoardsLostError(f"Too few boards answered to decode the product: {told}. {remedy}.")
