"""Runs one job by itself: one band of a matrix times one batch of vectors.

Every board streams its rows in the code's order until the master can decode. Nothing is
acknowledged. A board that falls silent, or ends with gaps, is asked again for those of its rows
that could still help. Where air is costly, spare rows wait until the link falls idle. With a
deadline, the job ends on time with what it has.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from dotswarm._coding.decoder import Decoder, Evidence
from dotswarm._common.errors import BoardsLostError
from dotswarm._common.exports import public
from dotswarm._common.wording import duration, listed
from dotswarm._core import refusals
from dotswarm._core.master import Master
from dotswarm._core.roster import BoardState
from dotswarm._core.silence import SilenceCheck
from dotswarm._core.tasks import Message, Task
from dotswarm_protocol import messages, slices

from . import results
from .band_assignment import Awaited, BandAssignment
from .feeds import Feed, RowRequest
from .pacing import LEAST_TRIPS_FOR_PACE, Pacing, note_paces
from .stealing import Stealing

_SPARES_ASKED = 1.5  # For each row that is lacking when the link falls idle.


@public
@dataclass(frozen=True)
class Arrival:
    """One frame of results, as the `on_rows` callback of `CodedMatrix.compute` gets it.

    Attributes:
        time: Seconds since the product began.
        board: The number of the board that sent it.
        rows: How many coded rows in it were new.
    """

    time: float
    board: int
    rows: int


@dataclass(frozen=True)
class Snapshot:
    """An event with a copy of a job's results so far, and the fraction of the job that is done."""

    evidence: Evidence
    progress: float


@dataclass(frozen=True)
class JobOptions:
    """How a job is run, and what it reports meanwhile."""

    order: int = slices.BY_ROWS
    slices: int = 1  # Into how many a row is cut.
    stop_at: float = math.inf  # The deadline, on the master's clock.
    tells_arrivals: bool = False  # Each frame of new results makes an `Arrival` event.
    snapshot_at: float = math.inf  # At this progress, from 0 to 1, there is one `Snapshot` event.
    patience: float = math.inf  # After so long without progress, it fails if its boards are gone.


