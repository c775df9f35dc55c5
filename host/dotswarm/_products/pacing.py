"""How a job uses its link: the size of frames, the length of waits, and when spare rows flow."""

import math
from dataclasses import dataclass

from dotswarm._coding.plan import Plan
from dotswarm._core.master import Master
from dotswarm._core.roster import BoardState
from dotswarm_protocol import frames, messages, slices

from .feeds import Feed

_MOST_FRAMES = 128  # From one board in one job.
_LONGEST_STEP = 0.005  # A board hears nothing while it computes a frame.
_MACHINE_CODE_GAIN = 4  # Over viper, for 8 bits: 3.2 on RV32, and 5 on Xtensa.
_LEAST_ASKED_BYTES = 4 * messages.MAX_BATCH
_RESULT_OVERHEAD = messages.RESULT_VALUES_AT + frames.CHECKSUM_BYTES


@dataclass(frozen=True)
class Pace:
    """What to expect of one board."""

    frame_rows: int
    trip_rows: int  # That it does in a round trip.
    patience: float  # How long its silence means nothing.


class Pacing:
    def __init__(self, master: Master, feed: Feed, plan: Plan, passes: int) -> None:
        """With `passes`, each row comes as so many partial sums."""
        self._master, self._feed, self._passes = master, feed, max(1, passes)
        link, value_bytes = master.link, 4 * feed.batch
        self._sharers = link.sharers(len(feed.assignments))
        kind = slices.PARTIAL if passes else messages.RESULT
        self._most_rows = messages.tail_room(kind, feed.frame_bytes) // value_bytes
        self.most_asked: int | None = None  # Rows in one request, where a queue can overflow.
        if link.in_flight:
            each = max(_LEAST_ASKED_BYTES, link.in_flight // self._sharers)
            self._most_rows = self.most_asked = min(self._most_rows, each // value_bytes)
        self._frame_cost = self._sharers * link.air_time(1, _RESULT_OVERHEAD)
        self.first_air = feed.air_time() + 2 * self._frame_cost
        # A link that has been idle for so long has lost a frame, or waits for a slow board.
        self.idle_time = 1.5 * master.round_trip + self.air(self._most_rows)

        spare = self.air(plan.coded_rows - plan.source_rows) * self._sharers / len(feed.assignments)
        work = max(len(h.share.rows) * self._row_time(b) for b, h in feed.assignments.items())
        # Sent unasked, spare rows save a round trip whenever a frame is lost or late.
        self.spares_are_cheap = spare + work < master.round_trip
        # But on a busy medium they delay the very rows that they stand for.
        self.spares_are_costly = link.shared and spare > max(master.round_trip, work)

    def prefers_one_frame(self) -> bool:
        """Two frames from a board are less often both lost, but on a quick link they cost more."""
        most = max(len(assignment.share.rows) for assignment in self._feed.assignments.values())
        fits = self._feed.batch == 1 and most <= self._most_rows
        return self.spares_are_cheap and fits and self._frame_cost > self._master.best_round_trip

    def air(self, rows: int) -> float:
        """Return the air time of a frame of results, at most."""
        return self._master.link.air_time(1, _RESULT_OVERHEAD + 4 * self._feed.batch * rows)

    def of(self, board: BoardState) -> Pace:
        assignment, round_trip = self._feed.assignments[board], self._master.round_trip
        held, row_time = len(assignment.share.rows), self._row_time(board) / self._passes
        # More frames let the job stop sooner, but each costs every board air time.
        count = math.sqrt(held * row_time / self._frame_cost) if self._frame_cost else math.inf
        rows = math.ceil(held / min(max(count, 1), _MOST_FRAMES / self._passes))
        rows = max(1, min(rows, self._most_rows, int(_LONGEST_STEP / row_time)))
        air = self._sharers * self.air(rows)
        patience = 2 * round_trip + 4 * rows * row_time + 2 * air
        patience += 8 * assignment.lead_work / self._speed(board)
        return Pace(rows, int(round_trip / max(row_time * self._passes, air / rows)), patience)

    def _row_time(self, board: BoardState) -> float:
        return self._feed.assignments[board].share.row_work * self._feed.batch / self._speed(board)

    def _speed(self, board: BoardState) -> float:
        """A board times its dense product, but sparse rows and gradients always run as viper."""
        is_slower = board.info.kernel == "machine" and self._feed.kind != messages.RUN
        return board.info.speed / (_MACHINE_CODE_GAIN if is_slower else 1)
