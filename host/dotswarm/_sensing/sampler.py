"""Has a group of boards sample one window after another, as boards come and go."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TypeAlias, TypeVar

import numpy as np

from dotswarm._common.errors import BoardError, Error
from dotswarm._common.wording import counted, duration
from dotswarm._compression import check_error, values_of
from dotswarm._compression.grid import grid_for
from dotswarm._core.recovery import Repairer
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.session import Session
from dotswarm._core.shards import ShardHandle
from dotswarm._numeric.arrays import Array
from dotswarm._pooling.attendance import Attendance
from dotswarm._pooling.board_group import BoardGroup, check_room, padded
from dotswarm_protocol import sensing

from .capture import Capture, Piece, Probe
from .sampling import Sampling

_log = logging.getLogger(__name__)

_SEARCH_SECONDS = 5  # Between two calls for missing boards.
_LATE_SHARE = 0.1  # Of a window's samples, above which the user is told.
_RATE_SLACK = 1.1  # A sensor that waits for its next sample takes about one period to read.
_MOST_NOTES = 1000

# For inference: given a board and its count of channels, return its encoder and its scales.
ModelShards: TypeAlias = Callable[[BoardState, int], tuple[bytes, ...]]
_Digest = TypeVar("_Digest")


@dataclass(frozen=True)
class Window:
    """One window that the boards have sampled, and still hold."""

    time: float  # Of its start, in seconds since 1970.
    data: int  # The number by which the boards know it.
    ready: list[BoardState]  # The boards that sampled it whole.
    attendance: Attendance  # Those boards, less any that fail while it is fetched or pooled.
    pieces: dict[BoardState, list[Piece]]  # What the boards sent of it unasked.
    # By name: the cause, for each board that is online but whose sensor could not be read. A board
    # that is neither here nor in `ready` is missing.
    unreadable: dict[str, str]
    lost: dict[str, int]  # By name: the samples that a board has lost since its last window.


class Sampler(Repairer):
    """Sets a group's boards up for sampling, and runs their windows.

    It takes its own turns at the boards, one for each window, so other calls can come in between.
    """

    def __init__(
        self,
        group: BoardGroup,
        views: Sequence[int],
        sampling: Sampling,
        model_shards: ModelShards | None = None,
    ) -> None:
        """Set up the boards of `views` for sampling, or raise if one has a faulty sensor."""
        self.channels: dict[BoardState, int] = {}  # Of each board that is set up.
        self._group, self._session, self._backend = group, group.session, group.session.backend
        self._views = views
        self._sampling = sampling
        self._model_shards = model_shards
        self._handles: list[ShardHandle] = []  # The buffer, and then any encoder and scales.
        self._tried: set[tuple[BoardState, int]] = set()  # Each board that was set up, by boot.
        self._told: set[str] = set()
        self._expected = sampling.seconds  # How long a window takes, with the boards' computing.
        self._searched_at = self._backend.wall_time()
        with self._session.turn():
            group.require_boards(views, "sensors")
            if faults := self._set_up():
                raise faults[0]

    def windows(
        self, digest: Callable[[Window], _Digest], error: float | None = None, samples: bool = False
    ) -> Generator[_Digest, None, None]:
        """Yield what `digest` makes of each window, until a replayed file ends.

        `digest` runs while the boards still hold the window. If an `error` is given, each board
        sends the window's features, compressed within that error. If `samples` is also set, it
        sends the raw samples instead.
        """
        sending = {"sending": sensing.NOTHING, "multiplier": 0, "exponent": 0}
        if error is not None:
            sending["sending"] = sensing.ITS_SAMPLES if samples else sensing.ITS_FEATURES
            sending["multiplier"], sending["exponent"] = grid_for(check_error(error), 4)
        for number in count():
            with self._session.turn():
                digests = [digest(one) for one in self.run(partial(self._capture, number, sending))]
            if not digests:
                return
            yield digests[0]

    def features(self, window: Window) -> dict[BoardState, Array]:
        """Return a window's features by board, downloading any that its board did not deliver."""
        sent = {b: self.received(window, b, self._sampling.features) for b in window.ready}
        sizes = {board: row.nbytes for board, row in sent.items() if np.isnan(row).any()}
        read = self._group.download(window.attendance, self._handles[0], sizes) if sizes else {}
        whole = {board: row for board, row in sent.items() if board not in sizes}
        return whole | {board: np.frombuffer(data, "<f4") for board, data in read.items()}

    def received(self, window: Window, board: BoardState, each: int) -> Array:
        """Decompress the floats that a board sent for a window, with NaN for any that were lost.

        `each` is the number of floats in a channel.
        """
        values = np.full(self.channels[board] * each, np.nan, np.float32)
        for first, length, payload in window.pieces.get(board, ()):
            with suppress(ValueError):  # It is damaged, or does not fit.
                values[first : first + length] = values_of(payload, length, 4)
        return values

    def repair_if_needed(self) -> None:
        """Set all boards up again if one has come or restarted. At times, look for absent ones."""
        group, master = self._group, self._session.master
        names = {group.names[view] for view in self._views}
        online = [board for board in master.roster.boards if board.name in names and board.online]
        if any((board, board.boot) not in self._tried for board in online):
            group.find(self._views)
            for fault in self._set_up():
                self._tell_once(str(fault))
        now = self._backend.wall_time()
        working = [board for board in online if self._handles[0].shard in board.held]
        if abs(now - self._searched_at) >= _SEARCH_SECONDS and len(working) < len(names):
            self._searched_at = now
            # A board that failed an upload gets another try, but not one that cannot sample.
            self._tried -= {(board, board.boot) for board in self.channels if board not in working}
            excused = [board.address for board in online]
            self._backend.post(partial(master.ask_for_hello, None, excused))

    def _capture(self, number: int, sending: dict[str, int]) -> list[Window]:
        """Sample one window, and return it in a list that is empty if a replayed file has ended."""
        sampling = self._sampling
        buffer, encoder, scales, *_ = [handle.shard for handle in self._handles] + [0, 0]
        fields = {
            "number": number,
            "rate": round(1000 * sampling.rate),
            "window": sampling.window,
            "bands": sampling.bands,
            "buffer": buffer,
            "encoder": encoder,
            "scales": scales,
        }
        boards = [board for board in self._group.views if buffer in board.held]
        capture = Capture(self._session.master, boards, fields | sending, self._expected)
        time = self._backend.wall_time()
        self._session.run(capture)
        if capture.taken:
            raise BoardError(
                f"Another program has taken board {capture.taken[0]} over. Run one at a time."
            )
        if capture.source_ended:
            return []
        self._expected = max(sampling.seconds, min(capture.took, 2 * self._expected))
        self._tell(capture)
        ready = list(capture.late)
        unreadable = {b.name: why for b, why in capture.failures.items() if "its sensor" in why}
        return [
            Window(time, capture.data, ready, Attendance(ready), capture.pieces, unreadable, {})
        ]

    def _set_up(self) -> list[Error]:
        """Upload a buffer and any model to each board that can sample; return others' errors."""
        group = self._group
        for handle in self._handles:
            handle.close()
        self._tried = {(board, board.boot) for board in group.views}
        probe = Probe(self._session.master, list(group.views))
        self._session.run(probe)
        faults, contents = [], {}
        for board in group.views:
            try:
                contents[board] = self._contents(board, probe)
            except Error as fault:
                if board.online or len(probe.failures) == len(group.views):
                    faults.append(fault)
                else:  # It has died, and the others can go on without it.
                    self._tell_once(str(fault))
                    self._tried.discard((board, board.boot))
                group.attendance.leave_out({board: "cannot sample"})
        self.channels = {board: probe.channels[board] for board in contents}
        try:
            if contents:
                self._handles = [
                    group.upload(dict(zip(contents, shards, strict=True)))
                    for shards in zip(*contents.values(), strict=True)
                ]
        except BoardError as fault:
            faults.append(fault)
        return faults

    def _contents(self, board: BoardState, probe: Probe) -> tuple[int | bytes, ...]:
        """Return what a board needs to sample: its buffer's size, and then any model's shards."""
        check_role(board, "sensors")
        if board in probe.failures:
            raise BoardError(
                f"Board {board} {probe.failures[board]}. Check its wiring, and what `flash` "
                "was given."
            )
        channels, sampling = probe.channels[board], self._sampling
        seconds = probe.read_seconds.get(board, 0)
        if seconds * sampling.rate > _RATE_SLACK:
            raise BoardError(
                f"Board {board} takes {duration(seconds)} to read its sensor, so it cannot take "
                f"{sampling.rate:,g} samples a second. Record with a --rate below "
                f"{float(f'{1 / seconds:.2g}'):g}."
            )
        buffer = sensing.buffer_bytes(channels, sampling.window, sampling.bands)
        model = self._model_shards(board, channels) if self._model_shards else ()
        what, remedy = "A window", "Choose a shorter --window"
        if model:
            what, remedy = "A window with its encoder", "Train with smaller --hidden sizes"
        check_room(board, buffer + sum(padded(len(shard)) for shard in model), what, remedy)
        return buffer, *model

    def _tell(self, capture: Capture) -> None:
        """Log what went wrong in a window, unless the user has been told already."""
        if not capture.late and (cause := self._backend.diagnose()):
            self._tell_once(str(cause))
        for board, failure in capture.failures.items():
            self._tell_once(f"Board {board} {failure}.")
        for board, late in capture.late.items():
            if late > _LATE_SHARE * self._sampling.window:
                self._tell_once(f"Board {board} samples late, which blurs its bands. Lower --rate.")

    def _tell_once(self, text: str) -> None:
        if text not in self._told and len(self._told) < _MOST_NOTES:
            self._told.add(text)
            _log.warning("%s", text)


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
