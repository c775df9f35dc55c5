"""The baseline: each row is stored once, so every board must answer."""

import numpy as np

from ..errors import InputError
from .code import Code, Group, NoRoomError, Room
from .shares import level

_GROUP_ROWS = 32


class Uncoded(Code):
    name = "uncoded"
    gain = 1

    def __init__(self, redundancy: float | None) -> None:
        if redundancy not in (None, 1):
            raise InputError(
                f"The uncoded code stores each row once, so it cannot have redundancy "
                f"{redundancy}. Leave the redundancy out, or choose the layered code."
            )

    def groups(self, rows: int, room: Room, rng: np.random.Generator) -> list[Group]:
        shares = level(rows, np.zeros_like(room.free), room.free // room.plain_row)
        if shares.sum() < rows:
            raise NoRoomError(rows * room.plain_row, 1)
        boards = np.repeat(np.arange(len(shares)), shares)
        blocks = np.split(np.arange(rows), range(_GROUP_ROWS, rows, _GROUP_ROWS))
        identity = {size: np.eye(size, dtype=np.int64) for size in set(map(len, blocks))}
        return [Group(block, identity[len(block)], boards[block], block) for block in blocks]
