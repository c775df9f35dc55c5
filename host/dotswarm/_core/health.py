"""Asking boards for their signal's strength, the memory that their system has left, and uptime."""

import struct
from dataclasses import dataclass

from dotswarm_protocol import messages

from .logs import cause_of
from .requests import Ask, Request
from .roster import BoardState
from .session import Session


@dataclass(frozen=True)
class Health:
    """What a board says of its radio and its system. A field is None if the board does not say.

    Attributes:
        signal: The strength in dBm of the access point, or on ESP-NOW of the gateway or relay.
        least_system_free: The fewest bytes that the system's heap, from which Wi-Fi takes its
            buffers, was seen to have free since boot. A busy board looks four times a second.
        uptime: The seconds since the firmware started.
        reset_cause: Why it started, as a `LogEntry` has it.
    """

    signal: int | None = None
    least_system_free: int | None = None
    uptime: int | None = None
    reset_cause: str | None = None


def read_health(session: Session) -> dict[BoardState, Health]:
    """Return the health of every board. It claims none, so another program may be using them.

    A board says nothing if it is offline or silent, or if its firmware does not know the request.
    """
    boards = list(session.master.roster.boards)
    asked = {b: Request(messages.HEALTH) for b in boards if b.online and b.answers_health}
    session.run(Ask(session.master, {board: [request] for board, request in asked.items()}))
    return {board: _parse(asked[board].answer if board in asked else b"") for board in boards}


def _parse(tail: bytes) -> Health:
    if len(tail) < struct.calcsize(messages.HEALTH_TAIL):
        return Health()
    signal, free, uptime, cause = struct.unpack_from(messages.HEALTH_TAIL, tail)
    return Health(signal or None, free if free >= 0 else None, uptime, cause_of(cause))
