"""One band of a matrix times one batch of vectors.

Every board streams its rows in the code's order until the master can decode. Nothing is
acknowledged. A board that falls silent, or ends with gaps, is asked again for those of its rows
that could still help. With a deadline, the job ends on time with what it has.
"""

import heapq
import math
from dataclasses import dataclass, field

import numpy as np

from dotswarm_protocol import frames, messages, slices

from ..coding.code import Ints
from ..coding.decoder import Decoder
from ..errors import BoardError
from ..layout import Share
from ..wording import duration, listed
from . import refusals
from .core import Master, Message, Task
from .feeds import Feed, Holding
from .roster import Member
from .stealing import Stealing

_MOST_FRAMES = 128  # From one board in one job.
_LONGEST_STEP = 0.005  # A board hears nothing while it computes a frame.
_MAX_BACKOFF = 0.25
_LEAST_ROUND_TRIPS = 4  # A shorter job times the link, not the boards.
_TRUST = 0.3
_LEAST_ASKED_BYTES = 4 * messages.MAX_BATCH
_RESULT_OVERHEAD = messages.RESULT_VALUES_AT + frames.CHECKSUM_BYTES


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
    frame_rows: int
    trip_rows: int  # That it does in a round trip.
    patience: float  # How long its silence means nothing.
    wait: float
    heard_at: float
    due: float = math.inf
    rows: float = 0  # That it has done.
    shirked: set[int] = field(default_factory=set)  # Coded rows that it has left unfinished.
    asked_to: int = 0  # The end of the last request, counted in the share's rows.
    gained: bool = False  # Something new has come since that request.
    lost: str | None = None  # Why it cannot help, if that is for good.


