"""The uncoded baseline: each row is stored once, so every board must answer."""

from dataclasses import dataclass

import numpy as np

from dotswarm._common.errors import InputError
from dotswarm._common.exports import public_in_codes

from .code import Code, Group, NoRoomError, Room
from .shares import cut_by_weight, row_bytes, share_by_pace


@public_in_codes
@dataclass
class Uncoded(Code):
    """The baseline without redundancy: each row is stored once, so every board must answer.

    Args:
        redundancy: Must be 1 or None.
    """

    name = "uncoded"
    gain = 1
    redundancy: float | None = None

    def __post_init__(self) -> None:
        if self.redundancy not in (None, 1):
            raise InputError(
                f"The {self.name} code stores each row once, so it cannot have redundancy "
                f"{self.redundancy}. Leave the redundancy out, or choose the layered code."
            )

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        """Give each board a run of rows, in proportion to its speed as far as memory allows."""
        limits = room.free // room.plain_row
        shares = share_by_pace(rows, np.zeros_like(limits), limits, room.paces)
        if shares.sum() < rows:
            raise NoRoomError(rows * room.plain_row, 1)
        sources = np.arange(rows)[:, None]
        boards = cut_by_weight(row_bytes(rows, room), shares)[:, None]
        return [Group(sources, np.ones((1, 1), np.int64), boards, sources, survives=0)]
