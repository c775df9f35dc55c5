"""`Fleet.pool`: each feature's maximum over the boards, found by contention."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public
from dotswarm._common.memory import check_memory
from dotswarm._common.wording import counted, listed
from dotswarm._core.profiles import Peers
from dotswarm._core.requests import Request
from dotswarm._core.rollcall import RollCall
from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session
from dotswarm._numeric.arrays import Array, Ints, as_numbers
from dotswarm._numeric.names import boards_named, by_name, row_names
from dotswarm_protocol import messages, offers

from .attendance import Attendance, RestartError
from .delivery import Computation, HandOut, KeySource
from .keys import as_poolable, from_keys, to_keys
from .round import Round, Signal
from .schedule import MODES, RoundSpec, cheapest

_CALLS_FOR_NEW_BOARDS = 3  # If there are more rows than boards. One may have only just joined.
MAX_FEATURES = 100_000_000
_BYTES_A_VALUE = 48  # The host's, for the keys and the rounds' records.


@public
@dataclass(frozen=True, eq=False)
class Pooled:
    """The outcome of `Fleet.pool`.

    Attributes:
        max: Each feature's maximum, in the shape of one board's values.
        winners: The number of the board that held each maximum. The lowest wins a tie.
        confirmed: Whether every board has reported, which makes the maximum certain.
        missing: The numbers of the boards that were left out. `max` is that of the others.
        mode: The mode that was used.
        frames: The frames that the contention took, without those that handed the values out.
        air_bytes: The bytes of those frames, with the link's headers.
        values_sent: How many values the host heard from the boards.
        elapsed: The seconds that the contention took, on the fleet's clock.
    """

    max: Array
    winners: Ints
    confirmed: bool
    missing: list[int]
    mode: str
    frames: int
    air_bytes: int
    values_sent: int
    elapsed: float


class Pooler:
    """Runs pooling rounds in one mode. Its caller must have the session's turn.

    A board that drops out may have silenced others without the host hearing it, so a round in which
    one fails is run again without it.
    """

    def __init__(
        self,
        session: Session,
        mode: str,
        confirm: bool,
        on_signal: Callable[[Signal], None] | None = None,
    ) -> None:
        if not isinstance(mode, str) or mode not in ("auto", *MODES):
            raise InputError(
                f"There is no mode {mode!r}. The modes are {listed(['auto', *MODES])}."
            )
        if session.master.link.peers is Peers.NONE and mode not in ("auto", "gather"):
            raise InputError(f"Boards on USB cannot hear each other, as {mode} needs. Use gather.")
        self._session = session
        self._mode = mode
        self._confirm = bool(confirm)
        self._on_signal = on_signal
        self._frames = self._air_bytes = self._keys_heard = 0
        self._elapsed = 0.0

    def pool(self, given: Any) -> Pooled:
        """Hand each row of the user's values to its board, and pool them."""
        values, boards = as_numbers(given, "array of values"), self._session.master.roster.boards
        for _ in range(_CALLS_FOR_NEW_BOARDS):
            if values.ndim and len(values) > len(boards):
                self._session.run(RollCall(self._session.master))
        _check_shape(values, min(len(boards), offers.MAX_BOARDS))
        values = as_poolable(_with_features_matched(values, given))
        names = [board.info.name for board in boards[: offers.MAX_BOARDS]]
        if numbers := boards_named(given, names, "the values"):
            rows = np.zeros(max(numbers) + 1, int)  # A board that is not named takes no part.
            rows[numbers] = range(len(numbers))
            _check_shape(np.broadcast_to(0, (len(rows), *values.shape[1:])), len(names))
            values = values[rows]
        taking_part = sorted(numbers or range(len(values)))
        attendance = Attendance([boards[n] for n in taking_part], Counter())
        keys = to_keys(values).reshape(len(values), -1)
        parts = np.hsplit(keys, range(offers.MAX_FEATURES, keys.shape[1], offers.MAX_FEATURES))
        rounds = None
        while rounds is None:
            with suppress(RestartError):
                rounds = self._pool_parts(attendance, parts)
        shape = values.shape[1:]
        return Pooled(
            max=from_keys(np.hstack([one.best for one in rounds]), values.dtype).reshape(shape),
            winners=np.hstack([one.winners for one in rounds]).reshape(shape),
            confirmed=not attendance.missing and all(one.certain for one in rounds),
            missing=sorted(board.number for board in attendance.missing),
            mode=self._mode,
            frames=self._frames,
            air_bytes=self._air_bytes,
            values_sent=self._keys_heard,
            elapsed=self._elapsed,
        )

    def compute_and_pool(self, attendance: Attendance, source: KeySource, spec: RoundSpec) -> Round:
        """Have the boards compute their keys, as `source` asks them to, and pool those."""
        computation = Computation(self._session.master, attendance.present(), source)
        self._session.run(computation)
        attendance.leave_out(computation.failures)
        return self.pool_held_keys(attendance, computation.data, spec)

    def pool_held_keys(self, attendance: Attendance, data: int, spec: RoundSpec) -> Round:
        """Pool a set of keys that the boards already hold. `data` is that set's number."""
        while (one := self._round(attendance, data, spec)).failures:
            pass
        return one

    def _pool_parts(self, attendance: Attendance, parts: list[Array]) -> list[Round] | None:
        """Run a round for each part of the features, or return None if a board drops out."""
        rounds: list[Round] = []
        for keys in parts:
            source = partial(_values_requests, keys)
            hand_out = HandOut(self._session.master, attendance.present(), source)
            self._session.run(hand_out)
            attendance.leave_out(hand_out.failures)
            if hand_out.failures and rounds:
                return None
            spec = RoundSpec(len(keys), keys.shape[1], keys.itemsize, self._confirm)
            rounds.append(self._round(attendance, hand_out.data, spec))
            if rounds[-1].failures:
                return None
        return rounds

    def _round(self, attendance: Attendance, data: int, spec: RoundSpec) -> Round:
        master, backend = self._session.master, self._session.backend
        if self._mode == "auto":
            self._mode = cheapest(spec, master.link)
        one = Round(master, data, attendance.present(), self._mode, spec)
        frames, air_bytes = backend.air_use()
        self._session.run(one, self._on_signal)
        frames_after, air_bytes_after = backend.air_use()
        self._frames += frames_after - frames
        self._air_bytes += air_bytes_after - air_bytes
        self._keys_heard += one.keys_heard
        self._elapsed += one.ended_at - one.started_at
        attendance.leave_out(one.failures)
        return one


