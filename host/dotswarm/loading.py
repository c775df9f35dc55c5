"""Loading a matrix: who is there, how much fits, and the upload, again if a board fails."""

import weakref
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dotswarm_protocol import messages

from .backend import Backend
from .coding import make_code
from .coding.code import Code, NoRoomError
from .coding.replication import Replication
from .errors import BoardError, CapacityError
from .layout import Layout, Shard, dense
from .master.feeds import vector_entries
from .master.rollcall import RollCall
from .master.roster import Member, check_role
from .master.upload import Upload
from .numeric.arrays import is_sparse
from .numeric.quantize import Quantized
from .numeric.rounding import Rounding
from .progress import progress
from .wording import counted, duration, listed, size

MAX_COLUMNS = 100_000_000  # The host holds a few vectors of this length.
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
    board_bytes: dict[int, int]  # By board number.


class Loader:
    def __init__(
        self,
        backend: Backend,
        code: str | Code | type[Code],
        redundancy: float | None,
        progress: bool,
    ) -> None:
        self._backend = backend
        self._is_auto = isinstance(code, str) and code == "auto"
        self._code = make_code("layered" if self._is_auto else code, redundancy)
        self._redundancy = redundancy
        self._progress = progress
        self._failures: dict[Member, str] = {}

    def load(self, matrix: Any, rounding: Rounding) -> Placement:
        free = self._find_room()
        quantized = self._quantize(matrix, rounding, free)
        while True:
            layout, shards = self._lay_out(quantized, free)
            lease = Lease(self._backend)
            upload = Upload(self._backend.master, lease.shard, shards)
            total = sum(len(shard.data) for shard in shards.values())
            with progress("Uploading", total, self._progress, in_bytes=True) as advance:
                self._backend.run(upload, lambda uploaded: advance(uploaded.count))
            if not upload.failures:
                sizes = {member.board.number: shard.size for member, shard in shards.items()}
                return Placement(
                    quantized, layout.bands[0].plan.code, layout, list(free), lease, sizes
                )
            self._failures |= upload.failures
            free = self._find_room()

    def _quantize(self, matrix: Any, rounding: Rounding, free: dict[Member, int]) -> Quantized:
        """Sizes are checked first, so that a hopeless matrix is never copied or made dense."""
        (rows, columns), room = matrix.shape, sum(free.values())
        least, stays_sparse = rows * columns, False
        if is_sparse(matrix) and rounding.keeps_zeros and 3 * matrix.nnz + 4 * rows < least:
            if least > room // 2:  # Or boards without the role can have it dense.
                for member in free:
                    check_role(member, "sparse")
            if stays_sparse := all("sparse" in member.board.roles for member in free):
                least = 3 * matrix.nnz + 4 * rows
        if least > room:
            raise self._too_large(f"at least {size(least)} before redundancy", free)
        if columns > MAX_COLUMNS:
            raise CapacityError(
                f"The matrix has {columns:,} columns, and {MAX_COLUMNS:,} is the most. "
                "Drop the empty ones."
            )
        return rounding.sparse(matrix) if stays_sparse else rounding.dense(matrix)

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
        members, room = list(free), np.array(list(free.values()), dtype=np.int64)
        failures = []
        for code in self._candidates(is_sparse(quantized.entries)):
            # The same matrix on the same boards always gets the same code.
            rng = np.random.default_rng(0)
            try:
                if is_sparse(quantized.entries):
                    from .layout import sparse  # SciPy is slow to import.

                    layout, shards = sparse.lay_out(quantized.entries, code, room, rng)
                else:
                    width = vector_entries(self._backend.master, members)
                    layout, shards = dense.lay_out(quantized.entries, code, room, width, rng)
            except NoRoomError as error:
                failures.append(error)
            else:
                return layout, {members[place]: shard for place, shard in shards.items()}
        least = min(failures, key=lambda failure: failure.needed)
        need = f"{size(least.needed)} with redundancy {least.redundancy:.2g}"
        if least.needed <= room.sum():
            need += ", spread in whole rows so that no board is indispensable"
        raise self._too_large(need, free, redundancy=least.redundancy)

    def _candidates(self, sparse: bool) -> list[Code]:
        """Mixing sparse rows adds up their entries, so copies cost them no more, and less work."""
        if not (self._is_auto and sparse):
            return [self._code]
        if self._redundancy is None:
            return [Replication(3), Replication(2), self._code]
        return [self._code if 1 < self._redundancy < 2 else Replication(self._redundancy)]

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
