"""The task that hands out the rows of many jobs, to each board as it becomes free.

A free board gets the oldest job that lacks rows, and only as many rows as are lacking. So fast
boards do more, and spare rows cross the link only in place of others. A board that knows unbroken
jobs gets its next requests early, and they wait in the link's buffers. Once there is nothing else
to do and the link is idle, free boards also repeat the work of those that are late.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dotswarm._coding.decoder import Decoder
from dotswarm._core import refusals
from dotswarm._core.master import Master
from dotswarm._core.resending import LONGEST_BACKOFF
from dotswarm._core.roster import BoardState
from dotswarm._core.silence import SilenceCheck
from dotswarm._core.tasks import Message, Task
from dotswarm._numeric.arrays import Ints
from dotswarm_protocol import frames, messages, slices

from .. import results
from ..band_assignment import BandAssignment
from ..feeds import DenseFeed, RowRequest
from ..job import Arrival, JobOptions, too_few_answered
from ..pacing import LEAST_TRIPS_FOR_PACE, note_paces
from .lane import Lane
from .open_job import OpenJob, RowsAsked, Scope

_MOST_OPEN_JOBS = 16  # Of one board. Beyond them it helps the oldest, and begins no other.
_MOST_DEPTH = 4


@dataclass(frozen=True)
class Finished:
    """An event that says that a job can be decoded. The pipeline is done with its decoder."""

    index: int
    decoder: Decoder


class Pipeline(Task):
    """The task that runs many dense jobs at once, and gives a `Finished` event for each.

    Without a deadline, it raises `BoardsLostError` if the boards that answer hold too little.
    """

    needs_turn = True

    def __init__(
        self,
        master: Master,
        bands: list[tuple[list[BoardState], list[int]]],
        prepare: Callable[[int], tuple[Decoder, DenseFeed]],
        options: JobOptions,
    ) -> None:
        """Prepare to run jobs, given each band's boards and the indices of its jobs.

        Jobs begin in the order of their indices, and `prepare` is called with each index then.
        """
        super().__init__(master)
        self.started_at = self.ended_at = 0.0
        # By slot, any shuffle id that a board reported against our belief. It ends the task.
        self.unexpected_shuffle_ids: dict[int, int] = {}
        self.open_jobs: dict[int, OpenJob] = {}  # By index.
        self._prepare = prepare
        self._options = options
        self._count = self._left = sum(len(indices) for _, indices in bands)
        self._lanes: dict[BoardState, Lane] = {}
        for boards, indices in bands:
            unopened = deque(indices)
            for board in boards:
                is_silent = not board.online or board.heard_at < board.missed_at
                self._lanes.setdefault(board, Lane(board, is_silent)).unopened.append(unopened)
        self._air_asked = 0.0  # The air time of all requests so far, with their results.
        self._air_free_at = 0.0  # When a shared link should have carried them.
        self._hedge_at = math.inf  # When idle boards may next repeat the work of others.
        self._silence = SilenceCheck(master)

    def start(self, now: float) -> None:
        self.started_at = self._progress_at = now
        self._hand_out(now)

    def receive(self, message: Message, now: float) -> None:
        lane, kind = self._lanes.get(message.sender), message.kind
        if lane is None or lane.failure is not None or message.is_routine:
            return
        if kind == messages.HELLO:
            lane.write_off()  # It has restarted or reconnected, and may have missed its requests.
        elif kind in (messages.RESULT, slices.PARTIAL):
            request = lane.recent.get(message.fields.job)
            if request is None or not self._on_results(lane, request, message, now):
                return
        elif kind == messages.REPLY and message.fields.answers == messages.RUN:
            if (request := lane.recent.get(message.fields.ticket)) is None:
                return
            self._on_refusal(lane, request, message.fields.status, message.fields.detail)
            self._start_timer(lane, now)
        else:
            return
        self._hand_out(now)

    def tick(self, now: float) -> None:
        awaited = (board for board, lane in self._lanes.items() if lane.requests)
        if self._silence.are_gone(awaited, self._progress_at, now, self._options.patience):
            self._progress_at = -math.inf
        for lane in self._lanes.values():
            if now < lane.timer.due:
                continue
            if self.master.may_repeat(now):
                lane.timer.note_silence()
                lane.write_off()
            else:
                self._start_timer(lane, now)
        self._hand_out(now)

    def end(self) -> None:
        seconds = self.ended_at - self.started_at
        least = LEAST_TRIPS_FOR_PACE * self.master.round_trip
        for lane in self._lanes.values():
            if seconds > least and lane.latest is not None and not lane.work_done:
                lane.board.missed_at = self.ended_at
            if lane.requests and not lane.requests[-1].is_unbroken:
                self.master.send(lane.board, messages.STOP, job=lane.requests[-1].number)
        if self.done and seconds > least * self._count:
            done = {own.board: (own.work_done, own.heard_at) for own in self._lanes.values()}
            note_paces(done, self.started_at)

    def _on_results(self, lane: Lane, request: RowsAsked, message: Message, now: float) -> bool:
        """Take a frame of results. Say whether it leaves a board free, or a job changed."""
        job, assignment = request.job, request.assignment
        decoder, share, end = job.decoder, assignment.share, int(request.indices[-1]) + 1
        if message.fields.shuffle_id != assignment.shuffle_id:
            self.unexpected_shuffle_ids[assignment.slot] = message.fields.shuffle_id
            return True
        if (sums := results.read(message, share, job.feed.batch, decoder.whole, end)) is None:
            self.master.traffic.bad_frames += 1
            return False
        rows, values, finished, is_last = sums
        if finished != decoder.whole:
            assignment.unfinished_rows.update(rows.tolist())
        if not job.is_finished and (fresh := decoder.add(rows, values, finished)):
            self._progress_at = now
            if self._options.tells_arrivals:
                self.events.append(Arrival(now - self.started_at, lane.board.number, fresh))
        lane.work_done += values.size * share.row_work
        lane.has_vectors |= lane.latest is not None and request.number == lane.latest.number
        lane.gap = now - max(lane.heard_at, request.sent_at)
        lane.heard_at, lane.is_silent = now, False
        lane.timer.note_progress()
        request.air = max(0, request.air - job.pacing.usual_air(len(rows), len(rows)))
        # A board answers in order, so nothing more will come for the requests before this one.
        over = lane.requests.index(request) + is_last if request in lane.requests else 0
        lane.drop_requests(over)
        if is_finished := not job.is_finished and decoder.complete():
            self._finish(job)
        self._start_timer(lane, now)
        return bool(over or is_finished or lane.is_idle)

    def _on_refusal(self, lane: Lane, request: RowsAsked, status: int, detail: int) -> None:
        if status != messages.NO_VECTOR:
            self._fail(lane, request.assignment.shard, status)
        elif request in lane.requests:
            lane.drop_requests(lane.requests.index(request) + 1)
            lane.is_silent = False
            if request is lane.latest:
                lane.parts = detail

    def _fail(self, lane: Lane, shard: int, status: int) -> None:
        """Go on without a board, and forget that it held its shard."""
        lane.failure = refusals.reason(lane.board.explain(status))
        lane.board.held.pop(shard, None)
        lane.write_off()

    def _finish(self, job: OpenJob) -> None:
        job.is_finished, self._left = True, self._left - 1
        del self.open_jobs[job.index]
        self.events.append(Finished(job.index, job.decoder))
        for board in job.assignments:
            self._lanes[board].jobs.remove(job)

    def _hand_out(self, now: float) -> None:
        """After any event: end the task, or give work to the boards and set the next wake-up."""
        give_up_at = min(self._options.stop_at, self._progress_at + self.master.timeout)
        is_going = self._left and not self.unexpected_shuffle_ids and now < give_up_at
        if is_going:
            self._hedge_at = math.inf
            self._fill_lanes(now)
            self._relieve_late_boards(now)
            self._hedge(now)
        if is_going and any(lane.requests for lane in self._lanes.values()):
            due = min(lane.timer.due for lane in self._lanes.values())
            self.wake_at = min(due, self._hedge_at, give_up_at)
        elif not self._left or self.unexpected_shuffle_ids or self._options.stop_at < math.inf:
            self.done, self.ended_at = True, now
        else:
            self.ended_at = now
            raise too_few_answered(self._needed(), self.master.timeout)

    def _fill_lanes(self, now: float) -> None:
        """Give the boards a request each in turn, until none has both room and work."""
        free = list(self._lanes.values())
        while free:
            free = [lane for lane in free if lane.has_room() and self._give_work(lane, now)]

    def _relieve_late_boards(self, now: float) -> None:
        """Give the rows of late boards to others, if the work and the air are about to run out."""
        if not any(lane.jobs and lane.has_room() for lane in self._lanes.values()):
            return
        earliest = self._air_free_at - 2 * self.master.round_trip
        for lane in self._lanes.values():
            if (at := max(lane.late_at, earliest)) > now:
                self._hedge_at = min(self._hedge_at, at)
            else:
                lane.stop_relying()
                self._fill_lanes(now)

    def _give_work(self, lane: Lane, now: float) -> bool:
        """Ask a board for any rows that no other has been asked for, and say if it was."""
        if lane.is_silent:  # It is asked for something, to find out whether it is back.
            return self._offer(lane, self._jobs_of(lane), Scope.ALL, now)
        return self._offer(lane, self._jobs_of(lane), Scope.OWN, now) or (
            lane.is_idle and self._offer(lane, iter(lane.jobs), Scope.UNASKED, now)
        )

    def _hedge(self, now: float) -> None:
        """Have idle boards repeat the work of all others, as far as the link has time for it."""
        round_trip = self.master.round_trip
        idle = [own for own in self._lanes.values() if own.jobs and own.is_idle]
        # Each lot of repeats may take a round trip of air, so that it soon clears.
        is_quiet = now >= self._air_free_at + round_trip or not any(
            lane.requests for lane in self._lanes.values()
        )
        most = round_trip + (self._air_asked if is_quiet else 0)
        for lane in idle:
            if self._air_asked > most and self.master.link.shared:
                self._hedge_at = min(self._hedge_at, max(self._air_free_at, now) + round_trip)
            elif lane.failure is None:
                self._offer(lane, iter(lane.jobs), Scope.ALL, now)

    def _jobs_of(self, lane: Lane) -> Iterator[OpenJob]:
        """Yield a board's open jobs from the oldest, and then begin new ones."""
        yield from lane.jobs
        while len(lane.jobs) < _MOST_OPEN_JOBS and any(lane.unopened):
            index = min(filter(None, lane.unopened), key=lambda band: band[0]).popleft()
            job = self.open_jobs[index] = OpenJob(self.master, index, *self._prepare(index))
            for board in job.assignments:
                self._lanes[board].jobs.append(job)
                if self._lanes[board].is_silent:
                    job.release(board)
            yield job

    def _offer(self, lane: Lane, jobs: Iterator[OpenJob], scope: Scope, now: float) -> bool:
        """Ask a board for rows of the first of these jobs that has any for it; say if one had."""
        for job in jobs:
            shard = job.assignments[lane.board].shard
            if not lane.board.trusted:
                lane.failure = "gave wrong results"
                lane.write_off()
            elif shard not in lane.board.held:
                self._fail(lane, shard, messages.NO_SHARD)
            if lane.failure is not None:
                return False
            if len(indices := job.choose(lane.board, scope)):
                self._ask(lane, job, indices, scope, now)
                return True
        return False

    def _ask(self, lane: Lane, job: OpenJob, indices: Ints, scope: Scope, now: float) -> None:
        assignment, pacing, latest = job.assignments[lane.board], job.pacing, lane.latest
        if latest is not None and latest.job is job:
            number = latest.number  # The board keeps the parts of the vectors that it has.
        else:
            # A board takes no job that is older than its last, so an old one gets a new number.
            is_newest = latest is None or frames.is_newer(job.number, latest.number)
            number = job.number if is_newest else self.master.serial()
            lane.has_vectors, lane.parts = False, None
        # Repeated work must be easy to stop.
        is_unbroken = scope is not Scope.ALL and pacing.may_run_unbroken(assignment, len(indices))
        frame_rows = pacing.most_rows if is_unbroken else assignment.frame_rows
        air = pacing.usual_air(len(indices), frame_rows)
        if not lane.has_vectors:
            air += job.feed.copy_time()
            job.feed.send(number, assignment, lane.parts)
        spans = messages.pack_words(results.spans(indices, assignment.share))
        if is_unbroken and pacing.fits_one_frame(assignment, len(indices)):
            frame_rows, spans = 0, b""
        rows = RowRequest(frame_rows, slices.BY_ROWS, 0, spans, is_unbroken)
        job.feed.ask(number, assignment, rows, lane.has_vectors)

        request = RowsAsked(
            number, job, assignment, indices, now, air, is_unbroken, not lane.is_silent
        )
        self._air_asked += air
        self._air_free_at = now + min(max(self._air_free_at - now, 0), self._air_owed(lane)) + air
        lane.add(request)
        sharers = self.master.link.sharers(len(self._lanes))
        busy = max(pacing.work_time(assignment, len(indices)), sharers * air)
        lane.depth = min(1 + math.ceil(self.master.round_trip / busy), _MOST_DEPTH)
        if lane.timer.due == math.inf or len(lane.requests) > 1:
            self._start_timer(lane, now)

    def _air_owed(self, lane: Lane) -> float:
        """Return the air time of the unanswered requests on the medium that a board uses."""
        lanes = self._lanes.values() if self.master.link.shared else [lane]
        return sum(request.air for own in lanes for request in own.requests)

    def _start_timer(self, lane: Lane, now: float) -> None:
        if not lane.requests:
            lane.timer.due = math.inf
            return
        request = lane.requests[0]
        pacing, assignment = request.job.pacing, request.assignment
        step = pacing.work_time(assignment, len(request.indices)) if request.is_unbroken else 0
        wait = assignment.usual_wait + 2 * step + self._air_owed(lane)
        # No single lost frame can silence several requests. So a board that has been working is
        # likely behind a late frame, and writing them off would waste them all.
        is_likely_late = len(lane.requests) > 1 and lane.work_done > 0
        patience = LONGEST_BACKOFF if is_likely_late else min(3 * lane.gap, LONGEST_BACKOFF)
        lane.timer.start(now, max(wait, patience))

    def _needed(self) -> list[BandAssignment]:
        """Return an assignment of each board whose rows could still have helped."""
        needed: dict[BoardState, BandAssignment] = {}
        for job in self.open_jobs.values():
            for board, assignment in job.assignments.items():
                if job.decoder.wanted(assignment.share.rows).any():
                    assignment.failure = self._lanes[board].failure
                    needed.setdefault(board, assignment)
        return sorted(needed.values(), key=lambda own: own.slot)
