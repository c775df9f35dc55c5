"""One band of a matrix times one batch of vectors.

Every board streams its rows in the code's order until the master can decode. Nothing is
acknowledged. A board that falls silent, or ends with gaps, is asked again for those of its rows
that could still help.
"""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from dotswarm_protocol import frames, messages

from ..coding.code import Ints
from ..coding.decoder import Decoder
from ..errors import BoardError
from ..layout import Band, Share
from ..wording import duration, listed
from . import refusals
from .core import Master, Message, Task
from .roster import Member

_MOST_FRAMES = 128  # From one board in one job.
_LONGEST_STEP = 0.005  # A board hears nothing while it computes a frame.
_MAX_BACKOFF = 0.25
_LEAST_ASKED_BYTES = 4 * messages.MAX_BATCH
_RESULT_OVERHEAD = messages.RESULT_VALUES_AT + frames.CHECKSUM_BYTES


@dataclass(frozen=True)
class Arrival:
    """`rows` coded rows came from board number `board`, `time` seconds into the product."""

    time: float
    board: int
    rows: int


@dataclass(eq=False)
class _Worker:
    member: Member
    share: Share
    frame_rows: int
    patience: float  # How long its silence means nothing.
    wait: float
    heard_at: float
    due: float = math.inf
    asked_to: int = 0  # The end of the last request, counted in the share's rows.
    lost: str | None = None  # Why it cannot help, if that is for good.