class Job(Task):
    """The task that runs one job, and leaves its results in `decoder`.

    Without a deadline, it raises `BoardsLostError` if the boards that answer hold too little.
    """

    needs_turn = True

    def __init__(self, master: Master, decoder: Decoder, feed: Feed, options: JobOptions) -> None:
        super().__init__(master)
        self.decoder = decoder
        self.started_at = self.ended_at = 0.0
        # By slot, any shuffle id that a board reported against our belief. It ends the job.
        self.unexpected_shuffle_ids: dict[int, int] = {}
        self._feed = feed
        self._options = options
        self._snapshot_at = options.snapshot_at
        self._assignments = {own.board: own for own in feed.assignments}
        self._pacing = Pacing(master, feed, decoder.plan, options.slices if options.order else 0)
        # With copies, an idle board takes over rows that a slower one has not reached.
        self._stealing = Stealing(decoder.plan) if decoder.plan.code.steals else None
        self._only_spares_left: deque[BandAssignment] = deque()
        self._idle_at = math.inf
        self._awaited = Awaited()
        self._silence = SilenceCheck(master)
        self._may_hurry = self._pacing.spares_are_cheap

    def request_snapshot(self, progress: float) -> None:
        """Ask for a `Snapshot` event once the fraction `progress` of the job is done.

        Call this in the master's thread.
        """
        self._snapshot_at = progress

    def start(self, now: float) -> None:
        self._id = self.master.serial()
        self.started_at = now
        self._progress_at = now + self._pacing.first_air
        self._idle_at = self._progress_at + self._pacing.idle_time
        for assignment in self._feed.assignments:
            self._prepare(assignment, now)
        able = [own for own in self._feed.assignments if own.failure is None]
        if self._ask_all_at_once(able):
            for assignment in able:
                self._awaited.expect(assignment, len(assignment.share.rows), now)
        else:
            self._feed.broadcast(self._id)
            for assignment in able:
                self._feed.send(self._id, assignment, None)
                self._ask(assignment, now)
        self._review(now)

    def receive(self, message: Message, now: float) -> None:
        assignment, kind = self._assignments.get(message.sender), message.kind
        if assignment is None or assignment.failure is not None or message.is_routine:
            return
        fields = message.fields
        if kind == messages.HELLO:
            self._on_hello(assignment, now)
        elif kind in (messages.RESULT, slices.PARTIAL) and fields.job == self._id:
            if fields.shuffle_id != assignment.shuffle_id:
                self.unexpected_shuffle_ids[assignment.slot] = fields.shuffle_id
                self.done, self.ended_at = True, now
                return
            self._on_results(assignment, message, now)
        elif self._is_refusal(message):
            self._on_refusal(assignment, fields.status, fields.detail, now)
        self._review(now)

    def tick(self, now: float) -> None:
        if now < self._give_up_at():
            for assignment in self._awaited.overdue(now):
                if self.master.may_repeat(now):
                    assignment.note_silence()
                    self._ask(assignment, now)
                else:
                    assignment.timer.start(now, assignment.wait)
            awaited = (board for board, own in self._assignments.items() if own in self._awaited)
            if not self._only_spares_left and self._silence.are_gone(
                awaited, self._progress_at, now, self._options.patience
            ):
                self._progress_at = -math.inf
        self._review(now)

    def end(self) -> None:
        # A short job is over before a stop could arrive, and the next job stops it anyway.
        if self._awaited and not (self.done and self._pacing.spares_are_cheap):
            boards = [own.board for own in self._feed.assignments if own in self._awaited]
            self._feed.stop(self._id, boards)
        is_long = self.ended_at - self.started_at > LEAST_TRIPS_FOR_PACE * self.master.round_trip
        if self.done and is_long:
            done = {
                board: (own.rows_done * own.share.row_work, own.heard_at)
                for board, own in self._assignments.items()
            }
            note_paces(done, self.started_at)

    def _is_refusal(self, message: Message) -> bool:
        """Say whether a message is a REPLY to this job's requests, which only a refusal gets."""
        is_ours = message.kind == messages.REPLY and message.fields.ticket == self._id
        return is_ours and message.fields.answers == self._feed.kind

    def _prepare(self, assignment: BandAssignment, now: float) -> None:
        """Set a board's frame size and waits. Fail it if it is distrusted, or lacks its shard."""
        self._pacing.set_pace(assignment)
        assignment.heard_at = now
        assignment.holds_spares_back = self._pacing.spares_are_costly and not (
            self._stealing or self._options.order
        )
        if not assignment.board.trusted:
            assignment.failure = "gave wrong results"
        elif assignment.shard not in assignment.board.held:
            self._fail(assignment, messages.NO_SHARD)

    def _ask_all_at_once(self, able: list[BandAssignment]) -> bool:
        """Start the job with one frame to all boards, if one request suits them all."""
        sizes = [own.frame_rows for own in able]
        if not able or max(sizes) > 2 * min(sizes) or able[0].holds_spares_back:
            return False
        if self._stealing or self._pacing.most_asked or self._options.order:
            return False
        frame_rows = 0 if self._pacing.prefers_one_frame() else max(sizes)
        return not self.decoder.progress and self._feed.ask_all(self._id, frame_rows)

    def _ask(self, assignment: BandAssignment, now: float) -> int:
        """Ask a board for those of its rows that the decoder still needs, and return how many.

        The request replaces any earlier one to that board.
        """
        rows, decoder = assignment.share.rows, self.decoder
        wanted = np.flatnonzero(decoder.wanted(rows))
        if assignment.holds_spares_back:
            wanted = wanted[~decoder.plan.is_spare[rows[wanted]]]
        if assignment.unfinished_rows:
            wanted = wanted[~np.isin(rows[wanted], list(assignment.unfinished_rows))]
        if not len(wanted):
            self._awaited.discard(assignment)
            if assignment.holds_spares_back:
                self._only_spares_left.append(assignment)
            return 0
        if self._stealing:
            slot, least = assignment.slot, 2 * assignment.frame_rows
            wanted = wanted[self._stealing.pick(slot, rows[wanted], least, assignment.trip_rows)]
        lacking = decoder.whole & ~int(np.bitwise_and.reduce(decoder.slices[rows[wanted]]))
        if self._pacing.most_asked and self._options.order:
            lacking &= -lacking  # Only the lowest bit, so one slice at a time.
            wanted = wanted[decoder.slices[rows[wanted]] & lacking == 0]
        wanted = wanted[: self._pacing.most_asked]
        spans = messages.pack_words(results.spans(wanted, assignment.share))
        request = RowRequest(assignment.frame_rows, self._options.order, lacking, spans)
        self._feed.ask(self._id, assignment, request, assignment.heard_at > self.started_at)
        self._awaited.expect(assignment, int(wanted[-1]) + 1, now)
        return len(wanted)

    def _ask_for_spares(self, now: float) -> None:
        lacking = _SPARES_ASKED * self.decoder.lacking
        while self._only_spares_left and lacking > 0:
            assignment = self._only_spares_left.popleft()
            assignment.holds_spares_back = False
            lacking -= 0 if assignment.failure else self._ask(assignment, now)
        self._idle_at = now + self._pacing.idle_time

    def _on_hello(self, assignment: BandAssignment, now: float) -> None:
        if assignment.shard not in assignment.board.held:
            self._fail(assignment, messages.REBOOTED)
        elif assignment in self._awaited:
            self._ask(assignment, now)  # It has reconnected, and may have missed its request.

    def _on_refusal(self, assignment: BandAssignment, status: int, detail: int, now: float) -> None:
        if status != messages.NO_VECTOR:
            self._fail(assignment, status)
        elif assignment in self._awaited:
            self._feed.send(self._id, assignment, detail)
            self._ask(assignment, now)

    def _on_results(self, assignment: BandAssignment, message: Message, now: float) -> None:
        share, decoder, pacing = assignment.share, self.decoder, self._pacing
        sums = results.read(message, share, self._feed.batch, decoder.whole, assignment.asked_to)
        if sums is None:
            self.master.traffic.bad_frames += 1
            return
        rows, values, finished, is_last = sums
        assignment.rows_done += len(rows) * finished.bit_count() / self._options.slices
        if not finished or (finished != decoder.whole and not self._options.order):
            assignment.unfinished_rows.update(rows.tolist())
            assignment.has_progressed = True
        if self._stealing:
            self._stealing.note_rows(assignment.slot, len(rows), rows[decoder.wanted(rows)])
        if fresh := decoder.add(rows, values, finished):
            self._progress_at, assignment.has_progressed = now, True
            if self._options.tells_arrivals:
                self.events.append(Arrival(now - self.started_at, assignment.board.number, fresh))
        self._idle_at = min(self._idle_at + pacing.air(len(rows)), now + pacing.idle_time)
        assignment.note_result(now)
        if is_last and assignment in self._awaited:
            if decoder.complete() or decoder.slices[share.rows].min() == decoder.whole:
                self._awaited.discard(assignment)
            elif assignment.has_progressed:
                self._ask(assignment, now)

    def _fail(self, assignment: BandAssignment, status: int) -> None:
        """Go on without a board, and forget that it held its shard."""
        assignment.failure = refusals.reason(assignment.board.explain(status))
        assignment.board.held.pop(assignment.shard, None)
        self._awaited.discard(assignment)

    def _give_up_at(self) -> float:
        return min(self._options.stop_at, self._progress_at + self.master.timeout)

    def _review(self, now: float) -> None:
        """After any event: end the job, raise, or set the next wake-up."""
        is_idle = now >= self._idle_at or not self._awaited
        if self._only_spares_left and is_idle and not self.decoder.complete():
            self._ask_for_spares(now)
        is_hopeless = not self._awaited or now >= self._give_up_at()
        if self.decoder.complete() or (is_hopeless and self._options.stop_at < math.inf):
            self.done, self.ended_at = True, now
            return
        if is_hopeless:
            needed = [a for a in self._feed.assignments if self.decoder.wanted(a.share.rows).any()]
            raise too_few_answered(needed, self.master.timeout)
        if self._may_hurry and 2 * len(self._awaited) <= len(self._assignments):
            # In a short job, a board that is well behind most others has likely lost a frame.
            self._may_hurry = False
            for assignment in self._feed.assignments:
                self._awaited.hurry(assignment, now + self._pacing.idle_time / 2)
        idle_at = self._idle_at if self._only_spares_left else math.inf
        self.wake_at = min(self._awaited.wake_at, idle_at, self._give_up_at())
        if self._snapshot_at < 1 and self.decoder.progress >= self._snapshot_at:
            self._snapshot_at = math.inf
            self.events.append(Snapshot(self.decoder.evidence(), self.decoder.progress))


def too_few_answered(needed: list[BandAssignment], timeout: float) -> BoardsLostError:
    """Make the error that names the boards whose rows could still have helped, and each cause."""
    causes: dict[str, list[BoardState]] = {}
    for assignment in needed:
        cause = f"sent nothing for {duration(timeout)}"
        if assignment.unfinished_rows:
            cause = "left rows unfinished, as `straggle` asked"
        causes.setdefault(assignment.failure or cause, []).append(assignment.board)
    told = "; ".join(
        f"board {boards[0]} {cause}"
        if len(boards) == 1
        else f"each of boards {listed(boards)} {cause}"
        for cause, boards in causes.items()
    )
    all_answer = all(own.failure and own.board.online for own in needed)
    remedy = "Call `rebalance()`" if all_answer else "Check their power and link"
    return BoardsLostError(f"Too few boards answered to decode the product: {told}. {remedy}.")
