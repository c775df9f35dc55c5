"""Has a group of boards sample without gaps, and fetches their windows as boards come and go."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from dotswarm._common.errors import BoardError, Error
from dotswarm._common.wording import counted, duration
from dotswarm._compression import check_error, values_of
from dotswarm._compression.grid import grid_for
from dotswarm._core.requests import Ask, Request
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.session import Session
from dotswarm._core.shards import ShardHandle
from dotswarm._numeric.arrays import Array
from dotswarm._pooling.attendance import Attendance
from dotswarm._pooling.board_group import BoardGroup, check_room, padded
from dotswarm_protocol import sensing

from .buffers import BACKLOG_SECONDS, Buffer
from .capture import Appointment, Capture, Piece, Probe, sensor_fault
from .excuses import Excuses
from .sampling import Sampling

_log = logging.getLogger(__name__)

_SEARCH_SECONDS = 5  # Between two calls for missing boards.
_LEAD_SECONDS = 0.02  # From the request for the first window to its start, beside the link's delay.
_RATE_SLACK = 1.1  # A sensor that waits for its next sample takes about one period to read.
_MOST_NOTES = 1000

# For inference: given a board and its count of channels, return the shards that STREAM names.
ModelShards: TypeAlias = Callable[[BoardState, int], tuple[bytes, ...]]
_Digest = TypeVar("_Digest")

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


@dataclass
class _Setup:
    """What one board holds for sampling."""

    buffer: Buffer
    handles: list[ShardHandle]  # The buffer's, and then those of any encoder, scales and watch.
    can_stream: bool  # Firmware 0.1.0 cannot: the host starts each of its windows.
    stream: int = 0  # The stream that it has been told of.


class Sampler:
    """Sets a group's boards up for sampling, and fetches their windows.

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
        self._excuses = Excuses(sampling) if is_quiet else None
        self.channels: dict[BoardState, int] = {}  # Of each board that has been set up.
        self.lost = Counter[str]()  # The samples that each board has lost so far, by name.
        self._group, self._session, self._backend = group, group.session, group.session.backend
        self._views = views
        self._sampling = sampling
        self._model_shards = model_shards
        self._sends_samples = sends_samples
        self._sending: dict[str, int] = {}  # The fields that say what a board sends of a window.
        self._setups: dict[BoardState, _Setup] = {}
        self._tried: dict[BoardState, int] = {}  # The boot in which each board was last tried.
        self._unreadable: dict[BoardState, str] = {}  # The boards whose sensors would not start.
        self._unfit: set[BoardState] = set()  # Those that cannot sample until they restart.
        self._told: set[str] = set()
        self._stream = self._number = 0
        self._epoch: float | None = None  # When window 0 starts, on the master's clock.
        self._searched_at = self._backend.now()
        with self._session.turn():
            group.require_boards(views, "sensors")
            faults = self._set_up(list(group.views))
        if not self._setups:
            raise faults[0]
        for fault in faults:
            self._tell_once(str(fault))

    def windows(
        self, digest: Callable[[Window], _Digest], error: float | None = None
    ) -> Generator[_Digest, None, None]:
        """Yield what `digest` makes of each window, until a replayed file ends.

        `digest` runs while the boards still hold the window. If an `error` is given, each board
        sends the window's features or samples, compressed within that error.
        """
        sending, grid = sensing.NOTHING, (0, 0)
        if error is not None:
            sending = sensing.ITS_SAMPLES if self._sends_samples else sensing.ITS_FEATURES
            grid = grid_for(check_error(error), 4)
        self._sending = {"sending": sending, "multiplier": grid[0], "exponent": grid[1]}
        self._stream = self._number = 0
        while True:
            with self._session.turn():
                self._repair()
                self._start_streams()
                if (window := self._capture()) is None:
                    return
                digested = digest(window)
            yield digested

    def features(self, window: Window) -> dict[BoardState, Array]:
        """Return a window's features by board, downloading any that its board did not deliver."""
        rows = {b: self.received(window, b, self._sampling.features) for b in window.ready}
        wanted: dict[ShardHandle, dict[BoardState, int]] = {}
        for board in [board for board, row in rows.items() if np.isnan(row).any()]:
            wanted.setdefault(self._setups[board].handles[0], {})[board] = rows.pop(board).nbytes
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

    def _repair(self) -> None:
        """Set up the boards that have come or restarted. At times, look for absent ones."""
        group, master, now = self._group, self._session.master, self._backend.now()
        master.given_up = {}
        names = {group.names[view] for view in self._views}
        online = [board for board in master.roster.boards if board.name in names and board.online]
        working = self._working()
        idle = [board for board in online if board not in working]
        due = [board for board in idle if self._tried.get(board) != board.boot]
        if now - self._searched_at >= _SEARCH_SECONDS and len({*working} & {*online}) < len(names):
            self._searched_at = now
            due += [board for board in idle if board not in due and board not in self._unfit]
            excused = [board.address for board in online]
            self._backend.post(partial(master.ask_for_hello, None, excused))
        if due:
            self._tried |= {board: board.boot for board in due}
            if any(board not in group.views for board in due):
                known = group.views
                group.find(self._views)
                # A board that is silent for now keeps its place, unless another has taken it.
                kept = {b: view for b, view in known.items() if group.names[view] == b.name}
                group.views = kept | group.views
            for fault in self._set_up([board for board in due if board in group.views]):
                self._tell_once(str(fault))

    def _working(self) -> list[BoardState]:
        """Return the group's boards that still hold what was set up."""
        return [
            board
            for board, setup in self._setups.items()
            if setup.handles[0].shard in board.held and board in self._group.views
        ]

    def _set_up(self, boards: list[BoardState]) -> list[Error]:
        """Upload a buffer and any model to each of some boards; return the errors of the rest."""
        for board in boards:
            self._forget(board)
        if not boards:
            return []
        probe = Probe(self._session.master, boards)
        self._session.run(probe)
        self._tried |= {board: board.boot for board in boards}
        self._unreadable |= probe.unreadable
        faults, buffers = [], {}
        contents: dict[BoardState, tuple[int | bytes, ...]] = {}
        for board in boards:
            try:
                buffers[board], model = self._contents(board, probe)
                contents[board] = buffers[board].size, *model
            except Error as fault:
                faults.append(fault)
                if board not in probe.failures:
                    self._unfit.add(board)
        # Boards get the same number of shards at once, which depends on their firmware's roles.
        for count in {len(shards) for shards in contents.values()}:
            alike = [board for board in contents if len(contents[board]) == count]
            self._group.attendance = attendance = Attendance(alike)
            try:
                shards = ({board: contents[board][n] for board in alike} for n in range(count))
                handles = [self._group.upload(each) for each in shards]
            except BoardError as fault:
                faults.append(fault)
                continue
            for board in attendance.present():
                self._setups[board] = _Setup(buffers[board], handles, board in probe.read_seconds)
                self.channels[board] = probe.channels[board]
        return faults

    def _forget(self, board: BoardState) -> None:
        """Free what a board holds for sampling, and forget why it could not sample."""
        self._unreadable.pop(board, None)
        self._unfit.discard(board)
        if setup := self._setups.pop(board, None):
            is_shared = any(other.handles is setup.handles for other in self._setups.values())
            for handle in setup.handles:
                if is_shared:
                    self._session.release(handle.shard, board)
                else:
                    handle.close()

    def _contents(self, board: BoardState, probe: Probe) -> tuple[Buffer, tuple[bytes, ...]]:
        """Return what a board needs to sample: its buffer, and any model's shards."""
        check_role(board, "sensors")
        if board in probe.failures:
            raise _sensor_error(board, probe.failures[board])
        channels, sampling = probe.channels[board], self._sampling
        if board not in probe.read_seconds and (sampling.frames or sampling.hop < sampling.window):
            raise BoardError(
                f"Board {board} has firmware {board.info.firmware}, whose windows have no --hop "
                "and no --frames. Run `dotswarm flash` on it."
            )
        seconds = probe.read_seconds.get(board, 0)
        if seconds * sampling.rate > _RATE_SLACK:
            raise BoardError(
                f"Board {board} takes {duration(seconds)} to read its sensor, so it cannot take "
                f"{sampling.rate:,g} samples a second. Record with a --rate below "
                f"{float(f'{1 / seconds:.2g}'):g}."
            )
        buffer = Buffer.least(sampling, channels, self._sends_samples)
        model = self._model_shards(board, channels) if self._model_shards else ()
        what, remedy = "A window", "Choose a shorter --window"
        if model:
            what, remedy = "A window with its encoder", "Train with smaller --hidden sizes"
        elif not self._sends_samples:
            remedy += ", more --frames"
        needed = buffer.size + sum(padded(len(shard)) for shard in model)
        spare = check_room(board, needed, what, remedy)
        return buffer.grown(spare if board in probe.read_seconds else 0), model

    def _start_streams(self) -> None:
        """Tell the boards that do not know of the stream yet. Raise if no sensor starts at all."""
        session, is_first = self._session, not self._stream
        if is_first or _latest_streams[session] != self._stream:
            self._stream = _latest_streams[session] = _latest_streams.get(session, 0) + 1
            self._epoch = None
        requests = {}
        for board in self._working():
            setup = self._setups[board]
            if setup.can_stream and setup.stream != self._stream and board.online:
                fields = setup.buffer.stream_fields() | self._shared_fields(board)
                fields["watch"] = setup.handles[3].shard if setup.handles[3:] else 0
                edges = bytes(self._sampling.mel_edges)
                requests[board] = [Request(sensing.STREAM, edges, stream=self._stream, **fields)]
        if not requests:
            return
        session.run(ask := Ask(session.master, requests))
        faults = []
        for board, (request,) in requests.items():
            if request.answer:
                self._forget(board)
                self._unreadable[board] = sensor_fault(request.answer)
                faults.append(_sensor_error(board, self._unreadable[board]))
            elif board not in ask.failures:
                self._setups[board].stream = self._stream
            elif board.online:
                self._forget(board)
                faults.append(BoardError(f"Board {board} {ask.failures[board]}."))
        if is_first and not self._setups:
            raise faults[0]
        for fault in faults:
            self._tell_once(str(fault))

    def _shared_fields(self, board: BoardState) -> dict[str, int]:
        """Return the fields that STREAM and SENSE have in common, but for the sampling's."""
        buffer, encoder, scales, *_ = [one.shard for one in self._setups[board].handles] + [0, 0]
        fields = {"buffer": buffer, "encoder": encoder, "scales": scales, **self._sending}
        return fields | {"frame_bytes": self._session.master.frame_bytes(self._working())}

    def _capture(self) -> Window | None:
        """Fetch the next window, or return None if a replayed file has ended."""
        boards = self._working()
        unstreamed = [board for board in boards if not self._setups[board].can_stream]
        appointment = self._appoint(is_afresh=bool(unstreamed))
        senses = {
            b: self._setups[b].buffer.sense_fields(appointment.number) | self._shared_fields(b)
            for b in unstreamed
        }
        time = self._backend.wall_time() + appointment.start - self._backend.now()
        excuses = self._excuses
        excused = (
            excuses.choose(boards, appointment.number)
            if excuses and not appointment.is_afresh
            else set()
        )
        capture = Capture(self._session.master, boards, appointment, senses, excused)
        self._session.run(capture)
        if excuses:
            excuses.learn(capture)
        if capture.taken:
            raise BoardError(
                f"Another program has taken board {capture.taken[0]} over. Run one at a time."
            )
        if capture.source_ended:
            return None
        self._tell(capture)
        ready, faults = capture.ready, self._unreadable | capture.unreadable
        unreadable = {board.name: cause for board, cause in faults.items() if board.online}
        lost = {board.name: count for board, count in capture.lost.items()}
        number, pieces = appointment.number, capture.pieces
        return Window(
            time,
            number,
            capture.data,
            ready,
            Attendance(ready),
            pieces,
            unreadable,
            lost,
            capture.verdicts,
        )

    def _appoint(self, is_afresh: bool) -> Appointment:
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
            self._tell_once(
                f"Windows were skipped, since the link or this program fell over {BACKLOG_SECONDS} "
                "s behind the boards. If that keeps happening, choose a longer --hop."
            )
        self._number += 1
        return Appointment(self._stream, self._number - 1, start, sampling, is_afresh)

    def _tell(self, capture: Capture) -> None:
        """Log what went wrong in a window, unless the user has been told already."""
        if not capture.ready and (cause := self._backend.diagnose()):
            self._tell_once(str(cause))
        for board, failure in capture.failures.items():
            self._tell_once(f"Board {board} {failure}.")
        for board, count in capture.lost.items():
            before = self.lost[board.name]
            self.lost[board.name] += count
            if not before or len(str(before + count)) > len(str(before)):
                _log.warning(
                    "Board %s has lost %s so far, or taken them late. Lower --rate, or read its "
                    "sensor in blocks.",
                    board,
                    counted(before + count, "sample"),
                )

    def _tell_once(self, text: str) -> None:
        if text not in self._told and len(self._told) < _MOST_NOTES:
            self._told.add(text)
            _log.warning("%s", text)


def _sensor_error(board: BoardState, cause: str) -> BoardError:
    return BoardError(f"Board {board} {cause}. Check its wiring, and what `flash` was given.")


def sensing_group(session: Session) -> BoardGroup:
    """Return a group of all the fleet's boards that have a sensor, or raise if none has."""
    session.check_open()
    boards = session.master.roster.boards
    if names := [board.name for board in boards if "sensors" in board.roles]:
        return BoardGroup(session, names, "gather")
    raise BoardError(
        f"None of the {counted(len(boards), 'board')} on {session.backend.location} has a sensor. "
        "Flash them with --adc or --sensor, or give a simulated fleet a file: "
        "emulator://?replay=signal.csv."
    )
