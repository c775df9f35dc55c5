"""A matrix as it lies on the boards."""

import weakref
from dataclasses import dataclass, field
from functools import partial

from .backend import Backend
from .layout import Layout, Shard
from .master.roster import Member
from .numeric.quantize import Quantized


class Lease:
    """A shard's number, taken before its upload. Closing or dropping it frees the shard."""

    def __init__(self, backend: Backend) -> None:
        self.shard = next(backend.master.shard_numbers)
        release = partial(backend.master.release, self.shard)
        self.close = weakref.finalize(self, backend.post, release)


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
