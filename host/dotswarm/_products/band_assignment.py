"""What a job knows of each board: which rows it holds, its progress, and when it is overdue."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from dotswarm._core.resending import LONGEST_BACKOFF, ResendTimer
from dotswarm._core.roster import BoardState

from .layout import Share


@dataclass(eq=False)
class BandAssignment:
    """One board's part in one job: its rows of a band, where they are, and its progress.

    The caller gives the first fields. The rest belong to the job.
    """

    board: BoardState
    slot: int
    share: Share
    shard: int
    shuffle_id: int = 0
    is_whole_shard: bool = False  # The shard has no rows of another band.
    is_streamed: bool = False  # The shard stays in flash, and is read anew for each job.
    silent_work: int = 0  # Multiply-accumulates that the board may do before it can send a result.

    frame_rows: int = 0  # The rows that it should put in one frame.
    trip_rows: int = 0  # The rows that it computes in a round trip of the link.
    usual_wait: float = 0  # How long its next frame should take, by its speed and the link's.
    wait: float = 0  # The same, allowing for the pace that it has really kept.
    timer: ResendTimer = field(default_factory=ResendTimer)
    heard_at: float = 0
    rows_done: float = 0
    unfinished_rows: set[int] = field(default_factory=set)  # Left so by an injected straggler.
    asked_to: int = 0  # The end of the last request, counted in the share's rows.
    holds_spares_back: bool = False
    has_progressed: bool = False  # Something new has come since the last request.
    failure: str | None = None  # Why it cannot help for the rest of this job.

    def note_result(self, now: float) -> None:
        """Restart the resend timer after a result, with a longer wait if results come slowly."""
        if self.has_progressed:
            self.wait = max(self.usual_wait, min(3 * (now - self.heard_at), LONGEST_BACKOFF))
            self.timer.note_progress()
        self.heard_at = now
        self.timer.start(now, self.wait)

    def note_silence(self) -> None:
        """Record that the board's resend timer ran out without a result."""
        self.timer.note_silence()
        if not self.timer.is_backing_off:
            self.wait = self.usual_wait


class Awaited:
    """The assignments whose boards still owe results, ordered by when each is overdue.

    They are kept in a heap by due time. A result restarts its board's timer but leaves the heap
    alone, and the stale entry is replaced when it reaches the top. So handling a result takes
    constant time.
    """

    def __init__(self) -> None:
        self._assignments: set[BandAssignment] = set()
        self._heap: list[tuple[float, int, BandAssignment]] = []
        self._order = itertools.count()

    def __len__(self) -> int:
        return len(self._assignments)

    def __contains__(self, assignment: BandAssignment) -> bool:
        return assignment in self._assignments

    @property
    def wake_at(self) -> float:
        """The earliest time at which a board may be overdue."""
        return self._heap[0][0]

    def expect(self, assignment: BandAssignment, end: int, now: float) -> None:
        """Start waiting for a board's results, up to row `end` of its share."""
        assignment.asked_to, assignment.has_progressed = end, False
        assignment.timer.start(now, assignment.wait)
        if assignment not in self._assignments:
            self._assignments.add(assignment)
            self._push(assignment)

    def discard(self, assignment: BandAssignment) -> None:
        """Stop waiting for a board."""
        self._assignments.discard(assignment)

    def hurry(self, assignment: BandAssignment, due: float) -> None:
        """Make an awaited board overdue at the time `due`, unless it will be so sooner."""
        if assignment in self._assignments:
            assignment.timer.due = min(assignment.timer.due, due)
            self._push(assignment)

    def overdue(self, now: float) -> Iterator[BandAssignment]:
        """Yield the overdue assignments. The caller must restart each one's timer, or drop it."""
        while self._heap and self._heap[0][0] <= now:
            assignment = heapq.heappop(self._heap)[2]
            if assignment in self._assignments and now >= assignment.timer.due:
                yield assignment
            if assignment in self._assignments:
                self._push(assignment)

    def _push(self, assignment: BandAssignment) -> None:
        heapq.heappush(self._heap, (assignment.timer.due, next(self._order), assignment))
