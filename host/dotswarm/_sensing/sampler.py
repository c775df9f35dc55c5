"""Schedules a stream of windows without gaps, and fetches each window from the boards."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from dotswarm._common.errors import BoardError
from dotswarm._common.wording import counted
from dotswarm._compression import check_error, values_of
from dotswarm._compression.grid import grid_for
from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session
from dotswarm._core.shards import ShardHandle
from dotswarm._numeric.arrays import Array
from dotswarm._pooling.attendance import Attendance
from dotswarm._pooling.board_group import BoardGroup
from dotswarm_protocol import sensing

from .buffers import BACKLOG_SECONDS
from .capture import Capture, Piece, ScheduledWindow
from .report_schedule import ReportSchedule
from .sampling import Sampling
from .sensor_boards import ModelShards, SensorBoards
from .warning_log import WarningLog

_log = logging.getLogger(__name__)

_LEAD_SECONDS = 0.02  # From the request for the first window to its start, beside the link's delay.


_Result = TypeVar("_Result")

# A board samples for one stream at a time. This has the number of each session's latest.
_latest_streams: WeakKeyDictionary[Session, int] = WeakKeyDictionary()


@dataclass(frozen=True)
class Window:
    """One window that the boards have sampled, and still hold."""

    time: float  # Of its start, in seconds since 1970.
    number: int  # It starts so many hops after the first window.
    data: int  # The number by which the boards know it.
    ready: list[BoardState]  # The boards that sampled it whole.
    attendance: Attendance  # Those boards, less any that fail while it is fetched or pooled.
    pieces: dict[BoardState, list[Piece]]  # What the boards sent of it unasked.
    # By name: the cause, for each board that is online but whose sensor could not be read. A board
    # that is neither here nor in `ready` is missing.
    unreadable: dict[str, str]
    lost: dict[str, int]  # By name: the samples that a board has lost since its last window.
    verdicts: dict[BoardState, bytes]  # The tails of the ready boards' reports.


class Sampler:
    """Fetches windows from a group's boards, which may come and go.

    It takes its own turns at the boards, one for each window, so other calls can come in between.
    """

    def __init__(
        self,
        group: BoardGroup,
        views: Sequence[int],
        sampling: Sampling,
        model_shards: ModelShards | None = None,
        sends_samples: bool = False,
        is_quiet: bool = False,
    ) -> None:
        """Set up the boards of `views`, or raise if none of them can sample.

        With `sends_samples`, the boards compute no features, and send their samples instead.
        With `is_quiet`, they mostly report only the windows in which their watches find something.
        """
        self._group, self._session, self._backend = group, group.session, group.session.backend
        self._sampling = sampling
        self._sends_samples = sends_samples
        self._report_schedule = ReportSchedule(sampling) if is_quiet else None
        self._warnings = WarningLog()
        self._boards = SensorBoards(
            group, views, sampling, model_shards, sends_samples, self._warnings
        )
        self.channels = self._boards.channels  # Of each board that has been set up.
        self.buffer_handle = self._boards.buffer_handle  # It starts with the window's features.
        self.lost = Counter[str]()  # The samples that each board has lost so far, by name.
        self._stream = self._number = 0
        self._epoch: float | None = None  # When window 0 starts, on the master's clock.

    def windows(
        self, process: Callable[[Window], _Result], error: float | None = None
    ) -> Generator[_Result, None, None]:
        """Yield what `process` makes of each window, until a replayed file ends.

        `process` runs while the boards still hold the window. If an `error` is given, each board
        sends the window's features or samples, compressed within that error.
        """
        sending, grid = sensing.NOTHING, (0, 0)
        if error is not None:
            sending = sensing.ITS_SAMPLES if self._sends_samples else sensing.ITS_FEATURES
            grid = grid_for(check_error(error), 4)
        fields = {"sending": sending, "multiplier": grid[0], "exponent": grid[1]}
        self._stream = self._number = 0
        while True:
            with self._session.turn():
                self._boards.repair()
                self._start_stream(fields)
                if (window := self._capture(fields)) is None:
                    return
                result = process(window)
            yield result

    def features(self, window: Window) -> dict[BoardState, Array]:
        """Return a window's features by board, downloading any that its board did not deliver."""
        rows = {b: self.received(window, b, self._sampling.features) for b in window.ready}
        wanted: dict[ShardHandle, dict[BoardState, int]] = {}
        for board in [board for board, row in rows.items() if np.isnan(row).any()]:
            wanted.setdefault(self._boards.buffer_handle(board), {})[board] = rows.pop(board).nbytes
        for handle, sizes in wanted.items():
            with suppress(BoardError):  # No board is left.
                read = self._group.download(window.attendance, handle, sizes)
                rows |= {board: np.frombuffer(data, "<f4") for board, data in read.items()}
        return rows

    def received(self, window: Window, board: BoardState, each: int) -> Array:
        """Decompress the floats that a board sent for a window, with NaN for any that were lost.

        `each` is the number of floats in a channel.
        """
        values = np.full(self.channels[board] * each, np.nan, np.float32)
        for first, length, payload in window.pieces.get(board, ()):
            with suppress(ValueError):  # It is damaged, or does not fit.
                values[first : first + length] = values_of(payload, length, 4)
        return values

    def _start_stream(self, sending: dict[str, int]) -> None:
        """Have every board sample for this stream, or for a new one if another came between."""
        session, is_first = self._session, not self._stream
        if is_first or _latest_streams[session] != self._stream:
            self._stream = _latest_streams[session] = _latest_streams.get(session, 0) + 1
            self._epoch = None
        self._boards.start_stream(self._stream, sending, is_first)

    def _capture(self, sending: dict[str, int]) -> Window | None:
        """Fetch the next window, or return None if a replayed file has ended."""
        boards = self._boards.working()
        unstreamed = [board for board in boards if not self._boards.can_stream(board)]
        scheduled = self._schedule(is_afresh=bool(unstreamed))
        senses = {b: self._boards.sense_fields(b, scheduled.number) | sending for b in unstreamed}
        time = self._backend.wall_time() + scheduled.start - self._backend.now()
        reports = self._report_schedule
        excused = (
            reports.excused(boards, scheduled.number)
            if reports and not scheduled.is_afresh
            else set()
        )
        capture = Capture(self._session.master, boards, scheduled, senses, excused)
        self._session.run(capture)
        if reports:
            reports.learn(capture)
        if capture.taken:
            raise BoardError(
                f"Another program has taken board {capture.taken[0]} over. Run one at a time."
            )
        if capture.source_ended:
            return None
        self._log_faults(capture)
        ready, faults = capture.ready, self._boards.unreadable | capture.unreadable
        unreadable = {board.name: cause for board, cause in faults.items() if board.online}
        lost = {board.name: count for board, count in capture.lost.items()}
        return Window(
            time=time,
            number=scheduled.number,
            data=capture.data,
            ready=ready,
            attendance=Attendance(ready),
            pieces=capture.pieces,
            unreadable=unreadable,
            lost=lost,
            verdicts=capture.verdicts,
        )

    def _schedule(self, is_afresh: bool) -> ScheduledWindow:
        """Choose the next window. Those that are older than the boards' backlog are skipped."""
        sampling, now = self._sampling, self._backend.now()
        soonest = now + _LEAD_SECONDS + 2 * self._session.master.round_trip
        if is_afresh or self._epoch is None:
            self._epoch, is_afresh = soonest - self._number * sampling.hop_seconds, True
        start = self._epoch + self._number * sampling.hop_seconds
        if now > start + sampling.seconds + BACKLOG_SECONDS:
            skipped = math.ceil((soonest - start) / sampling.hop_seconds)
            self._number, start = self._number + skipped, start + skipped * sampling.hop_seconds
            is_afresh = True
            self._warnings.warn_once(
                f"Windows were skipped, since the link or this program fell over {BACKLOG_SECONDS} "
                "s behind the boards. If that keeps happening, choose a longer --hop."
            )
        self._number += 1
        return ScheduledWindow(self._stream, self._number - 1, start, sampling, is_afresh)

    def _log_faults(self, capture: Capture) -> None:
        """Log what went wrong in a window, unless the user has been told already."""
        if not capture.ready and (cause := self._backend.diagnose()):
            self._warnings.warn_once(cause)
        for board, failure in capture.failures.items():
            self._warnings.warn_once(f"Board {board} {failure}.")
        for board, count in capture.lost.items():
            before = self.lost[board.name]
            self.lost[board.name] += count
            if not before or len(str(before + count)) > len(str(before)):  # At each power of ten.
                _log.warning(
                    "Board %s has lost %s so far, or taken them late. Lower --rate, or read its "
                    "sensor in blocks.",
                    board,
                    counted(before + count, "sample"),
                )


def boards_with_sensors(session: Session) -> list[str]:
    """Return the names of the fleet's boards that have a sensor, online or not."""
    return [board.name for board in session.master.roster.boards if "sensors" in board.roles]


def sensing_group(session: Session) -> BoardGroup:
    """Return a group of all the fleet's boards that have a sensor, or raise if none has."""
    session.check_open()
    boards = session.master.roster.boards
    if names := boards_with_sensors(session):
        return BoardGroup(session, names, "gather")
    raise BoardError(
        f"None of the {counted(len(boards), 'board')} on {session.backend.location} has a sensor. "
        "Flash them with --adc or --sensor, or give a simulated fleet a file: "
        "emulator://?replay=signal.csv."
    )
