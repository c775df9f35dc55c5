"""The boards that stand for a model's views, and the shards that they hold for it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dotswarm._common.errors import BoardError, CapacityError, InputError
from dotswarm._common.wording import counted, size
from dotswarm._core.backend import Backend
from dotswarm._core.rollcall import RollCall
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.shards import Shard, ShardHandle
from dotswarm._core.upload import Download, Upload
from dotswarm._numeric.arrays import Ints, Mask

from .pooler import Pooler
from .rounds import Round
from .schedule import RoundSpec


class BoardGroup:
    """As a context, it frees the shards that were placed in it."""

    def __init__(
        self, backend: Backend, boards: Sequence[str | int], mode: str, pooling: str = "max"
    ) -> None:
        """`boards` has each view's board, by name or by number."""
        if pooling != "max" and mode not in ("auto", "gather"):
            raise InputError(f"{pooling} pooling needs every value, so its mode is gather.")
        self.backend = backend
        self.boards = boards
        self.pooler = Pooler(backend, mode if pooling == "max" else "gather", confirm=True)
        self.views: dict[BoardState, int] = {}
        self._free: dict[BoardState, int] = {}
        self._handles: list[ShardHandle] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        for handle in self._handles:
            handle.close()

    @property
    def present(self) -> list[BoardState]:
        return self.pooler.present(list(self.views))

    def find(self, views: Sequence[int]) -> None:
        """Find those of these views' boards that are online."""
        call = RollCall(self.backend.master)
        self.backend.run(call)
        self._free = call.free
        self.views = {
            board: view
            for view in views
            for board in call.free
            if self.boards[view] in (board.name, board.number)
        }

    def require_boards(self, views: Sequence[int], role: str) -> None:
        """Find the boards, and raise if there is none, or one lacks the role."""
        self.find(views)
        for board in self.views:
            check_role(board, role)
        if not self.views:
            raise BoardError(
                f"None of the {counted(len(views), 'board')} of this model is online. "
                "Compare its names with `dotswarm boards`."
            )

    def check_room(self, board: BoardState, needed: int, what: str, remedy: str) -> int:
        """Return the bytes that are left beside `needed`, or raise if that does not fit."""
        left = self._free[board] // 4 * 4 - needed
        if left < 0:
            raise CapacityError(
                f"{what} needs {size(needed)}, and board {board} has {size(self._free[board])} "
                f"free. {remedy}, or a board with more memory (ram)."
            )
        return left

    def upload(self, contents: Mapping[BoardState, bytes | int]) -> ShardHandle:
        """Give each board that is still there its bytes, or room for so many."""
        while True:
            handle = ShardHandle(self.backend)
            shards = {board: _as_shard(contents[board]) for board in self.present}
            upload = Upload(self.backend.master, handle.shard, shards)
            self.backend.run(upload)
            if not upload.failures:
                self._handles = [old for old in self._handles if old.close.alive] + [handle]
                return handle
            self.pooler.missing |= upload.failures

    def fetch(
        self, handle: ShardHandle, sizes: Mapping[BoardState, int]
    ) -> dict[BoardState, bytes]:
        """Read the start of a shard from those boards that are still there."""
        download = Download(
            self.backend.master, handle.shard, {b: sizes[b] for b in self.present if b in sizes}
        )
        self.backend.run(download)
        self.pooler.missing |= download.failures
        return {b: bytes(data) for b, data in download.data.items() if b not in download.failures}

    def round_spec(self, features: int) -> RoundSpec:
        last = max((board.number for board in self.views), default=0)
        return RoundSpec(1 + last, features, 1, True)

    def embeddings(self, one: Round, units: int) -> tuple[Ints, Mask]:
        """Return what each view gave, as views × samples × features, and which views took part.

        Unless the mode is gather, a feature that another view has won is 0.
        """
        embeddings = np.zeros((len(self.boards), len(one.best) // units, units), np.int64)
        present = np.zeros(embeddings.shape[:2], bool)
        for board, keys in one.offered.items():
            embeddings[self.views[board]] = keys.reshape(-1, units)
            present[self.views[board]] = True
        return embeddings, present


def padded(count: int) -> int:
    """Return the memory that a shard of so many bytes takes."""
    return 4 * math.ceil(count / 4)


def _as_shard(content: bytes | int) -> Shard:
    return Shard.of_bytes(b"", content) if isinstance(content, int) else Shard.of_bytes(content)
