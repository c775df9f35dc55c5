"""Loads a matrix: checks that it fits the boards, chooses its layout, and uploads it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dotswarm._coding import is_auto, make_code
from dotswarm._coding.code import Code, NoRoomError, Room
from dotswarm._coding.replication import Replication
from dotswarm._common.arguments import check_whole
from dotswarm._common.errors import CapacityError
from dotswarm._common.wording import counted, size
from dotswarm._core.link_probe import measured_link
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.session import Session
from dotswarm._core.shards import Shard
from dotswarm._core.upload import Shards
from dotswarm._numeric.arrays import Ints, is_sparse
from dotswarm._numeric.quantize import Quantized
from dotswarm._numeric.rounding import Rounding
from dotswarm_protocol import messages

from . import tiling
from .feeds import vector_entries
from .layout import Layout, dense
from .placement import Placement, ShardAssignment
from .stealing import ROUND_TRIPS_TO_STEAL
from .uploader import FreeRam, Uploader, largest_shard, window_for

MAX_COLUMNS = 100_000_000  # The host holds a few vectors of this length.
_PILOT_STEPS = 1000  # The weight of the fastest board in a pilot product.


class Loader(Uploader):
    """An uploader that makes its own shards: it quantizes a matrix, and codes it in one code."""

    def __init__(
        self,
        session: Session,
        code: str | Code | type[Code],
        redundancy: float | None,
        progress: bool,
        seed: int = 0,
    ) -> None:
        super().__init__(session, progress)
        check_whole("seed", seed, 0)
        self._seed = seed
        self.pilot_speeds: dict[BoardState, float] = {}  # If any, rows are shared by these.
        self.leaves_room_to_shuffle = False  # If so, parity rows stay in RAM and can grow.
        self._is_auto = is_auto(code)
        self.code = make_code("layered" if self._is_auto else code, redundancy)
        self._redundancy = redundancy

    def load(self, matrix: Any, rounding: Rounding) -> Placement:
        """Claim the boards, then quantize, code and upload a matrix."""
        free = self.claim_boards()
        return self.place(self._quantize(matrix, rounding, free), free)

    def preview(self, matrix: Any, rounding: Rounding, free: FreeRam) -> dict[BoardState, Shard]:
        """Return the shards that `load` would upload."""
        _, shards = self._lay_out(self._quantize(matrix, rounding, free), free, None, None)
        return {board: shards[slot] for slot, board in enumerate(free) if slot in shards}

    def place(
        self,
        quantized: Quantized,
        free: FreeRam,
        old: Placement | None = None,
        code: Code | None = None,
    ) -> Placement:
        """Lay a matrix out and upload it. An `old` placement is freed once the new layout fits."""
        attempts: list[tuple[list[BoardState], Layout, dict[int, Shard]]] = []

        def lay_out(free: FreeRam) -> list[Shards]:
            layout, shards = self._lay_out(quantized, free, None if attempts else old, code)
            if old is not None:
                old.close()
            boards = list(free)
            attempts[:] = [(boards, layout, shards)]
            return [{boards[slot]: shard for slot, shard in shards.items()}]

        (handle,) = self.upload(free, lay_out)
        ((boards, layout, shards),) = attempts
        assignments = {n: ShardAssignment(boards[n], shard, handle) for n, shard in shards.items()}
        idle = {board for slot, board in enumerate(boards) if slot not in assignments}
        return Placement(quantized, layout, assignments, idle)

    def _quantize(self, matrix: Any, rounding: Rounding, free: FreeRam) -> Quantized:
        """Quantize a matrix. Sizes are checked first, so that a hopeless one is never copied."""
        (rows, columns), room = matrix.shape, sum(free.values())
        rounding = replace(rounding, is_private=self.code.private > 0)
        least, stays_sparse = rows * columns, False
        if is_sparse(matrix) and rounding.keeps_zeros and 3 * matrix.nnz + 4 * rows < least:
            if least > room // 2:  # A smaller one can go dense to boards without the role.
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

    def _lay_out(
        self, quantized: Quantized, free: FreeRam, old: Placement | None, chosen: Code | None
    ) -> tuple[Layout, dict[int, Shard]]:
        """Return the layout and each slot's shard: in RAM if that fits, or else streamed.

        The memory that an `old` placement takes counts as free.
        """
        own = {a.board: a.handle.shard for a in old.assignments.values()} if old else {}
        free = {b: room + b.held.get(own.get(b, 0), 0) for b, room in free.items()}
        ram, sparse = np.array(list(free.values()), np.int64), is_sparse(quantized.entries)
        may_tile = self._is_auto and not (sparse or chosen)
        if may_tile and (tiled := self._try_tiling(quantized, list(free), ram)):
            return tiled
        rooms = [ram]
        if not (sparse or self.leaves_room_to_shuffle) and (_with_flash(free, own) > ram).any():
            rooms.append(_with_flash(free, own))
        failures = []
        codes = [chosen] if chosen else self._candidates(sparse)
        for code in self._with_mirrors(codes, quantized, list(free)):
            for room in rooms:
                try:
                    layout, shards = self._lay_out_in(quantized, code, list(free), room, ram)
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

    def _try_tiling(
        self, quantized: Quantized, boards: list[BoardState], ram: Ints
    ) -> tuple[Layout, dict[int, Shard]] | None:
        """Lay a dense matrix out in RAM on teams of the boards, if that spends less air."""
        session = self._session
        link = session.master.link
        if link.copies(len(boards)) == 1 or not link.byte_time:
            return None
        ranked = np.lexsort((-ram, -_paces(boards, self.pilot_speeds)))
        work = tiling.Workload.of(quantized, boards, vector_entries(session.master, boards))
        measure = partial(measured_link, session, boards)
        if (choice := tiling.choose(work, ram[ranked], self._redundancy, measure)) is None:
            return None
        best, code = choice
        teams = np.split(np.sort(ranked[: best.boards]), best.teams)
        # The estimate of the bytes leaves out whole rows, and parity that uneven shares need.
        room = 1.25 * tiling.allowance(work, ram[ranked], best.boards, self._redundancy)
        try:
            return self._lay_out_in(quantized, code, boards, np.minimum(ram, int(room)), ram, teams)
        except NoRoomError:
            return None

    def _lay_out_in(
        self,
        quantized: Quantized,
        code: Code,
        boards: list[BoardState],
        free: Ints,
        ram: Ints,
        teams: list[Ints] | None = None,
    ) -> tuple[Layout, dict[int, Shard]]:
        """Lay a matrix out in one code, within `free` bytes a board. What passes `ram` streams."""
        # The same matrix, boards and seed always give the same code, so flash can keep it.
        rng = np.random.default_rng(self._seed)
        room = Room(free, 0, 0, paces=_paces(boards, self.pilot_speeds))
        if is_sparse(quantized.entries):
            from .layout import sparse  # SciPy is slow to import.

            return sparse.lay_out(quantized.entries, code, room, rng)
        width = vector_entries(self._session.master, boards)
        if (free > ram).any():
            width = min(width, window_for(ram[free > ram].min()) // 2)  # A row must fit it.
        return dense.lay_out(
            quantized.entries, code, room, width, rng, self.leaves_room_to_shuffle, teams
        )

    def _candidates(self, sparse: bool) -> list[Code]:
        """Return the codes to try, in order.

        For a sparse matrix, "auto" prefers replication. A sum of sparse rows has the nonzeros of
        them all, so parity rows would take as much memory as copies, and more work.
        """
        if not (self._is_auto and sparse):
            return [self.code]
        if self._redundancy is None:
            return [Replication(3), Replication(2), self.code]
        return [self.code if 1 < self._redundancy < 2 else Replication(self._redundancy)]

    def _with_mirrors(
        self, codes: list[Code], quantized: Quantized, boards: list[BoardState]
    ) -> Iterator[Code]:
        """Yield the codes, each replication preceded by its mirrored form where that is faster."""
        work = quantized.entries.size / sum(board.info.speed for board in boards)
        longest = ROUND_TRIPS_TO_STEAL * self._session.master.link.round_trip
        for code in codes:
            if isinstance(code, Replication) and code.mirrored is None and not self._is_auto:
                is_short = work * (code.redundancy or 2) < longest
                if is_short:
                    yield replace(code, mirrored=True)
            yield code


def _paces(boards: list[BoardState], pilot_speeds: dict[BoardState, float]) -> Ints:
    """Return each board's weight in the sharing of rows: 4 if it is fast, or else 2 or 1.

    The steps are coarse, so that noise in the measured speeds does not change the layout. After a
    pilot product they are fine, and a board that has come since counts as an average one.
    """
    if pilot_speeds:
        usual = np.mean(list(pilot_speeds.values()))
        speeds = np.array([pilot_speeds.get(board, usual) for board in boards])
        return np.asarray(np.ceil(_PILOT_STEPS * speeds / speeds.max()), np.int64)
    fastest = max(board.info.speed for board in boards)
    # The timing at boot is rough, and only tells a board that has fallen back to plain Python.
    paces = np.array([b.pace or (1 if 8 * b.info.speed > fastest else 0.125) for b in boards])
    return np.select([paces > 0.5 * paces.max(), paces > 0.25 * paces.max()], [4, 2], 1)


def _with_flash(free: FreeRam, own: dict[BoardState, int]) -> Ints:
    """Return the size of the largest shard that each board can take, in RAM or from flash."""
    return np.array([largest_shard(board, ram, own.get(board, 0)) for board, ram in free.items()])


def _too_large(need: str, free: FreeRam, streams: bool, redundancy: float = 1) -> CapacityError:
    """Make the error for a matrix that does not fit, with the remedies that apply."""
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
    flash, has = _with_flash(free, {}).sum(), f"{size(room)} free"
    if streams and flash > room:
        has += f", or {size(flash)} in flash"
    return CapacityError(
        f"The matrix needs {need}; the {counted(len(free), 'board')} online "
        f"{'has' if len(free) == 1 else 'have'} {has}. "
        f"{', '.join(remedies)}, or load a smaller matrix."
    )