def _values_requests(keys: Array, board: BoardState, data: int, frame_bytes: int) -> list[Request]:
    """Make the VALUES requests that send a board its row of `keys`, one frame at a time."""
    row = keys[board.number].astype(f"<u{keys.itemsize}")
    room = messages.tail_room(offers.VALUES, frame_bytes) // keys.itemsize
    return [
        Request(
            offers.VALUES,
            row[first : first + room].tobytes(),
            data=data,
            rank=board.number,
            features=len(row),
            frame_bytes=frame_bytes,
            first=first,
            width=keys.itemsize,
        )
        for first in range(0, len(row), room)
    ]


def _with_features_matched(values: Array, given: Any) -> Array:
    """If `given` is a list of series, put each one's features in the order of the first."""
    if not isinstance(given, list | tuple) or (first := row_names(given[0])) is None:
        return values
    return np.array(
        [
            by_name(values[n], row_names(row), first, f"row {n}", "row 0")
            for n, row in enumerate(given)
        ]
    )


def _check_shape(values: Array, boards: int) -> None:
    if not values.ndim or not values.size or len(values) > boards:
        raise InputError(
            f"The values' shape is {values.shape}, and this fleet pools {counted(boards, 'board')} "
            "at most. Give a row of values for each board."
        )
    if values[0].size > MAX_FEATURES:
        raise InputError(
            f"Each board has {values[0].size:,} values, and {MAX_FEATURES:,} are the most; pool "
            "them in parts."
        )
    check_memory(_BYTES_A_VALUE * values.size, "Pooling so many values", "pool them in parts")
