"""How a job's vectors and requests reach the boards, for dense rows and for sparse ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from dotswarm._core.master import Master
from dotswarm._core.roster import BoardState
from dotswarm._numeric.arrays import Ints
from dotswarm_protocol import messages, sparse

from .layout import Share


@dataclass(frozen=True)
class BandAssignment:
    """A board's rows of one band, and where it has them."""

    slot: int
    share: Share
    shard: int
    shuffle_id: int
    lead_work: int = 0  # Multiply-accumulates that it may do without a result to show.
    is_whole: bool = False  # The shard has no other rows.


class RowRequest(NamedTuple):
    frame_rows: int
    order: int
    slices: int
    spans: bytes


class Feed(ABC):
    kind: int  # Of its requests.

    def __init__(
        self, master: Master, assignments: dict[BoardState, BandAssignment], vectors: Ints
    ) -> None:
        """`vectors` is columns × batch."""
        self.assignments = assignments
        self.columns: int = vectors.shape[0]
        self.batch: int = vectors.shape[1]
        self.frame_bytes = master.frame_bytes(list(assignments))
        self._master = master
        self._cut(vectors)

    @abstractmethod
    def air_time(self) -> float:
        """Return how long the last board waits for its vectors."""

    def broadcast(self, job: int) -> None:  # noqa: B027
        """Send what all boards need."""

    def ask_all(self, job: int, frame_rows: int) -> bool:
        """Ask every board for all its rows in one frame with the vectors, if that can be done."""
        return False

    def ask(self, job: int, board: BoardState, request: RowRequest, has_vectors: bool) -> None:
        """A board that `has_vectors` is known to have the vectors."""
        fields = self._fields(board, request)
        self._master.send(board, self.kind, (job, *fields), request.spans)

    @abstractmethod
    def send(self, job: int, board: BoardState, detail: int | None) -> None:
        """Send what this board alone needs at first, or what its refusal's detail says it lacks."""

    @abstractmethod
    def _fields(self, board: BoardState, request: RowRequest) -> tuple[int, ...]:
        """Return the fields of a request, after the job's."""

    @abstractmethod
    def _cut(self, vectors: Ints) -> None: ...


class BroadcastFeed(Feed):
    """All boards get the same vectors."""

    def air_time(self) -> float:
        link = self._master.link
        copies = link.copies(len(self._master.roster.boards))
        return copies * link.air_time(len(self._parts), 2 * self.columns * self.batch)

    def broadcast(self, job: int) -> None:
        self._send(job, None, 0)

    def send(self, job: int, board: BoardState, detail: int | None) -> None:
        if detail is not None:
            self._send(job, board, detail)

    def _cut(self, vectors: Ints) -> None:
        self._parts = _parts(vectors.T.astype("<i2").tobytes(), messages.VECTOR, self.frame_bytes)

    def _send(self, job: int, board: BoardState | None, have: int) -> None:
        for part, (first, data) in enumerate(self._parts):
            if not have >> part & 1:
                self._master.send(board, messages.VECTOR, (job, part, first), data)


class DenseFeed(BroadcastFeed):
    """Short vectors travel in the request. One frame is cheaper than two, and less often lost."""

    kind = messages.RUN

    def ask_all(self, job: int, frame_rows: int) -> bool:
        shard, *others = {assignment.shard for assignment in self.assignments.values()}
        if others or not self._fits(0) or not all(h.is_whole for h in self.assignments.values()):
            return False
        fields = job, shard, self.batch, 0, frame_rows, 0, 0
        self._master.send(None, self.kind, fields, self._parts[0][1])
        return True

    def broadcast(self, job: int) -> None:
        if not self._vectors_fit_request():
            super().broadcast(job)

    def ask(self, job: int, board: BoardState, request: RowRequest, has_vectors: bool) -> None:
        if has_vectors or not self._vectors_fit_request():
            super().ask(job, board, request, has_vectors)
        else:
            fields = job, self.assignments[board].shard, self.batch, 0, *request[:3]
            self._master.send(board, self.kind, fields, self._parts[0][1] + request.spans)

    def _fields(self, board: BoardState, request: RowRequest) -> tuple[int, ...]:
        return self.assignments[board].shard, self.batch, len(self._parts), *request[:3]

    def _vectors_fit_request(self) -> bool:
        return not self._master.link.broadcasts and self._fits(8 * messages.MAX_SPANS)

    def _fits(self, span_bytes: int) -> bool:
        room = messages.tail_room(self.kind, self.frame_bytes)
        return 2 * self.columns * self.batch + span_bytes <= room


class SparseFeed(Feed):
    """A board gets only the entries that its rows use, of one vector."""

    kind = sparse.RUN_SPARSE

    def air_time(self) -> float:
        link = self._master.link
        times = [
            link.air_time(len(parts), sum(len(data) for _, data in parts))
            for parts in self._parts.values()
        ]
        return sum(times) if link.shared else max(times)

    def send(self, job: int, board: BoardState, detail: int | None) -> None:
        parts, assignment = self._parts[board], self.assignments[board]
        wanted = list(range(len(parts)))
        if detail is not None:
            nearby = wanted[detail >> sparse.REPORTED_PARTS :][: sparse.REPORTED_PARTS]
            wanted = [part for bit, part in enumerate(nearby) if not detail >> bit & 1]
        for part in wanted:
            fields = job, assignment.shard, part, assignment.share.columns_at + parts[part][0]
            self._master.send(board, sparse.ENTRIES, fields, parts[part][1])

    def _fields(self, board: BoardState, request: RowRequest) -> tuple[int, ...]:
        return self.assignments[board].shard, len(self._parts[board]), request.frame_rows

    def _cut(self, vectors: Ints) -> None:
        entries = (vectors[:, 0] + 0x8000).astype("<u2")
        self._parts = {
            board: _parts(
                entries[assignment.share.columns].tobytes(), sparse.ENTRIES, self.frame_bytes
            )
            for board, assignment in self.assignments.items()
        }


def vector_entries(master: Master, boards: list[BoardState]) -> int:
    """Return the most entries that a dense job's vectors may have on these boards."""
    part = messages.tail_room(messages.VECTOR, master.frame_bytes(boards)) // 2
    return min(part * messages.MAX_PARTS, *(board.info.vector_entries for board in boards))


def _parts(data: bytes, kind: int, frame_bytes: int) -> list[tuple[int, bytes]]:
    """Cut 16-bit entries to fit frames; give each part with its first entry."""
    room = messages.tail_room(kind, frame_bytes) & ~1
    return [(at // 2, data[at : at + room]) for at in range(0, len(data), room)]
