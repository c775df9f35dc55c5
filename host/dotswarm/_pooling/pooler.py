"""`Fleet.pool`: each feature's maximum over the boards, found by contention."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.wording import counted, listed
from dotswarm._core.backend import Backend, Listener, ignore
from dotswarm._core.profiles import Peers
from dotswarm._core.requests import Request
from dotswarm._core.roster import Member
from dotswarm._numeric.arrays import Array, Ints
from dotswarm_protocol import messages, offers

from .keys import as_poolable, from_keys, to_keys
from .rounds import Computation, HandOut, Round, Source
from .schedule import MODES, Contest, cheapest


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

    contest: Contest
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
        self.missing: dict[Member, str] = {}
        self.listener: Listener = ignore  # Gets the events of each round.
        self._frames = self._air_bytes = self._keys_heard = 0
        self._elapsed = 0.0

    def pool(self, given: Any) -> Pooled:
        values = as_poolable(given)
        members = self._backend.master.roster.members[: _count_boards(values, self._backend)]
        keys = to_keys(values).reshape(len(values), -1)
        parts = [
            Part(
                Contest(len(part), part.shape[1], keys.itemsize, self._confirm),
                partial(_hand_over, part),
            )
            for part in np.hsplit(
                keys, range(offers.MAX_FEATURES, keys.shape[1], offers.MAX_FEATURES)
            )
        ]
        rounds = self._contest(members, parts)
        shape = values.shape[1:]
        return Pooled(
            max=from_keys(np.hstack([one.best for one in rounds]), values.dtype).reshape(shape),
            winners=np.hstack([one.winners for one in rounds]).reshape(shape),
            confirmed=not self.missing and all(one.certain for one in rounds),
            missing=sorted(member.board.number for member in self.missing),
            mode=self._mode,
            frames=self._frames,
            air_bytes=self._air_bytes,
            values_sent=self._keys_heard,
            elapsed=self._elapsed,
        )

    def compute(self, members: list[Member], part: Part) -> tuple[int, Round]:
        """Have the boards compute their keys, and pool them. Return the data's number too."""
        computation = Computation(self._backend.master, self.present(members), part.source)
        self._backend.run(computation)
        self.missing |= computation.failures
        return computation.data, self.settle(members, computation.data, part.contest)

    def settle(self, members: list[Member], data: int, contest: Contest) -> Round:
        """Pool keys that the boards hold, again if one drops out."""
        while (one := self._round(members, data, contest)).failures:
            pass
        return one

    def _contest(self, members: list[Member], parts: list[Part]) -> list[Round]:
        """Run a round for each part, all among the same boards."""
        # A board that drops out may have silenced others unheard, so all is done again without it.
        while (rounds := self._try(members, parts)) is None:
            pass
        return rounds

    def _try(self, members: list[Member], parts: list[Part]) -> list[Round] | None:
        backend = self._backend
        rounds: list[Round] = []
        for part in parts:
            hand_out = HandOut(backend.master, self.present(members), part.source)
            backend.run(hand_out)
            backend.loaded()
            self.missing |= hand_out.failures
            if hand_out.failures and rounds:
                return None
            rounds.append(self._round(members, hand_out.data, part.contest))
            if rounds[-1].failures:
                return None
        return rounds

    def _round(self, members: list[Member], data: int, contest: Contest) -> Round:
        master = self._backend.master
        if self._mode == "auto":
            self._mode = cheapest(contest, master.link)
        one = Round(master, data, self.present(members), self._mode, contest)
        frames, air_bytes = self._backend.air_use()
        self._backend.run(one, self.listener)
        frames_after, air_bytes_after = self._backend.air_use()
        self._frames += frames_after - frames
        self._air_bytes += air_bytes_after - air_bytes
        self._keys_heard += one.keys_heard
        self._elapsed += one.ended_at - one.started_at
        self.missing |= one.failures
        return one

    def present(self, members: list[Member]) -> list[Member]:
        if present := [member for member in members if member not in self.missing]:
            return present
        told = listed(f"board {member} {cause}" for member, cause in self.missing.items())
        raise BoardError(f"No board is left to pool: {told}. Check their power and link.")


def _hand_over(keys: Array, member: Member, data: int, frame_bytes: int) -> list[Request]:
    """Send a board its row of keys, in place of what its sensors would give."""
    rank, width = member.board.number, keys.itemsize
    row = keys[rank].astype(f"<u{width}")
    room = messages.tail_room(offers.VALUES, frame_bytes) // width
    shared = data, rank, len(row), frame_bytes
    return [
        Request(offers.VALUES, (*shared, first, width), row[first : first + room].tobytes())
        for first in range(0, len(row), room)
    ]


def _count_boards(values: Array, backend: Backend) -> int:
    boards = min(len(backend.master.roster.members), offers.MAX_BOARDS)
    if not values.ndim or not values.size or len(values) > boards:
        raise InputError(
            f"The values' shape is {values.shape}, and this fleet pools {counted(boards, 'board')} "
            "at most. Give a row of values for each board."
        )
    return len(values)
