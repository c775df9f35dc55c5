"""One band of a matrix times one batch of vectors.

Every board streams its rows in the code's order until the master can decode. Nothing is
acknowledged. A board that falls silent, or ends with gaps, is asked again for those of its rows
that could still help. Where air is dear, spare rows wait until the link falls idle. With a
deadline, the job ends on time with what it has.
"""

import heapq
import itertools
import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from dotswarm_protocol import messages, slices

from ..coding.code import Ints
from ..coding.decoder import Decoder
from ..errors import BoardError
from ..layout import Share
from ..wording import duration, listed
from . import refusals, values
from .core import Master, Message, Task
from .feeds import Feed, Holding, Request
from .pacing import Pace, Pacing
from .roster import Member
from .stealing import Stealing

_QUICK_RETRIES = 2  # So many silences are taken for lost frames, and not for a slow board.
_MAX_BACKOFF = 0.25
_LEAST_ROUND_TRIPS = 4  # A shorter job times the link, not the boards.
_TRUST = 0.3
_SPARES_ASKED = 1.5  # After a lull, for each row that is lacking.


class JobError(BoardError):
    """The boards that answered do not hold enough."""


@dataclass(frozen=True)
class Arrival:
    """`rows` coded rows came from board number `board`, `time` seconds into the product."""

    time: float
    board: int
    rows: int


@dataclass(frozen=True)
class Terms:
    order: int
    slices: int  # Of a row.
    stop_at: float  # The deadline, on the master's clock.


@dataclass(eq=False)
class _Worker:
    member: Member
    holding: Holding
    share: Share
    pace: Pace
    wait: float
    heard_at: float
    due: float = math.inf
    rows: float = 0  # That it has done.
    shirked: set[int] = field(default_factory=set)  # Coded rows that it has left unfinished.
    asked_to: int = 0  # The end of the last request, counted in the share's rows.
    silences: int = 0  # Waits that have run out in this job.
    holds_back: bool = False  # Its spare rows.
    gained: bool = False  # Something new has come since that request.
    lost: str | None = None  # Why it cannot help, if that is for good.


