"""Fetching and reading the logs in which boards keep their crashes and restarts."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from zlib import crc32

from dotswarm._common.errors import BoardError
from dotswarm._common.wording import printable
from dotswarm_protocol import logs, messages

from .master import Master
from .requests import Request, Requests
from .roster import BoardState
from .session import Session

_CAUSES = {
    logs.POWER_ON: "power-on",
    logs.BROWN_OUT: "brown-out",
    logs.PANIC: "panic",
    logs.WATCHDOG: "watchdog",
    logs.CRASH: "crash",
    logs.BY_HAND: "by hand",
    logs.UPDATE: "update",
    logs.OTHER: "other reset",
    logs.NOTE: "note",
}


@dataclass(frozen=True)
class LogEntry:
    """One event in a board's log, or a run of like ones.

    Attributes:
        cause: Why the board restarted, as docs/logs.md lists the causes, or `"note"`.
        count: How many times in a row that happened.
        uptime: The seconds for which the board had run, the last time, or None if not known.
        least_system_free: The fewest bytes that its system had had free by then, or None.
        text: A note's words; or a crash's error, its calls from the innermost out, and the
            firmware's version. Control characters are escaped, but for those that end its lines.
    """

    cause: str
    count: int = 1
    uptime: int | None = None
    least_system_free: int | None = None
    text: str = ""


class _Fetch(Requests):
    """A task that reads each board's log, a piece at a time."""

    outlasts_restarts = True

    def __init__(self, master: Master, boards: list[BoardState]) -> None:
        super().__init__(master, boards)
        self.found: dict[BoardState, bytes] = {}

    def _stages(self, board: BoardState) -> Iterator[list[Request]]:
        first = Request(messages.LOG, offset=0)
        yield [first]
        size = min(_header(first.answer)[2], logs.BACKUP_BYTES)
        offsets = range(logs.PIECE_BYTES, size, logs.PIECE_BYTES)
        rest = [Request(messages.LOG, offset=offset) for offset in offsets]
        yield rest
        self.found[board] = b"".join(request.answer for request in (first, *rest))


def read_logs(session: Session) -> dict[BoardState, list[LogEntry] | None]:
    """Return each board's log, the newest entry first. It claims no board.

    A board has None if it is offline or silent, or if its firmware keeps no log.
    """
    boards = list(session.master.roster.boards)
    task = _Fetch(session.master, [b for b in boards if b.online and b.answers_health])
    session.run(task)
    return {b: parse_log(task.found[b], b.name) if b in task.found else None for b in boards}


def parse_log(data: bytes, board: str) -> list[LogEntry]:
    """Return the entries in a board's log. One that is damaged has none, as on the board."""
    checksum, version, size = _header(data)
    if size > len(data) or checksum != crc32(data[logs.CHECKED_AT : size]):
        return []
    if version > logs.VERSION:
        raise BoardError(f"Board {board} has a log of version {version}; upgrade this dotswarm.")
    entries, at = [], logs.HEADER_BYTES
    while at + logs.ENTRY_BYTES <= size:
        cause, count, uptime, free, length = struct.unpack_from(logs.ENTRY, data, at)
        at += logs.ENTRY_BYTES + length
        lines = data[at - length : at].decode(errors="replace").rstrip().split("\n")
        uptime, free = (figure if figure >= 0 else None for figure in (uptime, free))
        text = "\n".join(map(printable, lines))
        entries.append(LogEntry(cause_of(cause), count, uptime, free, text))
    return entries


def cause_of(number: int) -> str:
    """Return the words for a cause's number."""
    return _CAUSES.get(number, f"cause {number}")


def _header(data: bytes) -> tuple[int, int, int]:
    """Return a log's checksum, version and size."""
    return struct.unpack_from(logs.HEADER, data.ljust(logs.HEADER_BYTES, b"\0"))[:3]
