"""Putting one shard on each of some boards, and reading one back."""

from binascii import crc32
from collections.abc import Iterator
from dataclasses import dataclass

from dotswarm_protocol import messages

from ..layout import Shard
from .core import Master, Message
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
        shape = shard.columns, shard.narrow_rows, shard.wide_rows
        member.held[number] = shard.size
        yield [Request(messages.ALLOCATE, (number, *shape))]
        if not shard.data:
            return  # It is room for the board's own use.
        room = messages.tail_room(messages.WRITE, self.master.frame_bytes([member]))
        yield [
            Request(messages.WRITE, (number, offset), shard.data[offset : offset + room])
            for offset in range(0, len(shard.data), room)
        ]
        yield [Request(messages.COMMIT, (number, len(shard.data), crc32(shard.data)))]

    def _acknowledged(self, request: Request, reply: Message) -> None:
        if request.kind == messages.WRITE:
            self.events.append(Uploaded(len(request.tail)))

    def _fail(self, member: Member, cause: str, now: float) -> None:
        self.failures[member], self.done = cause, True


class Download(Requests):
    """Reads the first bytes of a shard from each board. Those of `failures` are not whole."""

    def __init__(self, master: Master, shard: int, sizes: dict[Member, int]) -> None:
        super().__init__(master, sizes)
        self.data = {member: bytearray(size) for member, size in sizes.items()}
        self._shard = shard

    def _stages(self, member: Member) -> Iterator[list[Request]]:
        size = len(self.data[member])
        room = messages.tail_room(messages.REPLY, self.master.frame_bytes([member]))
        yield [
            Request(messages.READ, (self._shard, offset, min(room, size - offset)))
            for offset in range(0, size, room)
        ]

    def _acknowledged(self, request: Request, reply: Message) -> None:
        _, offset, count = request.fields
        self.data[reply.sender][offset : offset + count] = reply.tail
