"""Putting one shard on each of some boards."""

from binascii import crc32
from collections.abc import Iterator
from dataclasses import dataclass

from dotswarm_protocol import messages

from ..layout import Shard
from .core import Master
from .requests import Request, Requests
from .roster import Member


@dataclass(frozen=True)
class Uploaded:
    """An event: this many more bytes are on a board."""

    count: int


class Upload(Requests):
    """Ends at the first board that fails: the matrix must then be coded anew for the rest."""

    def __init__(self, master: Master, shard: int, shards: dict[Member, Shard]) -> None:
        super().__init__(master, shards)
        self.shard = shard
        self._shards = shards

    def end(self) -> None:
        self.master.settled_shard = self.shard
        if self.done and not self.failures:
            self.master.round_trip = max(self.master.link.round_trip, self.fastest)
        else:
            self.master.release(self.shard)

    def _stages(self, member: Member) -> Iterator[list[Request]]:
        shard, number = self._shards[member], self.shard
        yield [Request(messages.CLAIM)]
        keep = messages.pack_words(list(member.held))
        yield [Request(messages.RELEASE, (self.master.settled_shard,), keep)]
        member.held[number] = len(shard.data)
        shape = shard.columns, shard.narrow_rows, shard.wide_rows
        yield [Request(messages.ALLOCATE, (number, *shape))]
        room = messages.tail_room(messages.WRITE, self.master.frame_bytes([member]))
        yield [
            Request(messages.WRITE, (number, offset), shard.data[offset : offset + room])
            for offset in range(0, len(shard.data), room)
        ]
        yield [Request(messages.COMMIT, (number, crc32(shard.data)))]

    def _acknowledged(self, request: Request) -> None:
        if request.kind == messages.WRITE:
            self.events.append(Uploaded(len(request.tail)))

    def _fail(self, member: Member, cause: str, now: float) -> None:
        self.failures[member], self.done = cause, True
