"""The roster: the master's record of each board, and of the shards that it holds."""

import math
import re
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from dotswarm._common.board import Board
from dotswarm._common.errors import BoardError, InputError
from dotswarm._common.wording import printable
from dotswarm_protocol import frames, messages, storing

_TEXTS = 5


@dataclass(eq=False)
class BoardState:
    """What the master knows of one board. It lasts across the board's restarts."""

    address: int
    boot: int  # A number that the board draws each time it starts.
    info: Board  # What the board last said of itself.
    held: dict[int, int] = field(default_factory=dict)  # The RAM of each of our shards.
    earlier_boot: int = -1  # If that boot speaks again, two boards have this name.
    streamed: dict[int, int] = field(default_factory=dict)  # The flash of each streamed shard.
    nonce: bytes = b""  # What a claim must repeat, if the fleet has a key.
    claimed_boot: int = -1  # Its boot when we last claimed it.
    answers_health: bool = False  # Whether its firmware knows the requests HEALTH and LOG.
    knows_job_flags: bool = False  # Whether it takes vectors as bytes, and unbroken jobs.
    heard_at: float = -math.inf
    missed_at: float = -math.inf  # When a long product last ended without an answer from it.
    pace: float | None = None  # Its speed in recent jobs, as a share of the fastest board's.

    def __str__(self) -> str:
        return f"{self.info.number} ({self.info.name})"

    @property
    def number(self) -> int:
        """The board's number in the fleet, from 0."""
        return self.info.number

    @property
    def name(self) -> str:
        """The name that the board was given when it was flashed."""
        return self.info.name

    @property
    def online(self) -> bool:
        """Whether the board counts as present: it has been heard since it last failed to answer."""
        return self.info.online

    @property
    def roles(self) -> tuple[str, ...]:
        """The kinds of work that the board's firmware can do."""
        return self.info.roles

    @property
    def trusted(self) -> bool:
        """Whether the board has given no wrong result since it last booted."""
        return self.info.trusted

    def mark(self, online: bool) -> None:
        """Record that the board is online, or that it is not."""
        if online != self.info.online:
            self.info = replace(self.info, online=online)

    def distrust(self) -> None:
        """Record that the board gave a wrong result. It is not used again until it restarts."""
        self.info = replace(self.info, trusted=False)

    def explain(self, status: int) -> int:
        """Return a refusal's real status: NOT_CLAIMED is REBOOTED if the board has restarted."""
        has_restarted = self.claimed_boot not in (-1, self.boot)
        return messages.REBOOTED if has_restarted and status == messages.NOT_CLAIMED else status

    def free_ram(self) -> int:
        """Return the bytes of RAM that are left for another shard."""
        if len(self.held) >= messages.MAX_SHARDS:
            return 0
        return self.info.capacity - sum(self.held.values())

    def free_flash(self, but: int = 0) -> int:
        """Return the bytes of the largest shard that still fits the board's flash.

        The space of the shard numbered `but` counts as free.
        """
        self.streamed = {n: size for n, size in self.streamed.items() if n in self.held}
        left = self.info.flash - sum(size for n, size in self.streamed.items() if n != but)
        return storing.largest(left)


def check_board(board: int, count: int) -> int:
    """Return a board's number as the user gave it, or raise if there is no such board."""
    if not isinstance(board, Integral) or board not in range(count):
        raise InputError(f"There is no board {board!r}. The boards are numbered 0 to {count - 1}.")
    return board


def check_role(board: BoardState, role: str) -> None:
    """Raise if a board lacks a role, and say how to flash it."""
    if role not in board.roles:
        roles = ",".join([*board.roles, role]).removeprefix("store,")
        remedy = "--adc or --sensor" if role == "sensors" else f"--roles {roles}"
        raise BoardError(f"Board {board} lacks the {role} role; flash it with {remedy}.")


class Roster:
    """Every board that has said HELLO, in the order of their numbers."""

    def __init__(self) -> None:
        self.boards: list[BoardState] = []
        self.by_address: dict[int, BoardState] = {}
        self.gateway: Board | None = None  # It only carries frames, so it is not among `boards`.
        self.clash: tuple[str, str] | None = None  # The names of two boards with one address.

    def note_hello(
        self, address: int, boot: int, hello: Any, tail: memoryview
    ) -> BoardState | None:
        """Add or update a board from its HELLO, and forget its shards if it has restarted.

        Return None for a gateway, and for a second board with the same address.
        """
        board = self.by_address.get(address)
        info = _describe(board.number if board else len(self.boards), hello, tail)
        if "gateway" in info.roles:
            self.gateway = info
            return None
        if board is None:
            board = self.by_address[address] = BoardState(address, boot, info)
            self.boards.append(board)
        elif board.name != info.name or boot == board.earlier_boot:
            self.clash = board.name, info.name
            return None
        if board.boot != boot:
            board.held.clear()
            board.earlier_boot = board.boot
        else:
            info = replace(info, trusted=board.trusted)
        board.boot, board.info = boot, info
        board.answers_health = bool(hello.roles & messages.ANSWERS_HEALTH)
        board.knows_job_flags = bool(hello.roles & messages.KNOWS_JOB_FLAGS)
        board.nonce = bytes(tail).split(b"\0", _TEXTS)[-1]
        return board

    def renumber(self) -> None:
        """Put the boards in the natural order of their names: b2 before b10."""
        self.boards = sorted(self.boards, key=lambda board: natural_order(board.name))
        for number, board in enumerate(self.boards):
            board.info = replace(board.info, number=number)


def _describe(number: int, hello: Any, tail: memoryview) -> Board:
    texts = bytes(tail).decode(errors="replace").split("\0")
    if len(texts) <= _TEXTS or hello.frame_bytes < frames.MIN_FRAME_BYTES:
        raise frames.FrameError("malformed HELLO")
    if hello.vector_entries < messages.MAX_BATCH or not hello.speed:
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
        roles=tuple(role for bit, role in enumerate(messages.ROLES) if hello.roles >> bit & 1),
        speed=hello.speed * 1000,
        capacity=hello.capacity,
        used=hello.used,
        shards=hello.shards,
        free_heap=hello.free_heap,
        frame_bytes=hello.frame_bytes,
        vector_entries=hello.vector_entries,
        bad_frames=hello.bad_frames,
        refusals=hello.refusals,
        reconnects=hello.reconnects,
        flash=hello.flash,
        corrected=hello.corrected,
        resent=hello.resent,
    )


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Return a key that sorts names by the numbers in them: b2 before b10."""
    parts = re.split("([0-9]+)", name)
    return [int(part) if i % 2 else part.casefold() for i, part in enumerate(parts)], name
