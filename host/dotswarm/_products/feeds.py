"""How a job's vectors and requests reach the boards, for dense rows and for sparse ones."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from dotswarm._core.master import Master
from dotswarm._core.roster import BoardState
from dotswarm._numeric.arrays import Array, Ints
from dotswarm_protocol import messages, slices, sparse
from dotswarm_protocol.kinds import Kind

from .band_assignment import BandAssignment


class RowRequest(NamedTuple):
    """What a job asks of one board, whichever kind of message carries it."""

    frame_rows: int
    order: int
    wanted_slices: int  # A bit for each.
    spans: bytes
    is_unbroken: bool = False  # The board should finish these rows before it reads on.


class Feed(ABC):
    """Writes the messages of one kind of job: its vectors, and its requests for rows."""

    kind: Kind  # Of its requests.

    def __init__(self, master: Master, assignments: list[BandAssignment], vectors: Ints) -> None:
        """Prepare to send `vectors`, one in each column, to the boards of `assignments`."""
        self.assignments = assignments
        self.batch: int = vectors.shape[1]
        self.frame_bytes = master.frame_bytes([own.board for own in assignments])
        self._master = master
        # A broker copies a frame for every board, even those that have no part in the job.
        is_whole_fleet = len(assignments) == len(master.roster.boards)
        self._may_address_all = master.link.broadcasts or is_whole_fleet
        self._cut(vectors)

    @abstractmethod
    def air_time(self) -> float:
        """Return how long the last board waits for its vectors."""

    def broadcast(self, job: int) -> None:  # noqa: B027
        """Send to all boards at once any vectors that they have in common."""

    def ask_all(self, job: int, frame_rows: int) -> bool:
        """Send the vectors and a request for all rows as one frame, if possible; say if it was."""
        return False

    def ask(
        self, job: int, assignment: BandAssignment, request: RowRequest, has_vectors: bool
    ) -> None:
        """Ask one board for rows. `has_vectors` says whether it is known to have the vectors."""
        fields = self._fields(assignment, request)
        self._master.send(
            assignment.board, self.kind, request.spans, job=job, shard=assignment.shard, **fields
        )

    def stop(self, job: int, boards: list[BoardState]) -> None:
        """End a job on the `boards` that are still at work."""
        for board in [None] if self._may_address_all else boards:
            self._master.send(board, messages.STOP, job=job)

    @abstractmethod
    def send(self, job: int, assignment: BandAssignment, detail: int | None) -> None:
        """Send one board the parts of the vectors that it lacks.

        `detail` is None at the start of a job. Otherwise it comes from the board's NO_VECTOR
        refusal, and tells which parts have arrived.
        """

    @abstractmethod
    def _fields(self, assignment: BandAssignment, request: RowRequest) -> dict[str, int]:
        """Return the fields of a request, other than its job and its shard."""

    @abstractmethod
    def _cut(self, vectors: Ints) -> None:
        """Cut the vectors into parts that each fit a frame."""


class BroadcastFeed(Feed):
    """The base of feeds that give all their boards the same vectors.

    Where the link cannot broadcast, one board gets all parts before the next gets any, so that it
    can start. Entries go as bytes if they fit, and all the boards know that form.
    """

    def air_time(self) -> float:
        return self._master.link.copies(len(self.assignments)) * self.copy_time()

    def copy_time(self) -> float:
        """Return the air time of one copy of the vectors."""
        return self._master.link.air_time(len(self._parts), self._size)

    def broadcast(self, job: int) -> None:
        if self._master.link.broadcasts:
            self._send(job, None, 0)

    def send(self, job: int, assignment: BandAssignment, detail: int | None) -> None:
        if detail is not None or not self._master.link.broadcasts:
            self._send(job, assignment.board, detail or 0)

    def _cut(self, vectors: Ints) -> None:
        fits = vectors.min() >= -128 and vectors.max() < 128
        as_bytes = fits and all(own.board.knows_job_flags for own in self.assignments)
        entries = vectors.T.astype("i1" if as_bytes else "<i2")
        self._flags, self._size = messages.AS_BYTES if as_bytes else 0, entries.nbytes
        self._parts = _parts(entries, messages.VECTOR, self.frame_bytes)

    def _send(self, job: int, board: BoardState | None, received: int) -> None:
        """Send each part of the vectors whose bit is clear in the mask `received`."""
        for part, (first, data) in enumerate(self._parts):
            if not received >> part & 1:
                flagged = part | self._flags
                self._master.send(board, messages.VECTOR, data, job=job, part=flagged, first=first)


class DenseFeed(BroadcastFeed):
    """The feed of dense rows.

    Short vectors travel in the request, since one frame is cheaper than two and less often lost.
    """

    kind = messages.RUN

    def ask_all(self, job: int, frame_rows: int) -> bool:
        shard, *others = {own.shard for own in self.assignments}
        if others or not self._fits(0) or not all(own.is_whole_shard for own in self.assignments):
            return False
        request = RowRequest(frame_rows, slices.BY_ROWS, 0, b"")
        for board in [None] if self._may_address_all else [own.board for own in self.assignments]:
            self._ask_with_vectors(job, board, shard, request)
        return True

    def broadcast(self, job: int) -> None:
        if not self._vectors_go_in_requests():
            super().broadcast(job)

    def send(self, job: int, assignment: BandAssignment, detail: int | None) -> None:
        if detail is not None or not self._vectors_go_in_requests():
            super().send(job, assignment, detail)

    def ask(
        self, job: int, assignment: BandAssignment, request: RowRequest, has_vectors: bool
    ) -> None:
        if has_vectors or not self._vectors_go_in_requests():
            super().ask(job, assignment, request, has_vectors)
        else:
            self._ask_with_vectors(job, assignment.board, assignment.shard, request)

    def _ask_with_vectors(
        self, job: int, board: BoardState | None, shard: int, request: RowRequest
    ) -> None:
        ((_, vectors),) = self._parts
        fields = self._run_fields(request, parts=0)
        self._master.send(board, self.kind, vectors + request.spans, job=job, shard=shard, **fields)

    def _fields(self, assignment: BandAssignment, request: RowRequest) -> dict[str, int]:
        return self._run_fields(request, len(self._parts))

    def _run_fields(self, request: RowRequest, parts: int) -> dict[str, int]:
        return {
            "batch": self.batch,
            "parts": parts | self._flags | (messages.UNBROKEN if request.is_unbroken else 0),
            "frame_rows": request.frame_rows,
            "order": request.order,
            "wanted_slices": request.wanted_slices,
        }

    def _vectors_go_in_requests(self) -> bool:
        return not self._master.link.broadcasts and self._fits(8 * messages.MAX_SPANS)

    def _fits(self, span_bytes: int) -> bool:
        room = messages.tail_room(self.kind, self.frame_bytes)
        return self._size + span_bytes <= room


class SparseFeed(Feed):
    """The feed of sparse rows. A board gets one vector, and only the entries that its rows use."""

    kind = sparse.RUN_SPARSE

    def air_time(self) -> float:
        link = self._master.link
        times = [
            link.air_time(len(parts), sum(len(data) for _, data in parts))
            for parts in self._parts.values()
        ]
        return sum(times) if link.shared else max(times)

    def send(self, job: int, assignment: BandAssignment, detail: int | None) -> None:
        parts = self._parts[assignment]
        wanted = list(range(len(parts)))
        if detail is not None:
            nearby = wanted[detail >> sparse.REPORTED_PARTS :][: sparse.REPORTED_PARTS]
            wanted = [part for bit, part in enumerate(nearby) if not detail >> bit & 1]
        for part in wanted:
            first, data = parts[part]
            self._master.send(
                assignment.board,
                sparse.ENTRIES,
                data,
                job=job,
                shard=assignment.shard,
                part=part,
                first=assignment.share.columns_at + first,
            )

    def _fields(self, assignment: BandAssignment, request: RowRequest) -> dict[str, int]:
        return {"parts": len(self._parts[assignment]), "frame_rows": request.frame_rows}

    def _cut(self, vectors: Ints) -> None:
        entries = (vectors[:, 0] + 0x8000).astype("<u2")
        self._parts = {
            own: _parts(entries[own.share.columns], sparse.ENTRIES, self.frame_bytes)
            for own in self.assignments
        }


def vector_entries(master: Master, boards: list[BoardState]) -> int:
    """Return the most entries that a dense job's vectors may have on these boards."""
    part = messages.tail_room(messages.VECTOR, master.frame_bytes(boards)) // 2
    return min(part * messages.MAX_PARTS, *(board.info.vector_entries for board in boards))


def _parts(entries: Array, kind: int, frame_bytes: int) -> list[tuple[int, bytes]]:
    """Cut entries to fit frames. Return each part with the index of its first entry."""
    flat, room = entries.ravel(), messages.tail_room(kind, frame_bytes) // entries.itemsize
    return [(at, flat[at : at + room].tobytes()) for at in range(0, len(flat), room)]
