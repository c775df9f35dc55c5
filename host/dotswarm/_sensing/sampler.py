"""Has a crew sample one window after another."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np

from dotswarm._common.errors import BoardError, Error
from dotswarm._common.wording import counted
from dotswarm._compression import check_error, values_of
from dotswarm._compression.grid import grid_for
from dotswarm._core.backend import Backend
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.shards import ShardHandle
from dotswarm._numeric.arrays import Array
from dotswarm._pooling.board_group import BoardGroup, padded
from dotswarm_protocol import messages, sensing

from .capture import Capture, Piece, Probe
from .sampling import Sampling

_log = logging.getLogger(__name__)
_SEARCH_SECONDS = 5
_LATE_SHARE = 0.1
_MOST_NOTES = 1000

# From a board and its channels to its encoder's shard and its scales', for inference.
ModelShards = Callable[[BoardState, int], tuple[bytes, ...]]


@dataclass(frozen=True)
class Window:
    time: float  # Of its start, in seconds since 1970.
    data: int  # The number by which the boards know it.
    ready: list[BoardState]
    pieces: dict[BoardState, list[Piece]]


class Sampler:
    def __init__(
        self,
        group: BoardGroup,
        views: Sequence[int],
        sampling: Sampling,
        model_shards: ModelShards | None = None,
    ) -> None:
        """Set these views' boards up, or raise if one has a faulty sensor."""
        self.channels: dict[BoardState, int] = {}
        self._group = group
        self._views = views
        self._sampling = sampling
        self._model_shards = model_shards
        self._handles: list[ShardHandle] = []
        self._tried: set[tuple[BoardState, int]] = set()  # With the boot.
        self._told: set[str] = set()
        self._searched_at = group.backend.wall_time()
        group.require_boards(views, "sensors")
        if faults := self._set_up():
            raise faults[0]
        group.backend.loaded()

    def windows(self, error: float | None = None, samples: bool = False) -> Iterator[Window]:
        """End when a recorded file does. Meanwhile, the crew's missing boards are the window's.

        With an `error`, the boards send their features compressed, or else their `samples`.
        """
        what = sensing.ITS_SAMPLES if samples else sensing.ITS_FEATURES
        sending = (
            (sensing.NOTHING, 0, 0) if error is None else (what, *grid_for(check_error(error), 4))
        )
        group, sampling = self._group, self._sampling
        expected = sampling.seconds
        for number in count():
            self._set_up_returned_boards()
            buffer, *others = (handle.shard for handle in self._handles)
            boards = [board for board in group.views if buffer in board.held]
            window = number, round(1000 * sampling.rate), sampling.window, sampling.bands
            capture = Capture(
                group.backend.master,
                boards,
                window,
                (*(buffer, *others, 0, 0)[:3], *sending),
                expected,
            )
            time = group.backend.wall_time()
            group.backend.run(capture)
            if capture.taken:
                raise BoardError(
                    f"Another program has taken board {capture.taken[0]} over. Run one at a time."
                )
            if capture.ended:
                return
            expected = max(sampling.seconds, min(capture.took, 2 * expected))
            group.pooler.missing = {b: "is not ready" for b in group.views if b not in capture.late}
            self._tell(capture)
            yield Window(time, capture.data, list(capture.late), capture.pieces)

    def features(self, window: Window) -> dict[BoardState, Array]:
        """Return a window's features. Those that have not come are fetched, if they can be."""
        sent = {b: self.received(window, b, self._sampling.features) for b in window.ready}
        sizes = {board: row.nbytes for board, row in sent.items() if np.isnan(row).any()}
        fetched = self._group.fetch(self._handles[0], sizes) if sizes else {}
        whole = {board: row for board, row in sent.items() if board not in sizes}
        return whole | {board: np.frombuffer(data, "<f4") for board, data in fetched.items()}

    def received(self, window: Window, board: BoardState, each: int) -> Array:
        """Return the floats that a board sent, `each` a channel, and NaN for those lost."""
        values = np.full(self.channels[board] * each, np.nan, np.float32)
        for first, length, payload in window.pieces.get(board, ()):
            with suppress(ValueError):  # It is damaged, or does not fit.
                values[first : first + length] = values_of(payload, length, 4)
        return values

    def _set_up(self) -> list[Error]:
        """Equip every board that can be; return what is wrong with the others."""
        group = self._group
        for handle in self._handles:
            handle.close()
        self._tried = {(board, board.boot) for board in group.views}
        probe = Probe(group.backend.master, list(group.views))
        group.backend.run(probe)
        faults, contents = [], {}
        for board in group.views:
            try:
                contents[board] = self._contents(board, probe)
            except Error as fault:
                faults.append(fault)
        self.channels = {board: probe.channels[board] for board in contents}
        group.pooler.missing = {b: "cannot sample" for b in group.views if b not in contents}
        try:
            if contents:
                shards = zip(*contents.values(), strict=True)
                self._handles = [
                    group.upload(dict(zip(contents, own, strict=True))) for own in shards
                ]
        except BoardError as fault:
            faults.append(fault)
        return faults

    def _contents(self, board: BoardState, probe: Probe) -> tuple[int | bytes, ...]:
        """Return the size of a board's buffer, and then its outfit."""
        check_role(board, "sensors")
        if board in probe.failures:
            raise BoardError(
                f"Board {board} {probe.failures[board]}. Check its wiring, and what `flash` "
                "was given."
            )
        channels, sampling = probe.channels[board], self._sampling
        buffer = sensing.buffer_bytes(channels, sampling.window, sampling.bands)
        model_shards = self._model_shards(board, channels) if self._model_shards else ()
        what, remedy = "A window", "Choose a shorter --window"
        if model_shards:
            what, remedy = "A window with its encoder", "Train with smaller --hidden sizes"
        self._group.check_room(
            board, buffer + sum(padded(len(shard)) for shard in model_shards), what, remedy
        )
        return buffer, *model_shards

    def _set_up_returned_boards(self) -> None:
        """Look for missing boards now and then, and set all up again if one has come."""
        group, master = self._group, self._group.backend.master
        names = {group.boards[view] for view in self._views}
        online = [b for b in master.roster.boards if b.name in names and b.online]
        if any((board, board.boot) not in self._tried for board in online):
            group.find(self._views)
            for fault in self._set_up():
                self._tell_once(str(fault))
        now = group.backend.wall_time()
        working = [board for board in online if self._handles[0].shard in board.held]
        if abs(now - self._searched_at) >= _SEARCH_SECONDS and len(working) < len(names):
            self._searched_at = now
            # A board that failed an upload gets another try, but not one that cannot sample.
            self._tried -= {(b, b.boot) for b in self.channels if b not in working}
            excused = messages.pack_words([b.address for b in online[: messages.MAX_EXCUSED]])
            group.backend.post(lambda: master.send(None, messages.DISCOVER, (0, 0), excused))

    def _tell(self, capture: Capture) -> None:
        if not capture.late and (cause := self._group.backend.diagnose()):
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


def sensing_boards(backend: Backend) -> list[str]:
    boards = backend.master.roster.boards
    if names := [board.name for board in boards if "sensors" in board.roles]:
        return names
    raise BoardError(
        f"None of the {counted(len(boards), 'board')} on {backend.location} has a sensor. "
        "Flash them with --adc or --sensor, or give a simulated fleet a file: "
        "emulator://?replay=signal.csv."
    )
