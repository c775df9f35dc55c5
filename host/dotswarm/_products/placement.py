"""A matrix as it lies on the boards."""

from dataclasses import dataclass, field

from dotswarm._core.roster import BoardState
from dotswarm._core.shards import Shard, ShardHandle
from dotswarm._numeric.quantize import Quantized

from .layout import Layout


@dataclass(eq=False)
class ShardAssignment:
    """A place in the layout. The host keeps its shard, to give to whichever board takes it."""

    board: BoardState
    shard: Shard
    handle: ShardHandle
    shuffle_id: int = 0

    def is_filled(self) -> bool:
        return self.handle.shard in self.board.held and self.board.trusted


@dataclass(eq=False)
class Placement:
    quantized: Quantized
    layout: Layout
    assignments: dict[int, ShardAssignment]  # By place. A board that got no rows has none,
    idle: set[BoardState] = field(default_factory=set)  # and is here.

    @property
    def boards(self) -> list[BoardState]:
        return [assignment.board for assignment in self.assignments.values()]

    @property
    def is_dropped(self) -> bool:
        return not any(assignment.handle.close.alive for assignment in self.assignments.values())

    def close(self) -> None:
        for assignment in self.assignments.values():
            assignment.handle.close()