class Job(Task):
    def __init__(
        self, master: Master, shard: int, band: Band, members: list[Member], vectors: Ints
    ) -> None:
        """`members` are the boards by their place in the layout; `vectors` is columns × batch."""
        super().__init__(master)
        self.decoder = Decoder(band.plan, vectors.shape[1])
        self.started_at = self.ended_at = 0.0
        self._shard = shard
        self._shares = {members[place]: share for place, share in band.shares.items()}
        self._columns, self._batch = vectors.shape
        self._frame_bytes = master.frame_bytes(members)
        data = vectors.T.astype("<i2").tobytes()
        room = messages.tail_room(messages.VECTOR, self._frame_bytes) & ~1
        self._parts = [(at // 2, data[at : at + room]) for at in range(0, len(data), room)]
        self._most_asked: int | None = None  # Rows in one request, where the link needs pacing.
        self._workers: dict[Member, _Worker] = {}
        self._busy: set[_Worker] = set()
        self._timers: list[tuple[float, int, _Worker]] = []

    def start(self, now: float) -> None:
        self._id = self.master.serial()
        self.started_at = now
        self._send_vectors(None, have=0)
        self._hire(now)
        for worker in self._workers.values():
            if worker.lost is None:
                self._ask(worker, now)
        self._review(now)

    def receive(self, message: Message, now: float) -> None:
        worker = self._workers.get(message.sender)
        if worker is None or worker.lost is not None:
            return
        if message.kind == messages.HELLO:
            self._greet(worker, now)
        elif message.kind == messages.RESULT and message.fields[0] == self._id:
            self._collect(worker, message.fields[1], message.tail, now)
        elif message.kind == messages.REPLY and message.fields[:2] == (self._id, messages.RUN):
            self._refused(worker, *message.fields[2:], now=now)
        self._review(now)

    def tick(self, now: float) -> None:
        if now >= self._progress_at + self.master.timeout:
            raise self._failure()
        while self._timers and self._timers[0][0] <= now:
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

    def _hire(self, now: float) -> None:
        link, boards = self.master.link, self.master.link.sharers(len(self._shares))
        most_rows = messages.tail_room(messages.RESULT, self._frame_bytes) // (4 * self._batch)
        if link.in_flight:
            each = max(_LEAST_ASKED_BYTES, link.in_flight // boards)
            most_rows = self._most_asked = min(most_rows, each // (4 * self._batch))
        frame_cost = boards * link.air_time(1, _RESULT_OVERHEAD)
        vector_air = link.air_time(len(self._parts), 2 * self._columns * self._batch)
        first_air = link.copies(len(self.master.roster.members)) * vector_air + 2 * frame_cost
        self._progress_at = now + first_air
        for member, share in self._shares.items():
            row_time = self._columns * self._batch / member.board.speed
            # More frames let the job stop sooner, but each costs every board air time.
            count = math.sqrt(len(share.rows) * row_time / frame_cost) if frame_cost else math.inf
            rows = math.ceil(len(share.rows) / min(max(count, 1), _MOST_FRAMES))
            rows = max(1, min(rows, most_rows, int(_LONGEST_STEP / row_time)))
            air = frame_cost + boards * link.air_time(0, 4 * self._batch * rows)
            patience = 2 * self.master.round_trip + 4 * rows * row_time + 2 * air
            worker = _Worker(member, share, rows, patience, patience + first_air, now)
            if self._shard not in member.held:
                worker.lost = refusals.reason(messages.NO_SHARD)
            self._workers[member] = worker

    def _send_vectors(self, member: Member | None, have: int) -> None:
        for part, (first, data) in enumerate(self._parts):
            if not have >> part & 1:
                self.master.send(member, messages.VECTOR, (self._id, part, first), data)

    def _ask(self, worker: _Worker, now: float) -> None:
        """Replace the board's list of rows with those that could still help."""
        wanted = np.flatnonzero(self.decoder.wanted(worker.share.rows))[: self._most_asked]
        if not len(wanted):
            self._busy.discard(worker)
            return
        fields = self._id, self._shard, self._batch, len(self._parts), worker.frame_rows
        spans = messages.pack_words(_spans(wanted, worker.share))
        self.master.send(worker.member, messages.RUN, fields, spans)
        worker.asked_to = int(wanted[-1]) + 1
        worker.due = now + worker.wait
        if worker not in self._busy:
            self._busy.add(worker)
            self._watch(worker)

    def _watch(self, worker: _Worker) -> None:
        # A result only moves `due`; the timer catches up with it when it fires.
        heapq.heappush(self._timers, (worker.due, worker.member.address, worker))

    def _greet(self, worker: _Worker, now: float) -> None:
        if self._shard not in worker.member.held:
            self._lose(worker, messages.REBOOTED)
        elif worker in self._busy:
            self._ask(worker, now)  # It has reconnected, and may have missed its request.

    def _refused(self, worker: _Worker, status: int, detail: int, *, now: float) -> None:
        if status != messages.NO_VECTOR:
            self._lose(worker, status)
        elif worker in self._busy:
            self._send_vectors(worker.member, have=detail)
            self._ask(worker, now)

    def _lose(self, worker: _Worker, status: int) -> None:
        worker.lost = refusals.reason(status)
        worker.member.held.pop(self._shard, None)
        self._busy.discard(worker)

    def _collect(self, worker: _Worker, row: int, tail: memoryview, now: float) -> None:
        share = worker.share
        count, rest = divmod(len(tail), 4 * self._batch)
        if row < share.wide_at:
            first, low, high = row - share.narrow_at, 0, share.narrow
        else:
            first, low, high = row - share.wide_at + share.narrow, share.narrow, len(share.rows)
        if rest or not low <= first < first + count <= high:
            self.master.traffic.bad_frames += 1
            return
        values = np.frombuffer(tail, "<i4").reshape(self._batch, count).T.astype(np.int64)
        if fresh := self.decoder.add(share.rows[first : first + count], values):
            self._progress_at = now
            self.events.append(Arrival(now - self.started_at, worker.member.board.number, fresh))
        # A slow board sets its own pace, and is not asked again for keeping it.
        worker.wait = max(worker.patience, min(3 * (now - worker.heard_at), _MAX_BACKOFF))
        worker.heard_at, worker.due = now, now + worker.wait
        if first + count == worker.asked_to and worker in self._busy:
            if self.decoder.complete():
                self._busy.discard(worker)
            else:
                self._ask(worker, now)

    def _review(self, now: float) -> None:
        if self.decoder.complete():
            self.done, self.ended_at = True, now
        elif not self._busy:
            raise self._failure()
        else:
            self.wake_at = min(self._timers[0][0], self._progress_at + self.master.timeout)

    def _failure(self) -> BoardError:
        silent = f"sent nothing for {duration(self.master.timeout)}"
        causes: dict[str, list[Member]] = {}
        for worker in self._workers.values():
            if self.decoder.wanted(worker.share.rows).any():
                causes.setdefault(worker.lost or silent, []).append(worker.member)
        told = "; ".join(
            f"board {members[0]} {cause}"
            if len(members) == 1
            else f"each of boards {listed(members)} {cause}"
            for cause, members in causes.items()
        )
        return BoardError(
            f"Too few boards answered to decode the product: {told}. Check their power and "
            "link, then load the matrix again, with more redundancy if they may fail again."
        )


def vector_entries(master: Master, members: list[Member]) -> int:
    """Return the most entries that a job's vectors may have on these boards."""
    part = messages.tail_room(messages.VECTOR, master.frame_bytes(members)) // 2
    return min(part * messages.MAX_PARTS, *(member.board.vector_entries for member in members))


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
