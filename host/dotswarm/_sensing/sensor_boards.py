"""Sets boards up for sampling, and sets them up again when they restart or come back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeAlias

from dotswarm._common.errors import BoardError, Error
from dotswarm._common.wording import duration
from dotswarm._core.requests import Ask, Request
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.shards import ShardHandle
from dotswarm._pooling.attendance import Attendance
from dotswarm._pooling.board_group import BoardGroup, check_room, padded
from dotswarm_protocol import sensing

from .buffers import Buffer
from .capture import Probe, sensor_fault
from .sampling import Sampling
from .warning_log import WarningLog

_SEARCH_SECONDS = 5  # Between two calls for missing boards.
_RATE_SLACK = 1.1  # A sensor that waits for its next sample takes about one period to read.

# For inference: given a board and its count of channels, return the shards that STREAM names.
ModelShards: TypeAlias = Callable[[BoardState, int], tuple[bytes, ...]]


@dataclass
class _Setup:
    """What one board holds for sampling."""

    buffer: Buffer
    handles: list[ShardHandle]  # The buffer's, and then those of any encoder, scales and watch.
    can_stream: bool  # Firmware 0.1.0 cannot: the host starts each of its windows.
    stream: int = 0  # The stream that it has been told of.


class SensorBoards:
    """The boards of a group that sample, and the buffer and the model that each of them holds.

    Its methods are called during the session's turn.
    """

    def __init__(
        self,
        group: BoardGroup,
        views: Sequence[int],
        sampling: Sampling,
        model_shards: ModelShards | None,
        sends_samples: bool,
        warnings: WarningLog,
    ) -> None:
        """Take a turn to set up the boards of `views`, and raise if none of them can sample."""
        self.channels: dict[BoardState, int] = {}  # Of each board that has been set up.
        self.unreadable: dict[BoardState, str] = {}  # The boards whose sensors would not start.
        self._group, self._session, self._backend = group, group.session, group.session.backend
        self._views = views
        self._sampling = sampling
        self._model_shards = model_shards
        self._sends_samples = sends_samples
        self._warnings = warnings
        self._setups: dict[BoardState, _Setup] = {}
        self._tried: dict[BoardState, int] = {}  # The boot in which each board was last tried.
        self._unfit: set[BoardState] = set()  # The boards that cannot sample until they restart.
        self._searched_at = self._backend.now()
        with self._session.turn():
            group.require_boards(views, "sensors")
            faults = self._set_up(list(group.views))
        if not self._setups:
            raise faults[0]
        for fault in faults:
            warnings.warn_once(fault)

    def buffer_handle(self, board: BoardState) -> ShardHandle:
        """Return the shard in which a board keeps its samples and features."""
        return self._setups[board].handles[0]

    def can_stream(self, board: BoardState) -> bool:
        """Say whether a board samples without gaps, as all but firmware 0.1.0 do."""
        return self._setups[board].can_stream

    def sense_fields(self, board: BoardState, number: int) -> dict[str, int]:
        """Return the fields of SENSE that start window `number` on a board that cannot stream."""
        return self._setups[board].buffer.sense_fields(number) | self._shared_fields(board)

    def repair(self) -> None:
        """Set up the boards that have come or restarted. At times, look for absent ones."""
        group, master, now = self._group, self._session.master, self._backend.now()
        master.given_up = {}
        names = {group.names[view] for view in self._views}
        online = [board for board in master.roster.boards if board.name in names and board.online]
        working = self.working()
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
                self._warnings.warn_once(fault)

    def working(self) -> list[BoardState]:
        """Return the group's boards that still hold what was set up."""
        return [
            board
            for board, setup in self._setups.items()
            if setup.handles[0].shard in board.held and board in self._group.views
        ]

    def start_stream(self, stream: int, sending: dict[str, int], is_first: bool) -> None:
        """Send STREAM to the boards that do not know of this stream yet.

        `sending` has the fields that say what a board sends of a window. If no sensor starts for
        the first window, this raises BoardError.
        """
        session, requests = self._session, {}
        for board in self.working():
            setup = self._setups[board]
            if setup.can_stream and setup.stream != stream and board.online:
                fields = setup.buffer.stream_fields() | self._shared_fields(board) | sending
                fields["watch"] = setup.handles[3].shard if setup.handles[3:] else 0
                edges = bytes(self._sampling.mel_edges)
                requests[board] = [Request(sensing.STREAM, edges, stream=stream, **fields)]
        if not requests:
            return
        session.run(ask := Ask(session.master, requests))
        faults = []
        for board, (request,) in requests.items():
            if request.answer:
                self._forget(board)
                self.unreadable[board] = sensor_fault(request.answer)
                faults.append(_sensor_error(board, self.unreadable[board]))
            elif board not in ask.failures:
                self._setups[board].stream = stream
            elif board.online:
                self._forget(board)
                faults.append(BoardError(f"Board {board} {ask.failures[board]}."))
        if is_first and not self._setups:
            raise faults[0]
        for fault in faults:
            self._warnings.warn_once(fault)

    def _set_up(self, boards: list[BoardState]) -> list[Error]:
        """Upload a buffer and any model to each of some boards; return the errors of the rest."""
        for board in boards:
            self._forget(board)
        if not boards:
            return []
        probe = Probe(self._session.master, boards)
        self._session.run(probe)
        self._tried |= {board: board.boot for board in boards}
        self.unreadable |= probe.unreadable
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
            handles: list[ShardHandle] = []
            try:
                for n in range(count):
                    handles.append(self._group.upload({b: contents[b][n] for b in alike}))
            except BoardError as fault:
                faults.append(fault)
                for handle in handles:
                    handle.close()
                continue
            for board in attendance.present():
                self._setups[board] = _Setup(buffers[board], handles, board in probe.read_seconds)
                self.channels[board] = probe.channels[board]
            # The shards that reached a board before it failed would leave no room for its next try.
            for board, handle in product(attendance.missing, handles):
                self._session.release(handle.shard, board)
        return faults

    def _forget(self, board: BoardState) -> None:
        """Free what a board holds for sampling, and forget why it could not sample."""
        self.unreadable.pop(board, None)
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

    def _shared_fields(self, board: BoardState) -> dict[str, int]:
        """Return the fields that STREAM and SENSE have in common, for a board's shards and link."""
        buffer, encoder, scales, *_ = [one.shard for one in self._setups[board].handles] + [0, 0]
        fields = {"buffer": buffer, "encoder": encoder, "scales": scales}
        return fields | {"frame_bytes": self._session.master.frame_bytes(self.working())}


def _sensor_error(board: BoardState, cause: str) -> BoardError:
    return BoardError(f"Board {board} {cause}. Check its wiring, and what `flash` was given.")
