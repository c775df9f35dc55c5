"""Loading a matrix: who is there, how much fits, and the upload, again if a board fails."""

import weakref
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dotswarm_protocol import messages

from .backend import Backend
from .coding.code import Code, NoRoomError
from .errors import BoardError, CapacityError
from .layout import Layout, Shard, lay_out
from .master.job import vector_entries
from .master.rollcall import RollCall
from .master.roster import Member
from .master.upload import Upload
from .numeric.arrays import as_finite
from .numeric.quantize import Quantized
from .progress import progress
from .wording import counted, duration, listed, size

_ROLES = {"store", "products"}


class Lease:
    """A shard's number, taken before its upload. Closing or dropping it frees the shard."""

    def __init__(self, backend: Backend) -> None:
        self.shard = next(backend.master.shard_numbers)
        release = partial(backend.master.release, self.shard)
        self.close = weakref.finalize(self, backend.post, release)


@dataclass(frozen=True)
class Placement:
    """A matrix that is on the boards. `members` are the boards, by their place in the layout."""

    quantized: Quantized
    code: Code
    layout: Layout
    members: list[Member]
    lease: Lease
    stored_bytes: int


class Loader:
    def __init__(self, backend: Backend, code: Code, progress: bool) -> None:
        self._backend = backend
        self._code = code
        self._progress = progress
        self._failures: dict[Member, str] = {}

    def load(self, matrix: Any, bits: int | None) -> Placement:
        free = self._find_room()
        # Checked first, so that a hopeless matrix is never copied or made dense.
        entries = matrix.shape[0] * matrix.shape[1]
        if entries > sum(free.values()):
            raise self._too_large(f"at least {size(entries)} before redundancy", free)
        quantized = Quantized(as_finite(matrix, "matrix"), bits)
        while True:
            layout, shards = self._lay_out(quantized, free)
            lease = Lease(self._backend)
            upload = Upload(self._backend.master, lease.shard, shards)
            total = sum(len(shard.data) for shard in shards.values())
            with progress("Uploading", total, self._progress, in_bytes=True) as advance:
                self._backend.run(upload, lambda uploaded: advance(uploaded.count))
            if not upload.failures:
                return Placement(quantized, self._code, layout, list(free), lease, total)
            self._failures |= upload.failures
            free = self._find_room()

    def _find_room(self) -> dict[Member, int]:
        call = RollCall(self._backend.master)
        self._backend.run(call)
        for member in call.free:
            if not _ROLES.issubset(member.board.roles):
                self._failures[member] = "lacks the store or products role"
        free = {member: room for member, room in call.free.items() if member not in self._failures}
        if free:
            return free
        if self._failures:
            told = listed(f"board {member} {cause}" for member, cause in self._failures.items())
            raise BoardError(f"No board can take the matrix: {told}. Check them, and load again.")
        raise BoardError(
            f"None of the {counted(len(call.boards), 'board')} on {self._backend.place} answered "
            f"within {duration(self._backend.master.timeout)}. Check their power and link."
        )

    def _lay_out(
        self, quantized: Quantized, free: dict[Member, int]
    ) -> tuple[Layout, dict[Member, Shard]]:
        members = list(free)
        width = vector_entries(self._backend.master, members)
        # The same matrix on the same boards always gets the same code.
        rng = np.random.default_rng(0)
        room = np.array(list(free.values()), dtype=np.int64)
        try:
            layout, shards = lay_out(quantized.entries, self._code, room, width, rng)
        except NoRoomError as error:
            need = f"{size(error.needed)} with redundancy {error.redundancy:.2g}"
            if error.needed <= room.sum():
                need += ", spread in whole rows so that no board is indispensable"
            raise self._too_large(need, free, redundancy=error.redundancy) from None
        return layout, {members[place]: shard for place, shard in shards.items()}

    def _too_large(
        self, need: str, free: dict[Member, int], redundancy: float = 1
    ) -> CapacityError:
        room = sum(free.values())
        remedies = ["Add boards"]
        if redundancy > 1:
            remedies.append("set a lower redundancy")
        if room < sum(member.board.capacity for member in free):
            remedies.append("close other matrices")
        if any(len(member.held) >= messages.MAX_SHARDS for member in free):
            return CapacityError(
                f"A board holds {messages.MAX_SHARDS} matrices at most, and the others have no "
                "room for this one. Close some, or stack them into one."
            )
        return CapacityError(
            f"The matrix needs {need}; the {counted(len(free), 'board')} online "
            f"{'has' if len(free) == 1 else 'have'} {size(room)} free. "
            f"{', '.join(remedies)}, or load a smaller matrix."
        )
