"""A matrix as it lies on the boards."""

from dataclasses import dataclass, field

from dotswarm._core.roster import Member
from dotswarm._core.shards import Lease, Shard
from dotswarm._numeric.quantize import Quantized

from .layout import Layout


@dataclass(eq=False)
class Seat:
    """A place in the layout. The host keeps its shard, to give to whichever board takes it."""

    member: Member
    shard: Shard
    lease: Lease
    recipe: int = 0

    def is_filled(self) -> bool:
        return self.lease.shard in self.member.held and self.member.board.trusted


@dataclass(eq=False)
class Placement:
    quantized: Quantized
    layout: Layout
    seats: dict[int, Seat]  # By place. A board that got no rows has none,
    idle: set[Member] = field(default_factory=set)  # and is here.

    @property
    def members(self) -> list[Member]:
        return [seat.member for seat in self.seats.values()]

    @property
    def is_dropped(self) -> bool:
        return not any(seat.lease.close.alive for seat in self.seats.values())

    def close(self) -> None:
        for seat in self.seats.values():
            seat.lease.close()
