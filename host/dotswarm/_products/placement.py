"""The record of where a loaded matrix is: which board holds which shard."""

from dataclasses import dataclass, field

from dotswarm._core.roster import BoardState
from dotswarm._core.shards import Shard, ShardHandle
from dotswarm._numeric.quantize import Quantized

from .layout import Layout


@dataclass(eq=False)
class ShardAssignment:
    """One slot of a layout, and the board that was given it.

    The host keeps the shard itself, so that it can give it to a board that takes the slot over.
    """

    board: BoardState
    shard: Shard
    handle: ShardHandle
    shuffle_id: int = 0  # Which shuffle the board's rows come from; 0 is the code as loaded.

    def is_usable(self) -> bool:
        """Say whether the board still holds the shard, and has given no wrong result."""
        return self.handle.shard in self.board.held and self.board.trusted


@dataclass(eq=False)
class Placement:
    """A quantized matrix, its layout, and the boards that hold it."""

    quantized: Quantized
    layout: Layout
    assignments: dict[int, ShardAssignment]  # By slot.
    idle: set[BoardState] = field(default_factory=set)  # Boards to which the code gave no rows.

    @property
    def boards(self) -> list[BoardState]:
        """The boards that were given rows."""
        return [assignment.board for assignment in self.assignments.values()]

    @property
    def is_closed(self) -> bool:
        """Whether all its shards have been freed."""
        return not any(own.handle.close.alive for own in self.assignments.values())

    def close(self) -> None:
        """Free the shards on the boards."""
        for assignment in self.assignments.values():
            assignment.handle.close()
