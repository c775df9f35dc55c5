"""How a job uses its link: the size of frames, the length of waits, and when spare rows flow."""

import math

from dotswarm._coding.plan import Plan
from dotswarm._core.master import Master
from dotswarm._core.roster import BoardState
from dotswarm_protocol import frames, messages, slices

from .band_assignment import BandAssignment
from .feeds import Feed

_MOST_FRAMES = 128  # From one board in one job.
_LONGEST_STEP = 0.005  # A board hears nothing while it computes a frame.
# Over viper, for one vector of 8 bits, the gain is 3.2 on RV32 and 5 on Xtensa. This sizes only
# frames and waits, so one figure does for both. The `faults` role, which is counted on RV32, has 3.
_MACHINE_CODE_GAIN = 4
_FAST_KERNELS = "machine", "numpy"  # The emulator's stand for machine code.
_LEAST_ASKED_BYTES = 4 * messages.MAX_BATCH
_RESULT_OVERHEAD = messages.RESULT_VALUES_AT + frames.CHECKSUM_BYTES
USUAL_VALUE_BYTES = 3  # Of a result, once it is packed.
# An unbroken job cannot be stopped. A longer one gains little, as a round trip is small beside it.
_LONGEST_UNBROKEN, _MOST_UNBROKEN_TRIPS = 0.1, 8
LEAST_TRIPS_FOR_PACE = 4  # A shorter job times the link, and says nothing of the boards' paces.
_WEIGHT_OF_A_JOB = 0.3  # In a board's pace, since one job may be a fluke.


class Pacing:
    """The sizes and times of one job, worked out from the link and the boards' speeds.

    Spare rows are those that a code holds beyond the matrix's own. docs/architecture.md explains
    the three ways in which they flow.
    """

    def __init__(self, master: Master, feed: Feed, plan: Plan, passes: int) -> None:
        """Work out a job's pacing, for `passes` partial sums a row, or with 0 for whole rows."""
        self._master, self._feed, self._passes = master, feed, max(1, passes)
        link, value_bytes, boards = master.link, 4 * feed.batch, len(feed.assignments)
        self._sharers = link.sharers(boards)
        kind = slices.PARTIAL if passes else messages.RESULT
        self.most_rows = messages.tail_room(kind, feed.frame_bytes) // value_bytes
        self.most_asked: int | None = None  # Rows in one request, where a queue can overflow.
        if link.in_flight:
            each = max(_LEAST_ASKED_BYTES, link.in_flight // self._sharers)
            self.most_rows = self.most_asked = min(self.most_rows, each // value_bytes)
        self._frame_cost = self._sharers * link.air_time(1, _RESULT_OVERHEAD)
        self.first_air = feed.air_time() + 2 * self._frame_cost
        # A link that has been idle for this long has lost a frame, or waits for a slow board.
        self.idle_time = 1.5 * master.round_trip + self.air(self.most_rows)

        spare = self.air(plan.coded_rows - plan.source_rows) * self._sharers / boards
        work = max(len(own.share.rows) * self._row_time(own) for own in feed.assignments)
        # Sent unasked, spare rows save a round trip whenever a frame is lost or late.
        self.spares_are_cheap = spare + work < master.round_trip
        # But on a busy medium they delay the very rows that they stand for.
        self.spares_are_costly = link.shared and spare > max(master.round_trip, work)

    def prefers_one_frame(self) -> bool:
        """Say whether each board should send all its rows in one frame.

        With two frames, a loss takes only half of a board's rows. One is preferred where a further
        frame from each board would take longer than asking again.
        """
        most = max(len(own.share.rows) for own in self._feed.assignments)
        fits = self._feed.batch == 1 and most <= self.most_rows
        return self.spares_are_cheap and fits and self._frame_cost > self._master.best_round_trip

    def fits_one_frame(self, assignment: BandAssignment, rows: int) -> bool:
        """Say whether so many rows are a board's whole shard, which one frame can carry."""
        is_all = assignment.is_whole_shard and rows == len(assignment.share.rows)
        return is_all and self._feed.batch == 1 and rows <= self.most_rows

    def air(self, rows: int) -> float:
        """Return the seconds that one frame with the results of `rows` rows takes on the link."""
        return self._master.link.air_time(1, _RESULT_OVERHEAD + 4 * self._feed.batch * rows)

    def usual_air(self, rows: int, frame_rows: int) -> float:
        """Return the likely air time of the results of `rows` rows, at `frame_rows` a frame."""
        count = math.ceil(rows / frame_rows)
        size = count * _RESULT_OVERHEAD + USUAL_VALUE_BYTES * self._feed.batch * rows
        return self._master.link.air_time(count, size)

    def work_time(self, assignment: BandAssignment, rows: int) -> float:
        """Return the seconds of a board's arithmetic for so many rows."""
        return rows * self._row_time(assignment)

    def may_run_unbroken(self, assignment: BandAssignment, rows: int) -> bool:
        """Say whether a board should send so many rows without reading its link meanwhile."""
        longest = min(_LONGEST_UNBROKEN, _MOST_UNBROKEN_TRIPS * self._master.round_trip)
        is_able = assignment.board.knows_job_flags and not assignment.is_streamed
        return is_able and self.work_time(assignment, rows) < longest

    def set_pace(self, assignment: BandAssignment) -> None:
        """Fill in how many rows a board should put in a frame, and how long to wait for each."""
        round_trip, held = self._master.round_trip, len(assignment.share.rows)
        row_time = self._row_time(assignment) / self._passes
        # More frames let the job stop sooner, but each costs every board air time.
        count = math.sqrt(held * row_time / self._frame_cost) if self._frame_cost else math.inf
        rows = math.ceil(held / min(max(count, 1), _MOST_FRAMES / self._passes))
        rows = max(1, min(rows, self.most_rows, int(_LONGEST_STEP / row_time)))
        air = self._sharers * self.air(rows)
        wait = 2 * round_trip + 4 * rows * row_time + 2 * air
        wait += 8 * assignment.silent_work / self._speed(assignment.board)
        assignment.frame_rows = rows
        assignment.trip_rows = int(round_trip / max(row_time * self._passes, air / rows))
        assignment.usual_wait, assignment.wait = wait, wait + self.first_air

    def _row_time(self, assignment: BandAssignment) -> float:
        return assignment.share.row_work * self._feed.batch / self._speed(assignment.board)

    def _speed(self, board: BoardState) -> float:
        """Return a board's multiply-accumulates a second in this kind of job."""
        # A board times its dense product, but sparse rows and gradients always run as viper.
        is_slower = board.info.kernel in _FAST_KERNELS and self._feed.kind != messages.RUN
        return board.info.speed / (_MACHINE_CODE_GAIN if is_slower else 1)


def note_paces(done: dict[BoardState, tuple[float, float]], started_at: float) -> None:
    """Update each board's `pace`, its speed relative to the fastest, from a finished job.

    `done` has each board's multiply-accumulates, and the time of its last result. The next load
    gives more rows to the faster boards.
    """
    rates = {
        board: work / (heard_at - started_at)
        for board, (work, heard_at) in done.items()
        if heard_at > started_at and work
    }
    fastest = max(rates.values(), default=0)
    for board, rate in rates.items():
        earlier = (board.pace or 1) ** (1 - _WEIGHT_OF_A_JOB)
        board.pace = earlier * (rate / fastest) ** _WEIGHT_OF_A_JOB
