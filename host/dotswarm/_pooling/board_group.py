"""The boards that run a fusion model, one for each view, and the shards that they hold for it."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self, TypeVar

import numpy as np

from dotswarm._common.errors import BoardError, CapacityError, InputError
from dotswarm._common.wording import counted, size
from dotswarm._core.requests import Failures
from dotswarm._core.rollcall import RollCall
from dotswarm._core.roster import BoardState, check_role
from dotswarm._core.session import Session
from dotswarm._core.shards import Shard, ShardHandle
from dotswarm._core.upload import Download, Shards, upload
from dotswarm._numeric.arrays import Ints, Mask

from .attendance import Attendance, RestartError
from .pooler import Pooler
from .round import Round
from .schedule import RoundSpec

_Result = TypeVar("_Result")


class BoardGroup:
    """One board for each view of a model, chosen by name or by number.

    Leaving its `with` block frees the shards that were uploaded through it.
    """

    def __init__(
        self, session: Session, names: Sequence[str | int], mode: str, pooling: str = "max"
    ) -> None:
        """Make a group in which view n belongs to the board with the name or number `names[n]`."""
        if pooling != "max" and mode not in ("auto", "gather"):
            raise InputError(f"{pooling} pooling needs every value, so its mode is gather.")
        self.session = session
        self.names = names
        self.pooler = Pooler(session, mode if pooling == "max" else "gather", confirm=True)
        self.views: dict[BoardState, int] = {}  # The view of each board that `find` found.
        self.attendance = Attendance([])  # Of those boards, since then.
        self._handles: list[ShardHandle] = []
        self._restarts: Counter[BoardState] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for handle in self._handles:
            handle.close()

    def despite_restarts(self, work: Callable[[], _Result]) -> _Result:
        """Do some work that begins by finding the boards, and begin it again if one restarts."""
        self._restarts = Counter()
        while True:
            with suppress(RestartError):
                return work()

    def find(self, views: Sequence[int]) -> None:
        """Find, by a roll call, which boards of these views are online."""
        call = RollCall(self.session.master)
        self.session.run(call)
        self.views = {
            board: view
            for view in views
            for board in call.free
            if self.names[view] in (board.name, board.number)
        }
        self.attendance = Attendance(self.views, self._restarts)

    def require_boards(self, views: Sequence[int], role: str) -> None:
        """Find the boards of these views, and raise if there is none, or one lacks the role."""
        self.find(views)
        for board in self.views:
            check_role(board, role)
        if not self.views:
            raise BoardError(
                f"None of the {counted(len(views), 'board')} of this model is online. "
                "Compare its names with `dotswarm boards`."
            )

    def upload(self, contents: Mapping[BoardState, bytes | int]) -> ShardHandle:
        """Upload a shard to each board that has not failed; an integer is a buffer's size."""

        def plan(failures: Failures) -> list[Shards]:
            self.attendance.leave_out(failures)
            return [{board: _as_shard(contents[board]) for board in self.attendance.present()}]

        (handle,) = upload(self.session, plan)
        self._handles = [old for old in self._handles if old.close.alive] + [handle]
        return handle

    def download(
        self, attendance: Attendance, handle: ShardHandle, sizes: Mapping[BoardState, int]
    ) -> dict[BoardState, bytes]:
        """Read the first `sizes[board]` bytes of a shard from each board that has not failed."""
        wanted = {board: sizes[board] for board in attendance.present() if board in sizes}
        task = Download(self.session.master, handle.shard, wanted)
        self.session.run(task)
        attendance.leave_out(task.failures)
        return {b: bytes(data) for b, data in task.data.items() if b not in task.failures}

    def round_spec(self, features: int, width: int = 1) -> RoundSpec:
        """Describe a round that pools `features` keys of `width` bytes, and hears every board."""
        last = max((board.number for board in self.views), default=0)
        return RoundSpec(1 + last, features, width, True)

    def embeddings(self, one: Round, units: int) -> tuple[Ints, Mask]:
        """Return a round's embeddings, as views × samples × features, and which views took part.

        Except in the mode "gather", a view's feature is 0 where another view had the maximum.
        """
        embeddings = np.zeros((len(self.names), len(one.best) // units, units), np.int64)
        present = np.zeros(embeddings.shape[:2], bool)
        for board, keys in one.offered.items():
            embeddings[self.views[board]] = keys.reshape(-1, units)
            present[self.views[board]] = True
        return embeddings, present


def check_room(board: BoardState, needed: int, what: str, remedy: str) -> int:
    """Return the RAM left on a board after `needed` bytes, or raise if `what` does not fit."""
    left = board.free_ram() // 4 * 4 - needed
    if left < 0:
        raise CapacityError(
            f"{what} needs {size(needed)}, and board {board} has {size(board.free_ram())} "
            f"free. {remedy}, or a board with more memory (ram)."
        )
    return left


def padded(count: int) -> int:
    """Return the bytes that a shard of `count` bytes takes on a board: a multiple of four."""
    return 4 * math.ceil(count / 4)


def _as_shard(content: bytes | int) -> Shard:
    return Shard.of_bytes(b"", content) if isinstance(content, int) else Shard.of_bytes(content)
