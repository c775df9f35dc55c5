"""`Fleet.pool`: each feature's maximum over the boards, found by contention."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.exports import public
from dotswarm._common.wording import counted, listed
from dotswarm._core.backend import Backend, Listener, ignore
from dotswarm._core.profiles import Peers
from dotswarm._core.requests import Request
from dotswarm._core.roster import BoardState
from dotswarm._numeric.arrays import Array, Ints
from dotswarm_protocol import messages, offers

from .keys import as_poolable, from_keys, to_keys
from .rounds import Computation, KeyDelivery, Round, Source
from .schedule import MODES, RoundSpec, cheapest


@public
@dataclass(frozen=True, eq=False)
class Pooled:
    """`max` and `winners` have the shape of one board's values."""

    max: Array
    winners: Ints  # Of boards with equal values, the lowest number.
    confirmed: bool  # Every board has reported, so the maximum is certain.
    missing: list[int]  # The boards that were left out. `max` is that of the others.
    mode: str
    frames: int
    air_bytes: int
    values_sent: int  # As far as the host heard them.
    elapsed: float


@dataclass(frozen=True)
class Part:
    """One round's features, and how the boards come by them."""

    spec: RoundSpec
    source: Source


class Pooler:
    def __init__(self, backend: Backend, mode: str, confirm: bool) -> None:
        if not isinstance(mode, str) or mode not in ("auto", *MODES):
            raise InputError(
                f"There is no mode {mode!r}. The modes are {listed(['auto', *MODES])}."
            )
        if backend.master.link.peers is Peers.NONE and mode not in ("auto", "gather"):
            raise InputError(f"Boards on USB cannot hear each other, as {mode} needs. Use gather.")
        self._backend = backend
        self._mode = mode
        self._confirm = bool(confirm)
        self.missing: dict[BoardState, str] = {}
        self.listener: Listener = ignore  # Gets the events of each round.
        self._frames = self._air_bytes = self._keys_heard = 0
        self._elapsed = 0.0

    def pool(self, given: Any) -> Pooled:
        values = as_poolable(given)
        boards = self._backend.master.roster.boards[: _count_boards(values, self._backend)]
        keys = to_keys(values).reshape(len(values), -1)
        parts = [
            Part(
                RoundSpec(len(part), part.shape[1], keys.itemsize, self._confirm),
                partial(_hand_over, part),
            )
            for part in np.hsplit(
                keys, range(offers.MAX_FEATURES, keys.shape[1], offers.MAX_FEATURES)
            )
        ]
        rounds = self._run_rounds(boards, parts)
        shape = values.shape[1:]
        return Pooled(
            max=from_keys(np.hstack([one.best for one in rounds]), values.dtype).reshape(shape),
            winners=np.hstack([one.winners for one in rounds]).reshape(shape),
            confirmed=not self.missing and all(one.certain for one in rounds),
            missing=sorted(board.number for board in self.missing),
            mode=self._mode,
            frames=self._frames,
            air_bytes=self._air_bytes,
            values_sent=self._keys_heard,
            elapsed=self._elapsed,
        )

    def compute(self, boards: list[BoardState], part: Part) -> tuple[int, Round]:
        """Have the boards compute their keys, and pool them. Return the data's number too."""
        computation = Computation(self._backend.master, self.present(boards), part.source)
        self._backend.run(computation)
        self.missing |= computation.failures
        return computation.data, self.settle(boards, computation.data, part.spec)

    def settle(self, boards: list[BoardState], data: int, spec: RoundSpec) -> Round:
        """Pool keys that the boards hold, again if one drops out."""
        while (one := self._round(boards, data, spec)).failures:
            pass
        return one

    def _run_rounds(self, boards: list[BoardState], parts: list[Part]) -> list[Round]:
        """Run a round for each part, all among the same boards."""
        # A board that drops out may have silenced others unheard, so all is done again without it.
        while (rounds := self._try(boards, parts)) is None:
            pass
        return rounds

    def _try(self, boards: list[BoardState], parts: list[Part]) -> list[Round] | None:
        backend = self._backend
        rounds: list[Round] = []
        for part in parts:
            delivery = KeyDelivery(backend.master, self.present(boards), part.source)
            backend.run(delivery)
            backend.loaded()
            self.missing |= delivery.failures
            if delivery.failures and rounds:
                return None
            rounds.append(self._round(boards, delivery.data, part.spec))
            if rounds[-1].failures:
                return None
        return rounds

    def _round(self, boards: list[BoardState], data: int, spec: RoundSpec) -> Round:
        master = self._backend.master
        if self._mode == "auto":
            self._mode = cheapest(spec, master.link)
        one = Round(master, data, self.present(boards), self._mode, spec)
        frames, air_bytes = self._backend.air_use()
        self._backend.run(one, self.listener)
        frames_after, air_bytes_after = self._backend.air_use()
        self._frames += frames_after - frames
        self._air_bytes += air_bytes_after - air_bytes
        self._keys_heard += one.keys_heard
        self._elapsed += one.ended_at - one.started_at
        self.missing |= one.failures
        return one

    def present(self, boards: list[BoardState]) -> list[BoardState]:
        if present := [board for board in boards if board not in self.missing]:
            return present
        told = listed(f"board {board} {cause}" for board, cause in self.missing.items())
        raise BoardError(f"No board is left to pool: {told}. Check their power and link.")


def _hand_over(keys: Array, board: BoardState, data: int, frame_bytes: int) -> list[Request]:
    """Send a board its row of keys, in place of what its sensors would give."""
    rank, width = board.number, keys.itemsize
    row = keys[rank].astype(f"<u{width}")
    room = messages.tail_room(offers.VALUES, frame_bytes) // width
    shared = data, rank, len(row), frame_bytes
    return [
        Request(offers.VALUES, (*shared, first, width), row[first : first + room].tobytes())
        for first in range(0, len(row), room)
    ]


def _count_boards(values: Array, backend: Backend) -> int:
    boards = min(len(backend.master.roster.boards), offers.MAX_BOARDS)
    if not values.ndim or not values.size or len(values) > boards:
        raise InputError(
            f"The values' shape is {values.shape}, and this fleet pools {counted(boards, 'board')} "
            "at most. Give a row of values for each board."
        )
    return len(values)
