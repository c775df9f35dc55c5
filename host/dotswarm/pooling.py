"""`Fleet.pool`: each feature's maximum over the boards, found by contention."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dotswarm_protocol import offers

from .backend import Backend
from .coding.code import Ints
from .errors import BoardError, InputError
from .master.pooling import HandOut, Round
from .master.profiles import Peers
from .master.roster import Member
from .master.schedule import MODES, Contest, cheapest
from .numeric.arrays import Array
from .numeric.keys import as_poolable, from_keys, to_keys
from .wording import counted, listed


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
        self._missing: dict[Member, str] = {}
        self._rounds: list[Round] = []
        self._frames = self._air_bytes = 0

    def pool(self, given: Any) -> Pooled:
        values = as_poolable(given)
        members = self._backend.master.roster.members[: _count_boards(values, self._backend)]
        keys = to_keys(values).reshape(len(values), -1)
        if self._mode == "auto":
            self._mode = cheapest(
                self._contest(keys[:, : offers.MAX_FEATURES]), self._backend.master.link
            )
        cuts = range(offers.MAX_FEATURES, keys.shape[1], offers.MAX_FEATURES)
        # A board that drops out may have silenced others unheard, so all is done again without it.
        while (rounds := self._try(members, np.hsplit(keys, cuts))) is None:
            pass
        shape = values.shape[1:]
        return Pooled(
            max=from_keys(np.hstack([one.best for one in rounds]), values.dtype).reshape(shape),
            winners=np.hstack([one.winners for one in rounds]).reshape(shape),
            confirmed=not self._missing and all(one.certain for one in rounds),
            missing=sorted(member.board.number for member in self._missing),
            mode=self._mode,
            frames=self._frames,
            air_bytes=self._air_bytes,
            values_sent=sum(one.keys_heard for one in self._rounds),
            elapsed=sum(one.ended_at - one.started_at for one in self._rounds),
        )

    def _try(self, members: list[Member], parts: list[Array]) -> list[Round] | None:
        backend = self._backend
        rounds: list[Round] = []
        for keys in parts:
            rows = {
                member: keys[member.board.number].astype(f"<u{keys.itemsize}").tobytes()
                for member in self._present(members)
            }
            hand_out = HandOut(backend.master, rows, keys.itemsize)
            backend.run(hand_out)
            backend.loaded()
            self._missing |= hand_out.failures
            if hand_out.failures and rounds:
                return None
            contest = self._contest(keys)
            rounds.append(
                Round(backend.master, hand_out.data, self._present(members), self._mode, contest)
            )
            self._run(rounds[-1])
            if rounds[-1].failures:
                return None
        return rounds

    def _run(self, one: Round) -> None:
        frames, air_bytes = self._backend.air_use()
        self._backend.run(one)
        frames_after, air_bytes_after = self._backend.air_use()
        self._frames += frames_after - frames
        self._air_bytes += air_bytes_after - air_bytes
        self._rounds.append(one)
        self._missing |= one.failures

    def _present(self, members: list[Member]) -> list[Member]:
        if present := [member for member in members if member not in self._missing]:
            return present
        told = listed(f"board {member} {cause}" for member, cause in self._missing.items())
        raise BoardError(f"No board is left to pool: {told}. Check their power and link.")

    def _contest(self, keys: Array) -> Contest:
        return Contest(len(keys), keys.shape[1], keys.itemsize, self._confirm)


def _count_boards(values: Array, backend: Backend) -> int:
    boards = min(len(backend.master.roster.members), offers.MAX_BOARDS)
    if not values.ndim or not values.size or len(values) > boards:
        raise InputError(
            f"The values' shape is {values.shape}, and this fleet pools {counted(boards, 'board')} "
            "at most. Give a row of values for each board."
        )
    return len(values)