class Job(Task):
    def __init__(self, master: Master, decoder: Decoder, feed: Feed, terms: Terms) -> None:
        super().__init__(master)
        self.decoder = decoder
        self.started_at = self.ended_at = 0.0
        self.show_at = math.inf  # At this progress, the evidence so far is an event, once.
        self.tells_arrivals = False  # As events.
        self.recipes: dict[int, int] = {}  # By place, any that was not expected. It ends the job.
        self._feed = feed
        self._terms = terms
        self._pacing = Pacing(master, feed, decoder.plan, terms.slices * bool(terms.order))
        self._stealing = Stealing(decoder.plan) if decoder.plan.code.steals else None
        self._reserves: deque[_Worker] = deque()  # Those that have only spare rows left.
        self._lull_at = math.inf
        self._workers: dict[Member, _Worker] = {}
        self._busy: set[_Worker] = set()
        self._timer_numbers = itertools.count()
        self._may_hurry = self._pacing.spares_are_cheap
        self._timers: list[tuple[float, int, _Worker]] = []

    def start(self, now: float) -> None:
        self._id = self.master.serial()
        self.started_at = now
        self._progress_at = now + self._pacing.first_air
        self._lull_at = self._progress_at + self._pacing.lull
        able = [worker for member in self._feed.holdings if (worker := self._hire(member, now))]
        sizes = [worker.pace.frame_rows for worker in able]
        alike = bool(able) and max(sizes) <= 2 * min(sizes) and not able[0].holds_back
        unpaced = not (self._stealing or self._pacing.most_asked or self._terms.order)
        is_fresh = not self.decoder.progress
        if alike and unpaced and is_fresh and self._feed.ask_all(self._id, max(sizes)):
            for worker in able:
                self._expect(worker, len(worker.share.rows), now)
        else:
            self._feed.broadcast(self._id)
            for worker in able:
                self._feed.send(self._id, worker.member, None)
                self._ask(worker, now)
        self._review(now)

    def receive(self, message: Message, now: float) -> None:
        worker, kind, fields = self._workers.get(message.sender), message.kind, message.fields
        if worker is None or worker.lost is not None:
            return
        if kind == messages.HELLO:
            self._greet(worker, now)
        elif kind in (messages.RESULT, slices.PARTIAL) and fields[0] == self._id:
            if fields[2] != worker.holding.recipe:
                self.recipes[worker.holding.place], self.done, self.ended_at = fields[2], True, now
                return
            self._collect(worker, message, now)
        elif kind == messages.REPLY and fields[:2] == (self._id, self._feed.kind):
            self._refused(worker, *fields[2:], now=now)
        self._review(now)

    def tick(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now < self._give_up_at():
            worker = heapq.heappop(self._timers)[2]
            if worker in self._busy and now >= worker.due:
                worker.silences += 1
                longer = max(worker.wait, min(2 * worker.wait, _MAX_BACKOFF))
                worker.wait = longer if worker.silences > _QUICK_RETRIES else worker.pace.patience
                self._ask(worker, now)
            if worker in self._busy:
                self._watch(worker)
        self._review(now)

    def end(self) -> None:
        # A short job is over before a stop could arrive, and the next job stops it anyway.
        if self._busy and not (self.done and self._pacing.spares_are_cheap):
            self.master.send(None, messages.STOP, (self._id,))
        if (
            self.done
            and self.ended_at - self.started_at > _LEAST_ROUND_TRIPS * self.master.round_trip
        ):
            self._note_paces()

    def _note_paces(self) -> None:
        rates = {
            worker.member: worker.rows * worker.share.row_work / (worker.heard_at - self.started_at)
            for worker in self._workers.values()
            if worker.heard_at > self.started_at and worker.rows
        }
        fastest = max(rates.values(), default=0)
        for member, rate in rates.items():
            # One job may be a fluke.
            member.pace = (member.pace or 1) ** (1 - _TRUST) * (rate / fastest) ** _TRUST

    def _hire(self, member: Member, now: float) -> _Worker | None:
        """Return the board's record, unless it is known to be of no use."""
        holding, pace = self._feed.holdings[member], self._pacing.of(member)
        wait = pace.patience + self._pacing.first_air
        worker = self._workers[member] = _Worker(member, holding, holding.share, pace, wait, now)
        worker.holds_back = self._pacing.spares_are_dear and not (
            self._stealing or self._terms.order
        )
        if not member.board.trusted:
            worker.lost = "gave wrong results"
        elif holding.shard not in member.held:
            self._lose(worker, messages.NO_SHARD)
        return None if worker.lost else worker

    def _ask(self, worker: _Worker, now: float) -> int:
        """Replace the board's list of rows with those that could still help, and count them."""
        rows = worker.share.rows
        wanted = np.flatnonzero(self.decoder.wanted(rows))
        if worker.holds_back:
            wanted = wanted[~self.decoder.plan.is_spare[rows[wanted]]]
        if worker.shirked:
            wanted = wanted[~np.isin(rows[wanted], list(worker.shirked))]
        if not len(wanted):
            self._busy.discard(worker)
            if worker.holds_back:
                self._reserves.append(worker)
            return 0
        if self._stealing:
            place, least = worker.holding.place, 2 * worker.pace.frame_rows
            wanted = wanted[self._stealing.pick(place, rows[wanted], least, worker.pace.trip_rows)]
        lacking = self.decoder.whole & ~int(
            np.bitwise_and.reduce(self.decoder.slices[rows[wanted]])
        )
        if self._pacing.most_asked and self._terms.order:
            lacking &= -lacking  # One slice at a time.
            wanted = wanted[self.decoder.slices[rows[wanted]] & lacking == 0]
        wanted = wanted[: self._pacing.most_asked]
        spans = messages.pack_words(_spans(wanted, worker.share))
        request = Request(worker.pace.frame_rows, self._terms.order, lacking, spans)
        self._feed.ask(self._id, worker.member, request, worker.heard_at > self.started_at)
        self._expect(worker, int(wanted[-1]) + 1, now)
        return len(wanted)

    def _expect(self, worker: _Worker, end: int, now: float) -> None:
        worker.asked_to, worker.gained, worker.due = end, False, now + worker.wait
        if worker not in self._busy:
            self._busy.add(worker)
            self._watch(worker)

    def _call_reserves(self, now: float) -> None:
        lacking = _SPARES_ASKED * self.decoder.short
        while self._reserves and lacking > 0:
            worker = self._reserves.popleft()
            worker.holds_back = False
            lacking -= 0 if worker.lost else self._ask(worker, now)
        self._lull_at = now + self._pacing.lull

    def _watch(self, worker: _Worker) -> None:
        # A result only moves `due`; the timer catches up with it when it fires.
        heapq.heappush(self._timers, (worker.due, next(self._timer_numbers), worker))

    def _greet(self, worker: _Worker, now: float) -> None:
        if worker.holding.shard not in worker.member.held:
            self._lose(worker, messages.REBOOTED)
        elif worker in self._busy:
            self._ask(worker, now)  # It has reconnected, and may have missed its request.

    def _refused(self, worker: _Worker, status: int, detail: int, *, now: float) -> None:
        if status != messages.NO_VECTOR:
            self._lose(worker, status)
        elif worker in self._busy:
            self._feed.send(self._id, worker.member, detail)
            self._ask(worker, now)

    def _lose(self, worker: _Worker, status: int) -> None:
        worker.lost = refusals.reason(status)
        worker.member.held.pop(worker.holding.shard, None)
        self._busy.discard(worker)

    def _collect(self, worker: _Worker, message: Message, now: float) -> None:
        share, batch, decoder = worker.share, self._feed.batch, self.decoder
        is_partial = message.kind == slices.PARTIAL
        bits = values.MOST_BITS if is_partial else message.fields[3]
        if not values.LEAST_BITS <= bits <= values.MOST_BITS:
            self.master.traffic.bad_frames += 1
            return
        count, rest = divmod(8 * len(message.tail), bits * batch)
        if (row := message.fields[1]) < share.wide_at:
            first, low, high = row - share.narrow_at, 0, share.narrow
        else:
            first, low, high = row - share.wide_at + share.narrow, share.narrow, len(share.rows)
        done, is_last = (
            message.fields[3:] if is_partial else (decoder.whole, first + count == worker.asked_to)
        )
        if rest >= 8 or not low <= first < first + count <= high or done > decoder.whole:
            self.master.traffic.bad_frames += 1
            return
        rows = share.rows[first : first + count]
        worker.rows += count * done.bit_count() / self._terms.slices
        if not done or (done != decoder.whole and not self._terms.order):
            worker.shirked.update(rows.tolist())
            worker.gained = True
        if self._stealing:
            self._stealing.hear(worker.holding.place, count, rows[decoder.wanted(rows)])
        if fresh := decoder.add(
            rows, values.unpack(message.tail, bits).reshape(batch, count).T, done
        ):
            self._progress_at, worker.gained = now, True
            if self.tells_arrivals:
                number = worker.member.board.number
                self.events.append(Arrival(now - self.started_at, number, fresh))
        self._lull_at = min(self._lull_at + self._pacing.air(count), now + self._pacing.lull)
        # A slow board sets its own pace, and is not asked again for keeping it.
        if worker.gained:
            worker.wait = max(worker.pace.patience, min(3 * (now - worker.heard_at), _MAX_BACKOFF))
        worker.heard_at, worker.due = now, now + worker.wait
        if is_last and worker in self._busy:
            if decoder.complete() or decoder.slices[share.rows].min() == decoder.whole:
                self._busy.discard(worker)
            elif worker.gained:
                self._ask(worker, now)

    def _hurry(self, now: float) -> None:
        """In a short job, a board that is well behind most others has likely lost a frame."""
        self._may_hurry = False
        for worker in self._workers.values():
            if worker in self._busy:
                worker.due = min(worker.due, now + self._pacing.lull / 2)
                self._watch(worker)

    def _give_up_at(self) -> float:
        return min(self._terms.stop_at, self._progress_at + self.master.timeout)

    def _review(self, now: float) -> None:
        if (
            self._reserves
            and (now >= self._lull_at or not self._busy)
            and not self.decoder.complete()
        ):
            self._call_reserves(now)
        hopeless = not self._busy or now >= self._give_up_at()
        if self.decoder.complete() or (hopeless and self._terms.stop_at < math.inf):
            self.done, self.ended_at = True, now
        elif hopeless:
            raise self._failure()
        else:
            if self._may_hurry and 2 * len(self._busy) <= len(self._workers):
                self._hurry(now)
            lull_at = self._lull_at if self._reserves else math.inf
            self.wake_at = min(self._timers[0][0], lull_at, self._give_up_at())
            if self.show_at < 1 and self.decoder.progress >= self.show_at:
                self.show_at = math.inf
                self.events.append(self.decoder.evidence())

    def _failure(self) -> JobError:
        silent = f"sent nothing for {duration(self.master.timeout)}"
        causes: dict[str, list[Member]] = {}
        for worker in self._workers.values():
            if self.decoder.wanted(worker.share.rows).any():
                shirked = "left rows unfinished, as `straggle` asked" if worker.shirked else None
                causes.setdefault(worker.lost or shirked or silent, []).append(worker.member)
        told = "; ".join(
            f"board {members[0]} {cause}"
            if len(members) == 1
            else f"each of boards {listed(members)} {cause}"
            for cause, members in causes.items()
        )
        answer = all(
            worker.lost and worker.member.board.online
            for worker in self._workers.values()
            if any(worker.member in members for members in causes.values())
        )
        remedy = "Call `rebalance()`" if answer else "Check their power and link"
        return JobError(f"Too few boards answered to decode the product: {told}. {remedy}.")


def _spans(wanted: Ints, share: Share) -> list[int]:
    """Cover these rows of a share with few spans of the shard: first, end, first, end, ..."""
    gaps = np.diff(wanted)
    cuts = np.flatnonzero(gaps > 1)
    # Only the widest gaps are skipped. One span is kept back, to cut narrow rows from wide.
    cuts = np.sort(cuts[np.argsort(-gaps[cuts], kind="stable")[: messages.MAX_SPANS - 2]]).tolist()
    firsts, ends = wanted[[0, *(cut + 1 for cut in cuts)]], wanted[[*cuts, -1]] + 1
    words = []
    for first, end in zip(firsts.tolist(), ends.tolist(), strict=True):
        if first < share.narrow:
            words += [share.narrow_at + first, share.narrow_at + min(end, share.narrow)]
        if end > share.narrow:
            shift = share.wide_at - share.narrow
            words += [shift + max(first, share.narrow), shift + end]
    return words
