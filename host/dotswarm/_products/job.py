"""One band of a matrix times one batch of vectors.

Every board streams its rows in the code's order until the master can decode. Nothing is
acknowledged. A board that falls silent, or ends with gaps, is asked again for those of its rows
that could still help. Where air is dear, spare rows wait until the link falls idle. With a
deadline, the job ends on time with what it has.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from dotswarm._coding.decoder import Decoder
from dotswarm._common.exports import public
from dotswarm._core import refusals
from dotswarm._core.master import Master, Message, Task
from dotswarm._core.roster import BoardState
from dotswarm_protocol import messages, slices

from . import results
from .feeds import Feed, RowRequest
from .pacing import Pacing
from .stealing import Stealing
from .workers import Awaited, Worker, failure, note_paces

_LEAST_ROUND_TRIPS = 4  # A shorter job times the link, not the boards.
_SPARES_ASKED = 1.5  # After a lull, for each row that is lacking.


@public
@dataclass(frozen=True)
class Arrival:
    """`rows` coded rows came from board number `board`, `time` seconds into the product."""

    time: float
    board: int
    rows: int


@dataclass(frozen=True)
class JobOptions:
    order: int
    slices: int  # Of a row.
    stop_at: float  # The deadline, on the master's clock.


class Job(Task):
    def __init__(self, master: Master, decoder: Decoder, feed: Feed, options: JobOptions) -> None:
        super().__init__(master)
        self.decoder = decoder
        self.started_at = self.ended_at = 0.0
        self.show_at = math.inf  # At this progress, the evidence so far is an event, once.
        self.tells_arrivals = False  # As events.
        self.shuffle_ids: dict[
            int, int
        ] = {}  # By place, any that was not expected. It ends the job.
        self._feed = feed
        self._options = options
        self._pacing = Pacing(master, feed, decoder.plan, options.slices * bool(options.order))
        self._stealing = Stealing(decoder.plan) if decoder.plan.code.steals else None
        self._reserves: deque[Worker] = deque()  # Those that have only spare rows left.
        self._idle_at = math.inf
        self._workers: dict[BoardState, Worker] = {}
        self._awaited = Awaited()
        self._may_hurry = self._pacing.spares_are_cheap

    def start(self, now: float) -> None:
        self._id = self.master.serial()
        self.started_at = now
        self._progress_at = now + self._pacing.first_air
        self._idle_at = self._progress_at + self._pacing.idle_time
        able = [
            worker for board in self._feed.assignments if (worker := self._add_worker(board, now))
        ]
        sizes = [worker.pace.frame_rows for worker in able]
        alike = bool(able) and max(sizes) <= 2 * min(sizes) and not able[0].holds_back
        unpaced = not (self._stealing or self._pacing.most_asked or self._options.order)
        is_fresh = not self.decoder.progress
        frame_rows = 0 if self._pacing.prefers_one_frame() else max(sizes, default=0)
        if alike and unpaced and is_fresh and self._feed.ask_all(self._id, frame_rows):
            for worker in able:
                self._awaited.expect(worker, len(worker.share.rows), now)
        else:
            self._feed.broadcast(self._id)
            for worker in able:
                self._feed.send(self._id, worker.board, None)
                self._ask(worker, now)
        self._review(now)

    def receive(self, message: Message, now: float) -> None:
        worker, kind, fields = self._workers.get(message.sender), message.kind, message.fields
        if worker is None or worker.lost is not None:
            return
        if kind == messages.HELLO:
            self._on_hello(worker, now)
        elif kind in (messages.RESULT, slices.PARTIAL) and fields[0] == self._id:
            if fields[2] != worker.assignment.shuffle_id:
                self.shuffle_ids[worker.assignment.slot], self.done, self.ended_at = (
                    fields[2],
                    True,
                    now,
                )
                return
            self._collect(worker, message, now)
        elif kind == messages.REPLY and fields[:2] == (self._id, self._feed.kind):
            self._refused(worker, *fields[2:], now=now)
        self._review(now)

    def tick(self, now: float) -> None:
        if now < self._give_up_at():
            for worker in self._awaited.overdue(now):
                worker.back_off()
                self._ask(worker, now)
        self._review(now)

    def end(self) -> None:
        # A short job is over before a stop could arrive, and the next job stops it anyway.
        if self._awaited and not (self.done and self._pacing.spares_are_cheap):
            self.master.send(None, messages.STOP, (self._id,))
        if (
            self.done
            and self.ended_at - self.started_at > _LEAST_ROUND_TRIPS * self.master.round_trip
        ):
            note_paces(self._workers.values(), self.started_at)

    def _add_worker(self, board: BoardState, now: float) -> Worker | None:
        """Return the board's record, unless it is known to be of no use."""
        assignment, pace = self._feed.assignments[board], self._pacing.of(board)
        wait = pace.patience + self._pacing.first_air
        worker = self._workers[board] = Worker(board, assignment, pace, wait, now)
        worker.holds_back = self._pacing.spares_are_costly and not (
            self._stealing or self._options.order
        )
        if not board.trusted:
            worker.lost = "gave wrong results"
        elif assignment.shard not in board.held:
            self._drop_worker(worker, messages.NO_SHARD)
        return None if worker.lost else worker

    def _ask(self, worker: Worker, now: float) -> int:
        """Replace the board's list of rows with those that could still help, and count them."""
        rows = worker.share.rows
        wanted = np.flatnonzero(self.decoder.wanted(rows))
        if worker.holds_back:
            wanted = wanted[~self.decoder.plan.is_spare[rows[wanted]]]
        if worker.unfinished_rows:
            wanted = wanted[~np.isin(rows[wanted], list(worker.unfinished_rows))]
        if not len(wanted):
            self._awaited.discard(worker)
            if worker.holds_back:
                self._reserves.append(worker)
            return 0
        if self._stealing:
            slot, least = worker.assignment.slot, 2 * worker.pace.frame_rows
            wanted = wanted[self._stealing.pick(slot, rows[wanted], least, worker.pace.trip_rows)]
        lacking = self.decoder.whole & ~int(
            np.bitwise_and.reduce(self.decoder.slices[rows[wanted]])
        )
        if self._pacing.most_asked and self._options.order:
            lacking &= -lacking  # One slice at a time.
            wanted = wanted[self.decoder.slices[rows[wanted]] & lacking == 0]
        wanted = wanted[: self._pacing.most_asked]
        spans = messages.pack_words(results.spans(wanted, worker.share))
        request = RowRequest(worker.pace.frame_rows, self._options.order, lacking, spans)
        self._feed.ask(self._id, worker.board, request, worker.heard_at > self.started_at)
        self._awaited.expect(worker, int(wanted[-1]) + 1, now)
        return len(wanted)

    def _ask_for_spares(self, now: float) -> None:
        lacking = _SPARES_ASKED * self.decoder.short
        while self._reserves and lacking > 0:
            worker = self._reserves.popleft()
            worker.holds_back = False
            lacking -= 0 if worker.lost else self._ask(worker, now)
        self._idle_at = now + self._pacing.idle_time

    def _on_hello(self, worker: Worker, now: float) -> None:
        if worker.assignment.shard not in worker.board.held:
            self._drop_worker(worker, messages.REBOOTED)
        elif worker in self._awaited:
            self._ask(worker, now)  # It has reconnected, and may have missed its request.

    def _refused(self, worker: Worker, status: int, detail: int, *, now: float) -> None:
        if status != messages.NO_VECTOR:
            self._drop_worker(worker, status)
        elif worker in self._awaited:
            self._feed.send(self._id, worker.board, detail)
            self._ask(worker, now)

    def _drop_worker(self, worker: Worker, status: int) -> None:
        worker.lost = refusals.reason(worker.board.explain(status))
        worker.board.held.pop(worker.assignment.shard, None)
        self._awaited.discard(worker)

    def _collect(self, worker: Worker, message: Message, now: float) -> None:
        share, decoder = worker.share, self.decoder
        sums = results.read(message, share, self._feed.batch, decoder.whole, worker.asked_to)
        if sums is None:
            self.master.traffic.bad_frames += 1
            return
        rows, values, done, is_last = sums
        worker.rows += len(rows) * done.bit_count() / self._options.slices
        if not done or (done != decoder.whole and not self._options.order):
            worker.unfinished_rows.update(rows.tolist())
            worker.gained = True
        if self._stealing:
            self._stealing.hear(worker.assignment.slot, len(rows), rows[decoder.wanted(rows)])
        if fresh := decoder.add(rows, values, done):
            self._progress_at, worker.gained = now, True
            if self.tells_arrivals:
                number = worker.board.number
                self.events.append(Arrival(now - self.started_at, number, fresh))
        self._idle_at = min(
            self._idle_at + self._pacing.air(len(rows)), now + self._pacing.idle_time
        )
        worker.hear(now)
        if is_last and worker in self._awaited:
            if decoder.complete() or decoder.slices[share.rows].min() == decoder.whole:
                self._awaited.discard(worker)
            elif worker.gained:
                self._ask(worker, now)

    def _give_up_at(self) -> float:
        return min(self._options.stop_at, self._progress_at + self.master.timeout)

    def _review(self, now: float) -> None:
        if (
            self._reserves
            and (now >= self._idle_at or not self._awaited)
            and not self.decoder.complete()
        ):
            self._ask_for_spares(now)
        hopeless = not self._awaited or now >= self._give_up_at()
        if self.decoder.complete() or (hopeless and self._options.stop_at < math.inf):
            self.done, self.ended_at = True, now
        elif hopeless:
            needed = [w for w in self._workers.values() if self.decoder.wanted(w.share.rows).any()]
            raise failure(needed, self.master.timeout)
        else:
            if self._may_hurry and 2 * len(self._awaited) <= len(self._workers):
                # In a short job, a board that is well behind most others has likely lost a frame.
                self._may_hurry = False
                for worker in self._workers.values():
                    self._awaited.hurry(worker, now + self._pacing.idle_time / 2)
            lull_at = self._idle_at if self._reserves else math.inf
            self.wake_at = min(self._awaited.wake_at, lull_at, self._give_up_at())
            if self.show_at < 1 and self.decoder.progress >= self.show_at:
                self.show_at = math.inf
                self.events.append(self.decoder.evidence())
