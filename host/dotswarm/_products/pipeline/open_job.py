"""One unfinished job of a pipeline: which rows have been asked for, and which to ask for next."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from dotswarm._coding.decoder import Decoder
from dotswarm._core.master import Master
from dotswarm._core.roster import BoardState
from dotswarm._numeric.arrays import Ints

from ..band_assignment import BandAssignment
from ..feeds import DenseFeed
from ..pacing import Pacing


class Scope(Enum):
    """How far into the work of others a board may go, when it is given rows of a job."""

    OWN = auto()  # Its own plain rows, and spare ones for those that will not come.
    UNASKED = auto()  # Also spare rows for those that a busy board has yet to be asked for.
    ALL = auto()  # Every row that could help, though others have been asked for enough.


@dataclass(eq=False)
class RowsAsked:
    """One request for rows, from when it is sent until its last result."""

    number: int  # The job's number on the wire.
    job: "OpenJob"
    assignment: BandAssignment
    indices: Ints  # Into the board's share.
    sent_at: float
    air: float  # The seconds on the link that it and its results still take.
    is_unbroken: bool
    is_relied_on: bool  # Its rows are expected to come, so that no other board is asked for them.


class OpenJob:
    """A job that has begun, and cannot be decoded yet."""

    def __init__(self, master: Master, index: int, decoder: Decoder, feed: DenseFeed) -> None:
        self.index = index  # Among the product's jobs.
        self.number = master.serial()  # On the wire, for boards that have begun no later job.
        self.decoder = decoder
        self.feed = feed
        self.pacing = Pacing(master, feed, decoder.plan, 0)
        self.assignments = {own.board: own for own in feed.assignments}
        self.is_finished = False
        self._requests: dict[BoardState, RowsAsked] = {}
        self._lacking: dict[Scope, Ints] = {}
        # The boards whose plain rows are kept for them, since those cost the least to compute and
        # to send. But where a copy of the vectors costs more, the fewest boards are asked.
        most = max(len(own.share.rows) for own in feed.assignments)
        wants_few = feed.copy_time() > self.pacing.air(most) and not feed.assignments[0].is_streamed
        has_plain = np.count_nonzero(~decoder.plan.is_spare) == decoder.plan.source_rows
        self._kept_for = set(self.assignments) if has_plain and not wants_few else set()
        for assignment in feed.assignments:
            self.pacing.set_pace(assignment)

    def choose(self, board: BoardState, scope: Scope) -> Ints:
        """Return which rows of its share a board should be asked for; there may be none."""
        decoder, assignment = self.decoder, self.assignments[board]
        rows, has_own = assignment.share.rows, board in self._kept_for
        if board in self._requests or not (
            scope is Scope.ALL or has_own or self._lacks(scope).any()
        ):
            return rows[:0]
        is_wanted = decoder.wanted(rows)
        if assignment.unfinished_rows:
            is_wanted &= ~np.isin(rows, list(assignment.unfinished_rows))
        if scope is Scope.ALL or decoder.has_lacked_rank:
            return np.flatnonzero(is_wanted)
        wanted, lacking = np.flatnonzero(is_wanted), self._lacks(scope)
        if has_own and scope is Scope.OWN:
            lacking = self._lacks(scope, but=board)
        groups = decoder.plan.group_of[rows[wanted]]
        chosen: Ints = wanted[_count_earlier(groups) < lacking[groups]]
        return chosen

    def add(self, request: RowsAsked) -> None:
        """Record a request that has been sent."""
        self._requests[request.assignment.board] = request
        self.release(request.assignment.board)

    def remove(self, request: RowsAsked) -> None:
        """Record that a request will bring no more rows."""
        if self._requests.get(board := request.assignment.board) is request:
            del self._requests[board]
        self._lacking.clear()

    def release(self, board: BoardState) -> None:
        """Stop keeping a board's plain rows for it."""
        self._kept_for.discard(board)
        self._lacking.clear()

    def _lacks(self, scope: Scope, but: BoardState | None = None) -> Ints:
        """Return how many rows each group lacks, beyond those that are expected to come.

        The plain rows that are kept for the board `but` do not count as expected.
        """
        if but is None and scope in self._lacking:
            return self._lacking[scope]
        decoder, plan = self.decoder, self.decoder.plan
        is_expected = np.zeros(plan.coded_rows, bool)
        if scope is Scope.OWN:
            for board in self._kept_for - {but}:
                is_expected[self.assignments[board].share.rows] = True
            is_expected &= ~plan.is_spare
        for request in self._requests.values():
            is_expected[request.assignment.share.rows[request.indices]] = request.is_relied_on
        is_expected &= decoder.slices != decoder.whole
        expected = np.bincount(plan.group_of[is_expected], minlength=len(plan.sizes))
        lacking: Ints = np.maximum(decoder.lacking_by_group() - expected, 0)
        if but is None:
            self._lacking[scope] = lacking
        return lacking


def _count_earlier(groups: Ints) -> Ints:
    """Return, for each entry, how many earlier entries have the same value."""
    order = np.argsort(groups, kind="stable")
    counts = np.zeros(len(groups), np.int64)
    counts[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return counts
