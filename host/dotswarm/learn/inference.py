"""Runs encoders on their boards, and pools what they give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dotswarm_protocol import messages, offers

from ..backend import Backend
from ..coding.code import Ints, Mask
from ..errors import BoardError, CapacityError
from ..layout import Shard
from ..loading import Lease
from ..master.pooling import Round
from ..master.requests import Request
from ..master.rollcall import RollCall
from ..master.roster import Member
from ..master.schedule import Contest
from ..master.upload import Upload
from ..pooling import Part, Pooler
from ..wording import counted, size
from .layers import IntegerEncoder

_ROLES = {"store", "pooling", "encoder"}


@dataclass(frozen=True)
class Duty:
    """One view's work. `board` is its board's name, or failing that its number."""

    board: str | int
    encoder: IntegerEncoder
    samples: NDArray[np.int16]


class Inference:
    def __init__(self, backend: Backend, duties: dict[int, Duty], mode: str) -> None:
        """`duties` are by the number of their view."""
        self._backend = backend
        self._pooler = Pooler(backend, mode, confirm=True)
        self._duties = duties
        self._views: dict[Member, int] = {}
        self._models = Lease(backend)

    def run(self, views: int) -> tuple[Ints, Mask]:
        """Return what each view gave, as views × samples × features, and where it took part.

        Unless the mode is gather, a feature that another view has won is 0.
        """
        first = next(iter(self._duties.values()))
        count, units = len(first.samples), first.encoder.units
        embeddings = np.zeros((views, count, units), np.int64)
        present = np.zeros((views, count), bool)
        try:
            for rows, one in self._rounds(count, units, self._install()):
                for member, keys in one.offered.items():
                    embeddings[self._views[member], rows] = keys.reshape(-1, units)
                    present[self._views[member], rows] = True
        finally:
            self._models.close()
        return embeddings, present

    def _install(self) -> int:
        """Put the encoders on their boards; return how many samples fit beside them."""
        call = RollCall(self._backend.master)
        self._backend.run(call)
        shards = {}
        room: list[int] = []
        for view, duty in self._duties.items():
            member = self._find(duty.board)
            if member is None or member not in call.free:
                continue
            if not _ROLES.issubset(member.board.roles):
                raise BoardError(f"Board {member} lacks the encoder role; flash it again.")
            self._views[member], shards[member] = view, _as_shard(duty.encoder.as_bytes())
            sample = 2 * duty.samples.shape[1]
            needed = len(shards[member].data)
            room.append((call.free[member] // 4 * 4 - needed) // sample)
            if room[-1] < 1:
                raise CapacityError(
                    f"View {view}'s encoder needs {size(needed + sample)} with one sample, and "
                    f"board {member} has {size(call.free[member])} free. Choose smaller hidden "
                    "sizes, or a board with more memory."
                )
        if not shards:
            raise BoardError(
                f"None of the {counted(len(self._duties), 'board')} of this model is online. "
                "Compare its names with `dotswarm boards`."
            )
        self._models = self._upload(shards)
        self._backend.loaded()
        return min(room)

    def _rounds(self, count: int, units: int, room: int) -> Iterator[tuple[slice, Round]]:
        boards = 1 + max(member.board.number for member in self._views)
        batch = offers.MAX_FEATURES // units
        for start in range(0, count, room):
            end = min(start + room, count)
            chunks = {
                member: _as_shard(self._duties[view].samples[start:end].astype("<i2").tobytes())
                for member, view in self._views.items()
            }
            samples = self._upload(chunks)
            try:
                for first in range(start, end, batch):
                    rows = min(batch, end - first)
                    fields = self._models.shard, samples.shard, first - start, rows
                    part = Part(Contest(boards, rows * units, 1, True), partial(_request, fields))
                    yield (
                        slice(first, first + rows),
                        self._pooler.contest(list(self._views), [part])[0],
                    )
            finally:
                samples.close()

    def _upload(self, shards: dict[Member, Shard]) -> Lease:
        """Upload to those boards that are still there."""
        while True:
            lease, members = Lease(self._backend), self._pooler.present(list(shards))
            upload = Upload(
                self._backend.master, lease.shard, {one: shards[one] for one in members}
            )
            self._backend.run(upload)
            if not upload.failures:
                return lease
            self._pooler.missing |= upload.failures

    def _find(self, board: str | int) -> Member | None:
        members = self._backend.master.roster.members
        return next((m for m in members if board in (m.board.name, m.board.number)), None)


def _request(fields: tuple[int, ...], member: Member, data: int, frame_bytes: int) -> list[Request]:
    return [Request(messages.ENCODE, (data, member.board.number, frame_bytes, *fields))]


def _as_shard(data: bytes) -> Shard:
    """Bytes that are no matrix travel as rows of four."""
    rows = math.ceil(len(data) / 4)
    return Shard(4, rows, 0, data.ljust(4 * rows, b"\0"))
