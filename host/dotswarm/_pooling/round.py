"""The host's part in one pooling round, in which boards compete to report each maximum."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from dotswarm._core import refusals
from dotswarm._core.master import KINDS, Master
from dotswarm._core.profiles import Peers
from dotswarm._core.requests import Failures
from dotswarm._core.resending import LEAST_POLL_WAIT, POLL_ATTEMPTS, ResendTimer
from dotswarm._core.roster import BoardState
from dotswarm._core.tasks import Message, Task
from dotswarm._numeric.arrays import Ints, Mask
from dotswarm_protocol import frames, messages, offer_tails, offers

from .schedule import MODES, RoundSpec, plan

_POLLED_AT_ONCE = 4  # Where a queue can overflow.


@dataclass(frozen=True)
class Signal:
    """An event of a bitwise round: for each of `features`, some board's key has a 1 at `bit`.

    Boards with a 0 there stop competing for those features. Bits count from the most significant.
    """

    bit: int
    features: Mask


@dataclass(eq=False)
class _Report:
    """How much of one board's report the host has heard."""

    covered: Mask  # The features for which it has given its key, or said that it is beaten.
    won: Mask  # The features that came in its partial offers.
    timer: ResendTimer = field(default_factory=lambda: ResendTimer(POLL_ATTEMPTS))


