"""Putting shards on boards, and reading them back."""

import struct
from binascii import crc32
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import sha256
from typing import TypeAlias

from dotswarm._common.progress import progress
from dotswarm_protocol import messages, storing
from dotswarm_protocol.kinds import Kind

from .master import Master
from .requests import Failures, Request, Requests
from .roster import BoardState
from .session import Session
from .shards import Shard, ShardHandle
from .tasks import Message

_LEAST_CACHED_BYTES = 1024  # A smaller shard is sent again sooner than it is looked for.
_ATTACH_BYTES_A_SECOND = 1e6  # A board reads and hashes the whole file before it answers.
_FLASH_FAULTS = messages.NO_FLASH, messages.NO_SHARD, messages.DAMAGED

Shards: TypeAlias = Mapping[BoardState, Shard]


def upload(
    session: Session,
    plan: Callable[[Failures], Sequence[Shards]],
    *,
    cache: bool = False,
    show_progress: bool = False,
) -> list[ShardHandle]:
    """Upload sets of shards, and start again with a new plan whenever a board fails.

    `plan` is given the failures of the last attempt, at first none, and returns the sets. It ends
    the loop by raising, or by returning no set. The result has a handle for each set.

    With `cache`, boards also keep the shards in flash, where a later upload may find them.
    """
    failures: Failures = {}
    while True:
        handles: list[ShardHandle] = []
        with ExitStack() as undo:
            for shards in plan(failures):
                handles.append(ShardHandle(session.backend))
                undo.callback(handles[-1].close)
                task = Upload(session.master, handles[-1].shard, shards, cache)
                total = sum(len(shard.data) for shard in shards.values())
                with progress("Uploading", total, show_progress, in_bytes=True) as advance:
                    session.run(task, lambda uploaded: advance(uploaded.count))
                if failures := task.failures:
                    break
            else:
                undo.pop_all()
                return handles


@dataclass(frozen=True)
class Uploaded:
    """An event that reports an upload's progress: `count` more bytes have reached a board."""

    count: int


class Upload(Requests):
    """A task that puts one shard on each of some boards, all under one number.

    It ends at the first board that fails, and frees what it had uploaded.
    """

    needs_turn = delivers_data = True

    def __init__(self, master: Master, number: int, shards: Shards, cache: bool) -> None:
        super().__init__(master, shards)
        self._number = number
        self._shards = shards
        self._cache = cache
        self._delivered = 0  # Bytes.

    def end(self) -> None:
        self.master.settled_shard = self._number
        if self.done and not self.failures:
            self.master.round_trip = max(self.master.link.round_trip, self.fastest_round_trip)
        else:
            self.master.release(self._number)

    def _stages(self, board: BoardState) -> Iterator[Iterable[Request]]:
        shard, number = self._shards[board], self._number
        # A caller that caches has just claimed the boards, to learn what their flash can take.
        if not (self._cache and board.claimed_boot == board.boot):
            yield [Request(messages.CLAIM)]
        kept = messages.pack_words(list(board.held))
        yield [Request(messages.RELEASE, kept, newest=self.master.settled_shard)]
        board.held[number] = shard.window or shard.size
        if shard.window:
            board.streamed[number] = storing.footprint(len(shard.data))
            if not (yield from self._through_flash(board, shard, _FLASH_FAULTS)):
                yield from self._through_flash(board, shard, ())
            return
        if self._cache and _LEAST_CACHED_BYTES <= len(shard.data) <= board.free_flash():
            for _ in range(2):  # A board deletes a damaged file in the first try.
                if (yield from self._through_flash(board, shard, _FLASH_FAULTS)):
                    return
        yield [Request(messages.ALLOCATE, shard=number, **shard.shape)]
        if shard.data:  # Without data, the shard is only working space.
            yield self._pieces(board, messages.WRITE, 0, ())
            size, checksum = len(shard.data), crc32(shard.data)
            yield [Request(messages.COMMIT, shard=number, size=size, checksum=checksum)]

    def _through_flash(
        self, board: BoardState, shard: Shard, excused: tuple[int, ...]
    ) -> Generator[Iterable[Request], None, bool]:
        """Complete the shard's file in the board's flash, and have the board use that file.

        Return whether that worked. A refusal with an `excused` status does not fail the upload.
        """
        name, number = sha256(shard.data).digest()[: storing.DIGEST_BYTES], self._number
        opening = Request(storing.OPEN, name, excused, shard=number, length=len(shard.data))
        yield [opening]
        if opening.status != messages.OK:
            return False
        (held,) = struct.unpack("<I", opening.answer.ljust(4, b"\0")[:4])
        self.events.append(Uploaded(held))
        if held < len(shard.data):
            yield self._pieces(board, storing.APPEND, held, excused)
        attaching = Request(
            storing.ATTACH, name, excused, shard=number, window=shard.window, **shard.shape
        )
        attaching.work_seconds = len(shard.data) / _ATTACH_BYTES_A_SECOND
        yield [attaching]
        return attaching.status == messages.OK

    def _pieces(
        self, board: BoardState, kind: Kind, offset: int, excused: tuple[int, ...]
    ) -> Iterator[Request]:
        """Yield requests that carry the shard's data from `offset` on.

        Each is sized only when it is sent, since a noisy serial line lowers the frame size.
        """
        data = self._shards[board].data
        while offset < len(data):
            room = messages.tail_room(kind, self.master.frame_bytes([board]))
            piece = data[offset : offset + room]
            request = Request(kind, piece, excused, shard=self._number, offset=offset)
            request.is_bulky = True
            yield request
            offset += room

    def _acknowledged(self, request: Request, reply: Message) -> None:
        if request.kind in (messages.WRITE, storing.APPEND):
            self._delivered += len(request.tail)
            self.events.append(Uploaded(len(request.tail)))

    def _seconds_at_stake(self) -> float:
        return self.master.link.upload_time(self._delivered, len(self._shards))

    def _fail(self, board: BoardState, cause: str, now: float) -> None:
        self.failures[board], self.done = cause, True


class Download(Requests):
    """A task that reads the first bytes of a shard from each of some boards, into `data`.

    The data of a board in `failures` are not whole.
    """

    def __init__(self, master: Master, shard: int, sizes: dict[BoardState, int]) -> None:
        super().__init__(master, sizes)
        self.data = {board: bytearray(size) for board, size in sizes.items()}
        self._shard = shard

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        size = len(self.data[board])
        room = messages.tail_room(messages.REPLY, self.master.frame_bytes([board]))
        yield [
            Request(messages.READ, shard=self._shard, offset=offset, count=min(room, size - offset))
            for offset in range(0, size, room)
        ]

    def _acknowledged(self, request: Request, reply: Message) -> None:
        offset, count = request.fields["offset"], request.fields["count"]
        self.data[reply.sender][offset : offset + count] = reply.tail
