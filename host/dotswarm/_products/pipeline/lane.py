"""What a pipeline knows of one board: its jobs, its requests, and when it is overdue."""

import math
from collections import deque
from dataclasses import dataclass, field

from dotswarm._core.resending import ResendTimer
from dotswarm._core.roster import BoardState

from .open_job import OpenJob, RowsAsked

_REMEMBERED = 32  # Requests to one board whose results still count, however late they come.


@dataclass(eq=False)
class Lane:
    """One board's part in a pipeline."""

    board: BoardState
    is_silent: bool  # It was overdue, and has sent nothing since. No job relies on it meanwhile.
    unopened: list[deque[int]] = field(default_factory=list)  # For each band, the jobs not begun.
    jobs: list[OpenJob] = field(default_factory=list)  # The open ones that it has rows of.
    requests: list[RowsAsked] = field(default_factory=list)  # Unanswered, and the oldest first.
    recent: dict[int, RowsAsked] = field(default_factory=dict)  # By their numbers on the wire.
    latest: RowsAsked | None = None  # The request whose vectors it was sent last.
    has_vectors: bool = False  # It has sent a result with them.
    parts: int | None = None  # Otherwise, a bit for each of their parts that it says have come.
    depth: int = 1  # How many requests keep it busy during a round trip.
    timer: ResendTimer = field(default_factory=ResendTimer)
    failure: str | None = None  # Why it cannot help for the rest of this product.
    work_done: float = 0  # In multiply-accumulates.
    heard_at: float = 0
    gap: float = 0  # How long its last result took to come.

    def __post_init__(self) -> None:
        self.timer.due = math.inf

    @property
    def is_idle(self) -> bool:
        """Whether the board has no work, or only some that is needless and that new work ends."""
        last = self.requests[-1] if self.requests else None
        return last is None or (last.job.is_finished and not (last.is_unbroken or self.is_silent))

    @property
    def late_at(self) -> float:
        """When the board will have kept jobs that rely on it waiting for longer than is usual."""
        if not any(request.is_relied_on for request in self.requests):
            return math.inf
        first = self.requests[0]
        return max(self.heard_at, first.sent_at) + first.assignment.usual_wait / 2

    def has_room(self) -> bool:
        """Say whether a further request would neither end an earlier one nor wait too long."""
        if self.failure is not None:
            return False
        is_short = len(self.requests) < self.depth and not self.is_silent
        return self.is_idle or (is_short and self.requests[-1].is_unbroken)

    def add(self, request: RowsAsked) -> None:
        """Record a request that has been sent. It ends the one before, unless that is unbroken."""
        if self.requests and not self.requests[-1].is_unbroken:
            self.requests.pop()
        self.requests.append(request)
        self.latest = self.recent[request.number] = request
        if len(self.recent) > _REMEMBERED:
            del self.recent[next(iter(self.recent))]
        request.job.add(request)

    def drop_requests(self, count: int) -> None:
        """Stop waiting for the oldest `count` requests."""
        for request in self.requests[:count]:
            request.job.remove(request)
        del self.requests[:count]

    def write_off(self) -> None:
        """Stop waiting for all its requests, and count the board as silent."""
        self.drop_requests(len(self.requests))
        self.is_silent, self.timer.due = True, math.inf
        self.stop_relying()

    def stop_relying(self) -> None:
        """Let other boards take on all that was expected of this one."""
        for request in self.requests:
            request.is_relied_on = False
        for job in self.jobs:
            job.release(self.board)