class Round(Task):
    """The task that finds each feature's largest key across the boards. `data` names the keys.

    It listens while the boards follow their schedule, and then polls each board whose report is not
    whole. The result is in `best` and `winners`.
    """

    needs_turn = True

    def __init__(
        self, master: Master, data: int, boards: list[BoardState], mode: str, spec: RoundSpec
    ) -> None:
        super().__init__(master)
        self.data = data
        self.best: Ints = np.full(spec.features, -1)
        self.winners: Ints = np.full(spec.features, -1)
        self.failures: Failures = {}
        # The keys that each board was heard to offer, and 0 for its others.
        self.offered = {board: np.zeros(spec.features, np.uint32) for board in boards}
        self.keys_heard = 0
        self.started_at = self.ended_at = 0.0
        self._mode = mode
        self._spec = spec
        nothing = np.zeros(spec.features, bool)
        self._incomplete = {board: _Report(nothing.copy(), nothing.copy()) for board in boards}
        self._to_poll: deque[BoardState] | None = None  # It is None while the schedule runs.
        self._polled: list[BoardState] = []
        self._signals: dict[int, tuple[int, int]] = {}  # By bit: the features heard, and twice.
        # Elsewhere a late signal can leave two boards contending, so the first offer may not win.
        self._exits_early = mode == "bitwise" and master.link.peers is Peers.MERGED

    @property
    def certain(self) -> bool:
        """Whether every board in the round has reported."""
        return not self._incomplete and not self.failures

    def start(self, now: float) -> None:
        master, spec, link = self.master, self._spec, self.master.link
        self._id, self.started_at = master.serial(), now
        schedule = plan(self._mode, spec, link, master.round_trip)
        absent = np.ones(spec.boards, bool)
        absent[[board.number for board in self.offered]] = False
        master.send(
            None,
            offers.POOL,
            np.packbits(absent, bitorder="little").tobytes().rstrip(b"\0"),
            round=self._id,
            data=self.data,
            mode=MODES[self._mode],
            confirm=spec.confirm,
            passes=schedule.signal_passes + schedule.offer_passes,
            boards=spec.boards,
            signal_us=round(schedule.signal_step * 1e6),
            step_us=round(schedule.step * 1e6),
            guard_us=round(schedule.guard * 1e6),
        )
        # After the last frame, the host listens for as long again as the longest report takes.
        self._idle_time = 2 * master.round_trip + link.air_time(1, spec.report_bytes()) + 1e-4
        sending = link.copies(spec.boards) * link.air_time(1, 64)
        self.wake_at = now + sending + schedule.length(spec.boards) + self._idle_time

    def receive(self, message: Message, now: float) -> None:
        board, kind, fields, tail = (
            message.sender,
            message.kind,
            message.fields,
            bytes(message.tail),
        )
        has_restarted = board in self._incomplete and board.boot != board.claimed_boot
        if not has_restarted and (board not in self.offered or not message.is_about(self._id)):
            return
        if has_restarted:
            self._give_up(board, refusals.reason(messages.REBOOTED))
        elif kind == messages.REPLY and board in self._incomplete:
            self._give_up(board, refusals.reason(board.explain(fields.status)))
        elif kind == offers.OFFER:
            try:
                self._merge(board, message)
            except frames.FrameError:
                self.master.traffic.bad_frames += 1
                return
        elif kind == offers.BLOCK:
            tail = self._acknowledge(fields.bit, tail)
            bits = np.unpackbits(np.frombuffer(message.tail, np.uint8), bitorder="little")
            self.events.append(Signal(fields.bit, bits[: self._spec.features] > 0))
        if self._to_poll is not None:
            self._poll(self._to_poll, now)
        elif kind in (offers.OFFER, offers.BLOCK):
            self.wake_at = max(self.wake_at, now + self._idle_time)
            if message.to_everyone and self.master.link.peers is Peers.RELAYED:
                self.master.send(None, KINDS[kind], tail, **fields._asdict())
        has_exited = self._exits_early and not self._spec.confirm and self.best.min() >= 0
        if has_exited or not self._incomplete:
            self.done, self.ended_at = True, now

    def tick(self, now: float) -> None:
        # Even without `confirm`, a feature on which nobody was heard must be asked for.
        if self._to_poll is None and (self._spec.confirm or (self.best < 0).any()):
            self._to_poll = deque(self._incomplete)
        if self._to_poll is not None:
            self._poll(self._to_poll, now)
        if self._to_poll is None or not self._incomplete:
            self.done, self.ended_at = True, now

    def _acknowledge(self, bit: int, signals: bytes) -> bytes:
        """Return a signal's tail as the host repeats it: with the features that have collided."""
        once, twice = self._signals.get(bit, (0, 0))
        features = int.from_bytes(signals, "little")
        _, twice = self._signals[bit] = once | features, twice | once & features
        return signals + (twice & features).to_bytes(len(signals), "little")

    def _merge(self, board: BoardState, message: Message) -> None:
        """Take in an OFFER of a board's keys: update the maxima, and note what it has sent."""
        offer = message.fields
        first, end = offer.first, offer.end
        if offer.rank != board.number or not first < end <= self._spec.features:
            raise frames.FrameError("offer out of range")
        pairs = list(offer_tails.read(message.tail, self._spec.width, first, end, offer.form))
        features, keys = np.array(pairs, np.int64).reshape(-1, 2).T
        self.keys_heard += len(pairs)
        self.offered[board][features] = keys
        best, winners = self.best[features], self.winners[features]
        better = (keys > best) | ((keys == best) & (offer.rank < winners))
        self.best[features[better]], self.winners[features[better]] = keys[better], offer.rank
        if (report := self._incomplete.get(board)) is None:
            return
        if offer.withheld == offers.PARTIAL:
            report.won[features] = True
        elif offer.withheld in (0, report.won.sum()) and not report.covered[first:end].all():
            report.covered[first:end] = True
            report.timer.note_progress()
            if report.covered.all():
                del self._incomplete[board]

    def _poll(self, to_poll: deque[BoardState], now: float) -> None:
        """Poll boards for missing reports: retry the overdue, drop the silent, start on others."""
        master, link = self.master, self.master.link
        for board in [board for board in self._polled if board in self._incomplete]:
            if now >= (timer := self._incomplete[board].timer).due:
                timer.note_silence()
                if timer.is_exhausted:
                    board.mark(online=False)
                    self._give_up(board, "did not answer the roll call")
        self._polled = [board for board in self._polled if board in self._incomplete]
        most = _POLLED_AT_ONCE if link.in_flight else self._spec.boards
        while to_poll and len(self._polled) < most:
            if (board := to_poll.popleft()) in self._incomplete:
                self._incomplete[board].timer.note_silence()  # It was silent in the schedule.
                self._polled.append(board)
        reports = link.sharers(len(self._polled)) * link.air_time(2, self._spec.report_bytes())
        # A user with very slow boards can lengthen the waits through the timeout.
        wait = max(LEAST_POLL_WAIT, master.timeout / 200, 2 * master.round_trip + reports)
        self.wake_at = math.inf
        for board in self._polled:
            report = self._incomplete[board]
            if now >= report.timer.due:
                report.timer.start(now, wait)
                first = int(report.covered.argmin())
                master.send(board, offers.POLL, round=self._id, data=self.data, first=first)
            self.wake_at = min(self.wake_at, report.timer.due)

    def _give_up(self, board: BoardState, cause: str) -> None:
        self.failures[board] = cause
        del self._incomplete[board]
