"""Putting one shard on each of some boards, and reading one back."""

import struct
from binascii import crc32
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256

from dotswarm_protocol import messages, storing

from .master import Master, Message
from .requests import Request, Requests
from .roster import BoardState
from .shards import Shard

_LEAST_KEPT_BYTES = 1024  # A smaller shard is sent again sooner than it is looked for.
_FLASH_FAULTS = messages.NO_FLASH, messages.NO_SHARD, messages.DAMAGED


@dataclass(frozen=True)
class Uploaded:
    """An event: this many more bytes are on a board."""

    count: int


class Upload(Requests):
    """Ends at the first board that fails: the matrix must then be coded anew for the rest."""

    def __init__(
        self, master: Master, shard: int, shards: dict[BoardState, Shard], keep: bool = False
    ) -> None:
        """With `keep`, the boards have just been claimed, and keep their shards in flash too."""
        super().__init__(master, shards)
        self.shard = shard
        self._shards = shards
        self._keep = keep

    def end(self) -> None:
        self.master.settled_shard = self.shard
        if self.done and not self.failures:
            self.master.round_trip = max(self.master.link.round_trip, self.fastest)
        else:
            self.master.release(self.shard)

    def _stages(self, board: BoardState) -> Iterator[Iterable[Request]]:
        shard, number = self._shards[board], self.shard
        if not (self._keep and board.claimed_boot == board.boot):
            yield [Request(messages.CLAIM)]
        keep = messages.pack_words(list(board.held))
        yield [Request(messages.RELEASE, (self.master.settled_shard,), keep)]
        board.held[number] = shard.window or shard.size
        if shard.window:
            board.streamed[number] = storing.footprint(len(shard.data))
            if not (yield from self._through_flash(board, shard, _FLASH_FAULTS)):
                yield from self._through_flash(board, shard, ())
            return
        if self._keep and _LEAST_KEPT_BYTES <= len(shard.data) <= board.free_flash():
            for _ in range(2):  # A file that has rotted is gone after the first try.
                if (yield from self._through_flash(board, shard, _FLASH_FAULTS)):
                    return
        yield [Request(messages.ALLOCATE, (number, *shard.shape))]
        if shard.data:  # Or it is room for the board's own use.
            yield self._pieces(board, messages.WRITE, 0, ())
            yield [Request(messages.COMMIT, (number, len(shard.data), crc32(shard.data)))]

    def _through_flash(
        self, board: BoardState, shard: Shard, excused: tuple[int, ...]
    ) -> Generator[Iterable[Request], None, bool]:
        name = sha256(shard.data).digest()[: storing.DIGEST_BYTES]
        opening = Request(storing.OPEN, (self.shard, len(shard.data)), name, excused)
        yield [opening]
        if opening.status != messages.OK:
            return False
        (held,) = struct.unpack("<I", opening.answer.ljust(4, b"\0")[:4])
        self.events.append(Uploaded(held))
        if held < len(shard.data):
            yield self._pieces(board, storing.APPEND, held, excused)
        attaching = Request(storing.ATTACH, (self.shard, shard.window, *shard.shape), name, excused)
        yield [attaching]
        return attaching.status == messages.OK

    def _pieces(
        self, board: BoardState, kind: int, offset: int, excused: tuple[int, ...]
    ) -> Iterator[Request]:
        """Each is cut when it is sent, to the size that the line then suits."""
        data = self._shards[board].data
        while offset < len(data):
            room = messages.tail_room(kind, self.master.frame_bytes([board]))
            yield Request(kind, (self.shard, offset), data[offset : offset + room], excused)
            offset += room

    def _acknowledged(self, request: Request, reply: Message) -> None:
        if request.kind in (messages.WRITE, storing.APPEND):
            self.events.append(Uploaded(len(request.tail)))

    def _fail(self, board: BoardState, cause: str, now: float) -> None:
        self.failures[board], self.done = cause, True


class Download(Requests):
    """Reads the first bytes of a shard from each board. Those of `failures` are not whole."""

    def __init__(self, master: Master, shard: int, sizes: dict[BoardState, int]) -> None:
        super().__init__(master, sizes)
        self.data = {board: bytearray(size) for board, size in sizes.items()}
        self._shard = shard

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        size = len(self.data[board])
        room = messages.tail_room(messages.REPLY, self.master.frame_bytes([board]))
        yield [
            Request(messages.READ, (self._shard, offset, min(room, size - offset)))
            for offset in range(0, size, room)
        ]

    def _acknowledged(self, request: Request, reply: Message) -> None:
        _, offset, count = request.fields
        self.data[reply.sender][offset : offset + count] = reply.tail
