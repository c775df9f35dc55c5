"""Which boards there are, and what the master has put on them."""

import math
import re
from dataclasses import dataclass, field, replace
from numbers import Integral

from dotswarm._common.board import Board
from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.wording import printable
from dotswarm_protocol import frames, messages, storing

_TEXTS = 5


@dataclass(eq=False)
class Member:
    address: int
    boot: int
    board: Board
    held: dict[int, int] = field(default_factory=dict)  # The size of each shard of ours.
    earlier_boot: int = -1  # If it speaks again, two boards have this name.
    streamed: dict[int, int] = field(default_factory=dict)  # The flash of those that stream.
    nonce: bytes = b""  # To claim it with.
    claimed_boot: int = -1
    heard_at: float = -math.inf
    pace: float | None = None  # In recent jobs, over the fastest board's.

    def __str__(self) -> str:
        return f"{self.board.number} ({self.board.name})"

    def mark(self, online: bool) -> None:
        if online != self.board.online:
            self.board = replace(self.board, online=online)

    def distrust(self) -> None:
        self.board = replace(self.board, trusted=False)

    def explain(self, status: int) -> int:
        """Return a refusal's true cause: a restart ends our claim, though nobody took the board."""
        has_restarted = self.claimed_boot not in (-1, self.boot)
        return messages.REBOOTED if has_restarted and status == messages.NOT_CLAIMED else status

    def free_flash(self, but: int = 0) -> int:
        """Return the largest shard that its flash can take, beside all that stream but one."""
        self.streamed = {n: size for n, size in self.streamed.items() if n in self.held}
        left = self.board.flash - sum(size for n, size in self.streamed.items() if n != but)
        return storing.largest(left)


def check_board(board: int, count: int) -> int:
    if not isinstance(board, Integral) or board not in range(count):
        raise InputError(f"There is no board {board!r}. The boards are numbered 0 to {count - 1}.")
    return board


def check_role(member: Member, role: str) -> None:
    if role not in member.board.roles:
        roles = ",".join([*member.board.roles, role]).removeprefix("store,")
        remedy = "--adc or --sensor" if role == "sensors" else f"--roles {roles}"
        raise BoardError(f"Board {member} lacks the {role} role; flash it with {remedy}.")


class Roster:
    def __init__(self) -> None:
        self.members: list[Member] = []
        self.by_address: dict[int, Member] = {}
        self.gateway: Board | None = None  # It carries frames, and is not one of the members.
        self.clash: tuple[str, str] | None = None  # The names of two boards with one address.

    def greet(
        self, address: int, boot: int, fields: tuple[int, ...], tail: memoryview
    ) -> Member | None:
        """Note a HELLO. A board that has restarted has lost its shards."""
        member = self.by_address.get(address)
        board = _describe(member.board.number if member else len(self.members), fields, tail)
        if "gateway" in board.roles:
            self.gateway = board
            return None
        if member is None:
            member = self.by_address[address] = Member(address, boot, board)
            self.members.append(member)
        elif member.board.name != board.name or boot == member.earlier_boot:
            self.clash = member.board.name, board.name
            return None
        if member.boot != boot:
            member.held.clear()
            member.earlier_boot = member.boot
        else:
            board = replace(board, trusted=member.board.trusted)
        member.boot, member.board = boot, board
        member.nonce = bytes(tail).split(b"\0", _TEXTS)[-1]
        return member

    def renumber(self) -> None:
        """Put the boards in the natural order of their names: b2 before b10."""
        self.members = sorted(self.members, key=lambda member: natural_order(member.board.name))
        for number, member in enumerate(self.members):
            member.board = replace(member.board, number=number)


def _describe(number: int, fields: tuple[int, ...], tail: memoryview) -> Board:
    frame_bytes, vector_entries, capacity, used, shards, free_heap, speed, *counters = fields
    texts = bytes(tail).decode(errors="replace").split("\0")
    if len(texts) <= _TEXTS or frame_bytes < frames.MIN_FRAME_BYTES:
        raise frames.FrameError("malformed HELLO")
    if vector_entries < messages.MAX_BATCH or not speed:
        raise frames.FrameError("malformed HELLO")
    name, chip, runtime, firmware, kernel = map(printable, texts[:_TEXTS])
    return Board(
        number=number,
        name=name,
        online=True,
        chip=chip,
        runtime=runtime,
        firmware=firmware,
        kernel=kernel,
        roles=tuple(role for bit, role in enumerate(messages.ROLES) if counters[3] >> bit & 1),
        speed=speed * 1000,
        capacity=capacity,
        used=used,
        shards=shards,
        free_heap=free_heap,
        frame_bytes=frame_bytes,
        vector_entries=vector_entries,
        bad_frames=counters[0],
        refusals=counters[1],
        reconnects=counters[2],
        flash=counters[4],
        corrected=counters[5],
        resent=counters[6],
    )


def natural_order(name: str) -> tuple[list[str | int], str]:
    parts = re.split("([0-9]+)", name)
    return [int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)], name