class Job(Task):
    def __init__(self, master: Master, decoder: Decoder, feed: Feed, terms: Terms) -> None:
        super().__init__(master)
        self.decoder = decoder
        self.started_at = self.ended_at = 0.0
        self.show_at = math.inf  # At this progress, the evidence so far is an event, once.
        self.recipes: dict[int, int] = {}  # By place, any that was not expected. It ends the job.
        self._feed = feed
        self._terms = terms
        self._stealing = Stealing(decoder.plan) if decoder.plan.code.steals else None
        self._most_asked: int | None = None  # Rows in one request, where the link needs pacing.
        self._workers: dict[Member, _Worker] = {}
        self._busy: set[_Worker] = set()
        self._timers: list[tuple[float, int, _Worker]] = []

    def start(self, now: float) -> None:
        self._id = self.master.serial()
        self.started_at = now
        self._feed.broadcast(self._id)
        self._hire(now)
        for worker in self._workers.values():
            if worker.lost is None:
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
            self._collect(worker, (fields[1], *fields[3:]), message.tail, now)
        elif kind == messages.REPLY and fields[:2] == (self._id, self._feed.kind):
            self._refused(worker, *fields[2:], now=now)
        self._review(now)

    def tick(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now < self._give_up_at():
            worker = heapq.heappop(self._timers)[2]
            if worker in self._busy and now >= worker.due:
                worker.wait = max(worker.wait, min(2 * worker.wait, _MAX_BACKOFF))
                self._ask(worker, now)
            if worker in self._busy:
                self._watch(worker)
        self._review(now)

    def end(self) -> None:
        if self._busy:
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

    def _hire(self, now: float) -> None:
        feed, link = self._feed, self.master.link
        boards = link.sharers(len(feed.holdings))
        kind = slices.PARTIAL if self._terms.order else messages.RESULT
        most_rows = messages.tail_room(kind, feed.frame_bytes) // (4 * feed.batch)
        if link.in_flight:
            each = max(_LEAST_ASKED_BYTES, link.in_flight // boards)
            most_rows = self._most_asked = min(most_rows, each // (4 * feed.batch))
        frame_cost = boards * link.air_time(1, _RESULT_OVERHEAD)
        first_air = feed.air_time() + 2 * frame_cost
        self._progress_at = now + first_air
        passes = self._terms.slices if self._terms.order else 1
        for member, holding in feed.holdings.items():
            share = holding.share
            row_time = share.row_work * feed.batch / member.board.speed / passes
            # More frames let the job stop sooner, but each costs every board air time.
            count = math.sqrt(len(share.rows) * row_time / frame_cost) if frame_cost else math.inf
            rows = math.ceil(len(share.rows) / min(max(count, 1), _MOST_FRAMES / passes))
            rows = max(1, min(rows, most_rows, int(_LONGEST_STEP / row_time)))
            air = frame_cost + boards * link.air_time(0, 4 * feed.batch * rows)
            patience = 2 * self.master.round_trip + 4 * rows * row_time + 2 * air
            patience += 8 * holding.lead_work / member.board.speed
            trip = int(self.master.round_trip / max(row_time * passes, air / rows))
            worker = _Worker(
                member, holding, share, rows, trip, patience, patience + first_air, now
            )
            self._workers[member] = worker
            if not member.board.trusted:
                worker.lost = "gave wrong results"
            elif holding.shard not in member.held:
                self._lose(worker, messages.NO_SHARD)

    def _ask(self, worker: _Worker, now: float) -> None:
        """Replace the board's list of rows with those that could still help."""
        rows = worker.share.rows
        wanted = np.flatnonzero(self.decoder.wanted(rows))
        if worker.shirked:
            wanted = wanted[~np.isin(rows[wanted], list(worker.shirked))]
        if not len(wanted):
            self._busy.discard(worker)
            return
        if self._stealing:
            least = 2 * worker.frame_rows
            wanted = wanted[
                self._stealing.pick(worker.holding.place, rows[wanted], least, worker.trip_rows)
            ]
        lacking = self.decoder.whole & ~int(
            np.bitwise_and.reduce(self.decoder.slices[rows[wanted]])
        )
        if self._most_asked and self._terms.order:
            lacking &= -lacking  # One slice at a time.
            wanted = wanted[self.decoder.slices[rows[wanted]] & lacking == 0]
        wanted = wanted[: self._most_asked]
        fields = self._feed.request(worker.member, worker.frame_rows, self._terms.order, lacking)
        spans = messages.pack_words(_spans(wanted, worker.share))
        self.master.send(worker.member, self._feed.kind, (self._id, *fields), spans)
        worker.asked_to, worker.gained = int(wanted[-1]) + 1, False
        worker.due = now + worker.wait
        if worker not in self._busy:
            self._busy.add(worker)
            self._watch(worker)

    def _watch(self, worker: _Worker) -> None:
        # A result only moves `due`; the timer catches up with it when it fires.
        heapq.heappush(self._timers, (worker.due, worker.member.address, worker))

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

    def _collect(
        self, worker: _Worker, fields: tuple[int, ...], tail: memoryview, now: float
    ) -> None:
        share, batch, decoder = worker.share, self._feed.batch, self.decoder
        count, rest = divmod(len(tail), 4 * batch)
        if (row := fields[0]) < share.wide_at:
            first, low, high = row - share.narrow_at, 0, share.narrow
        else:
            first, low, high = row - share.wide_at + share.narrow, share.narrow, len(share.rows)
        done, is_last = fields[1:] or (decoder.whole, first + count == worker.asked_to)
        if rest or not low <= first < first + count <= high or done > decoder.whole:
            self.master.traffic.bad_frames += 1
            return
        rows = share.rows[first : first + count]
        worker.rows += count * done.bit_count() / self._terms.slices
        if not done or (done != decoder.whole and not self._terms.order):
            worker.shirked.update(rows.tolist())
            worker.gained = True
        if self._stealing:
            self._stealing.hear(worker.holding.place, count, rows[decoder.wanted(rows)])
        values = np.frombuffer(tail, "<i4").reshape(batch, count).T.astype(np.int64)
        if fresh := decoder.add(rows, values, done):
            self._progress_at, worker.gained = now, True
            self.events.append(Arrival(now - self.started_at, worker.member.board.number, fresh))
        # A slow board sets its own pace, and is not asked again for keeping it.
        if worker.gained:
            worker.wait = max(worker.patience, min(3 * (now - worker.heard_at), _MAX_BACKOFF))
        worker.heard_at, worker.due = now, now + worker.wait
        if is_last and worker in self._busy:
            if decoder.complete():
                self._busy.discard(worker)
            elif worker.gained:
                self._ask(worker, now)

    def _give_up_at(self) -> float:
        return min(self._terms.stop_at, self._progress_at + self.master.timeout)

    def _review(self, now: float) -> None:
        hopeless = not self._busy or now >= self._give_up_at()
        if self.decoder.complete() or (hopeless and self._terms.stop_at < math.inf):
            self.done, self.ended_at = True, now
        elif hopeless:
            raise self._failure()
        else:
            self.wake_at = min(self._timers[0][0], self._give_up_at())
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
