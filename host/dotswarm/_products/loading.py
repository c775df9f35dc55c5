"""Loading a matrix: who is there, how much fits, and the upload, again if a board fails."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from dotswarm._coding import make_code
from dotswarm._coding.code import Code, NoRoomError, Room
from dotswarm._coding.replication import Replication
from dotswarm._common.errors import BoardError, CapacityError
from dotswarm._common.progress import progress
from dotswarm._common.wording import counted, duration, listed, size
from dotswarm._core import refusals
from dotswarm._core.backend import Backend
from dotswarm._core.requests import Ask, Request
from dotswarm._core.rollcall import RollCall
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.shards import Shard, ShardHandle
from dotswarm._core.upload import Upload
from dotswarm._numeric.arrays import Ints, is_sparse
from dotswarm._numeric.quantize import Quantized
from dotswarm._numeric.rounding import Rounding
from dotswarm_protocol import messages

from .feeds import vector_entries
from .layout import Layout, dense
from .placement import Placement, ShardAssignment

MAX_COLUMNS = 100_000_000  # The host holds a few vectors of this length.
_MOST_RESTARTS = 2
_WINDOW_BYTES = 8192  # Of RAM, for a shard that streams from flash.

Free = dict[BoardState, int]  # Bytes of RAM.


def can_multiply(board: BoardState) -> bool:
    return board.trusted and {"store", "products"}.issubset(board.roles)


class Loader:
    def __init__(
        self,
        backend: Backend,
        code: str | Code | type[Code],
        redundancy: float | None,
        progress: bool,
    ) -> None:
        self.mixable = False  # Leave the entries room for shuffles.
        self._backend = backend
        self.is_auto = isinstance(code, str) and code == "auto"
        self.code = make_code("layered" if self.is_auto else code, redundancy)
        self._redundancy = redundancy
        self._progress = progress
        self._restarts = Counter[BoardState]()
        self._failures: dict[BoardState, str] = {}

    def load(self, matrix: Any, rounding: Rounding) -> Placement:
        free = self.survey()
        return self.place_quantized(self._quantize(matrix, rounding, free), free)

    def preview(self, matrix: Any, rounding: Rounding, free: Free) -> dict[BoardState, Shard]:
        """Return the shards that `load` would upload."""
        _, shards = self._lay_out(self._quantize(matrix, rounding, free), free, None, None)
        return {board: shards[slot] for slot, board in enumerate(free) if slot in shards}

    def survey(self) -> Free:
        """Find and claim the boards that can take rows."""
        self._failures.clear()
        self._restarts.clear()
        return self.find_room()

    def place_quantized(
        self,
        quantized: Quantized,
        free: Free,
        old: Placement | None = None,
        code: Code | None = None,
    ) -> Placement:
        """Lay a matrix out and upload it. `old` is dropped once the new layout fits."""
        while True:
            layout, shards = self._lay_out(quantized, free, old, code)
            if old is not None:
                old.close()
            boards, old = list(free), None
            handle = self.upload({boards[slot]: shard for slot, shard in shards.items()})
            if handle is not None:
                assignments = {
                    n: ShardAssignment(boards[n], shard, handle) for n, shard in shards.items()
                }
                idle = {board for slot, board in enumerate(boards) if slot not in assignments}
                return Placement(quantized, layout, assignments, idle)
            free = self.find_room()

    def upload(self, shards: dict[BoardState, Shard]) -> ShardHandle | None:
        """Return None if a board fails. It is then left out until the next survey."""
        handle = ShardHandle(self._backend)
        upload = Upload(self._backend.master, handle.shard, shards, keep=True)
        total = sum(len(shard.data) for shard in shards.values())
        with progress("Uploading", total, self._progress, in_bytes=True) as advance:
            self._backend.run(upload, lambda uploaded: advance(uploaded.count))
        self._leave_out(upload.failures)
        return None if upload.failures else handle

    def _leave_out(self, failures: dict[BoardState, str]) -> None:
        for board, cause in failures.items():
            # One that has restarted can go on from what its flash has, a few times.
            self._restarts[board] += 1
            if (
                cause != refusals.reason(messages.REBOOTED)
                or self._restarts[board] > _MOST_RESTARTS
            ):
                self._failures[board] = cause

    def _quantize(self, matrix: Any, rounding: Rounding, free: Free) -> Quantized:
        """Sizes are checked first, so that a hopeless matrix is never copied or made dense."""
        (rows, columns), room = matrix.shape, sum(free.values())
        least, stays_sparse = rows * columns, False
        if is_sparse(matrix) and rounding.keeps_zeros and 3 * matrix.nnz + 4 * rows < least:
            if least > room // 2:  # Or boards without the role can have it dense.
                for board in free:
                    check_role(board, "sparse")
            if stays_sparse := all("sparse" in board.roles for board in free):
                least = 3 * matrix.nnz + 4 * rows
        if least > (room if stays_sparse else _with_flash(free, {}).sum()):
            raise _too_large(f"at least {size(least)} before redundancy", free, not stays_sparse)
        if columns > MAX_COLUMNS:
            raise CapacityError(
                f"The matrix has {columns:,} columns, and {MAX_COLUMNS:,} is the most. "
                "Drop the empty ones."
            )
        return rounding.sparse(matrix) if stays_sparse else rounding.dense(matrix)

    def find_room(self) -> Free:
        master = self._backend.master
        call = RollCall(master)
        self._backend.run(call)
        for board in call.free:
            if not can_multiply(board):
                self._failures[board] = (
                    "lacks the store or products role" if board.trusted else "gave wrong answers"
                )
        claims = Ask(
            master, {b: [Request(messages.CLAIM)] for b in call.free if b not in self._failures}
        )
        self._backend.run(claims)
        self._leave_out(claims.failures)
        if claims.failures.keys() - self._failures.keys():
            return self.find_room()  # A board restarted after the roll call.
        if free := {
            board: room for board, room in call.free.items() if board not in self._failures
        }:
            return free
        if self._failures:
            told = listed(f"board {board} {cause}" for board, cause in self._failures.items())
            raise BoardError(f"No board can take the matrix: {told}. Check them, and load again.")
        raise self._backend.diagnose() or BoardError(
            f"None of the {counted(len(call.boards), 'board')} on {self._backend.location} "
            f"answered within {duration(master.timeout)}. Check their power and link."
        )

    def _lay_out(
        self, quantized: Quantized, free: Free, old: Placement | None, chosen: Code | None
    ) -> tuple[Layout, dict[int, Shard]]:
        own = (
            {assignment.board: assignment.handle.shard for assignment in old.assignments.values()}
            if old
            else {}
        )
        free = {b: room + b.held.get(own.get(b, 0), 0) for b, room in free.items()}
        ram, sparse = np.array(list(free.values()), np.int64), is_sparse(quantized.entries)
        rooms = [ram]
        if not (sparse or self.mixable) and (_with_flash(free, own) > ram).any():
            rooms.append(_with_flash(free, own))
        failures = []
        for code in [chosen] if chosen else self._candidates(sparse):
            for room in rooms:
                try:
                    layout, shards = self._try(quantized, code, list(free), room, ram)
                except NoRoomError as error:
                    failures.append(error)
                    continue
                for slot, shard in shards.items():
                    if shard.size > ram[slot]:
                        shards[slot] = replace(shard, window=window_for(ram[slot]))
                return layout, shards
        least = min(reversed(failures), key=lambda failure: failure.needed)
        need = f"{size(least.needed)} with redundancy {least.redundancy:.2g}"
        if least.needed <= rooms[-1].sum():
            need += ", spread in whole rows so that no board is indispensable"
            if least.slot is not None:
                board = list(free)[least.slot]
                raise CapacityError(
                    f"The {code.name} code puts more on board {board} than its "
                    f"{size(rooms[-1][least.slot])}, though the fleet has room. Leave that board "
                    "out, add boards, or choose the layered code, which shares by memory."
                )
        raise _too_large(need, free, len(rooms) > 1, least.redundancy)

    def _try(
        self, quantized: Quantized, code: Code, boards: list[BoardState], free: Ints, ram: Ints
    ) -> tuple[Layout, dict[int, Shard]]:
        # The same matrix on the same boards always gets the same code, so flash can keep it.
        rng, room = np.random.default_rng(0), Room(free, 0, 0, paces=_paces(boards))
        if is_sparse(quantized.entries):
            from .layout import sparse  # SciPy is slow to import.

            return sparse.lay_out(quantized.entries, code, room, rng)
        width = vector_entries(self._backend.master, boards)
        if (free > ram).any():
            width = min(width, window_for(ram[free > ram].min()) // 2)  # A row must fit it.
        return dense.lay_out(quantized.entries, code, room, width, rng, self.mixable)

    def _candidates(self, sparse: bool) -> list[Code]:
        """Mixing sparse rows adds up their entries, so copies cost them no more, and less work."""
        if not (self.is_auto and sparse):
            return [self.code]
        if self._redundancy is None:
            return [Replication(3), Replication(2), self.code]
        return [self.code if 1 < self._redundancy < 2 else Replication(self._redundancy)]


def _paces(boards: list[BoardState]) -> Ints:
    """Return 4 for a fast board, 2 or 1 for a slow one. Finer steps would change at each load."""
    fastest = max(board.info.speed for board in boards)
    # The timing at boot is rough, and only tells a board that has fallen back to plain Python.
    paces = np.array([b.pace or (1 if 8 * b.info.speed > fastest else 0.125) for b in boards])
    return np.select([paces > 0.5 * paces.max(), paces > 0.25 * paces.max()], [4, 2], 1)


def window_for(ram: int) -> int:
    """Leave half: after a restart, other matrices have yet to take their room back."""
    return min(int(ram) // 2, _WINDOW_BYTES) & ~3


def _with_flash(free: Free, own: dict[BoardState, int]) -> Ints:
    """Return the largest shard that each board can take, in RAM or streamed."""
    return np.array(
        [
            max(ram, board.free_flash(own.get(board, 0))) if ram >= 256 else ram
            for board, ram in free.items()
        ]
    )


def _too_large(need: str, free: Free, streams: bool, redundancy: float = 1) -> CapacityError:
    if any(len(board.held) >= messages.MAX_SHARDS for board in free):
        return CapacityError(
            f"A board holds {messages.MAX_SHARDS} matrices at most, and the others have no "
            "room for this one. Close some, or stack them into one."
        )
    room = sum(free.values())
    remedies = ["Add boards"]
    if redundancy > 1:
        remedies.append("set a lower redundancy")
    if room < sum(board.info.capacity for board in free):
        remedies.append("close other matrices")
    flash = _with_flash(free, {}).sum()
    return CapacityError(
        f"The matrix needs {need}; the {counted(len(free), 'board')} online "
        f"{'has' if len(free) == 1 else 'have'} {size(room)} free"
        + f", or {size(flash)} in flash" * bool(streams and flash > room)
        + f". {', '.join(remedies)}, or load a smaller matrix."
    )
