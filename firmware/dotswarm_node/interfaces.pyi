"""What the node expects of its parts. For the type checker only: boards have no `typing`."""

from array import array
from collections.abc import Callable, Iterator
from typing import Protocol, TypeAlias

from .memory import Shard
from .node import Node

# Takes a message's fields and tail; returns whether success is acknowledged, or the reply's tail.
Handler: TypeAlias = Callable[[tuple[int, ...], memoryview], bool | bytes]

# Takes a RUN's shard, spans, vectors, rows a frame, order and slices. It returns the steps of the
# work, or None for whole rows in order.
SlicedSteps: TypeAlias = Callable[
    [Shard, tuple[int, ...], int, int, int, int], Iterator[int] | None
]

class Role(Protocol):
    """A family of messages that a board may serve."""

    name: str
    handlers: dict[int, Handler]

    def reset(self) -> None:
        """Forget the work of the previous master."""

    def step(self) -> int:
        """Do at most one frame's work; return the frame's length, or 0 when idle."""

RoleClass: TypeAlias = Callable[[Node], Role]

class Kernels(Protocol):
    """The hot loops. `kernels/portable.py` defines what each must do."""

    NAME: str

    def multiply(
        self,
        entries: memoryview,
        vectors: array[int],
        out: memoryview,
        sums: array[int],
        entries_at: int,
        vector_at: int,
        out_at: int,
        rows: int,
        columns: int,
        width: int,
        batch: int,
        /,
    ) -> None: ...
    def widen(self, vectors: array[int], first: int, data: memoryview, count: int, /) -> None: ...
    def pack(self, frame: memoryview, at: int, count: int, /) -> int: ...
    def seal(self, frame: memoryview, end: int, /) -> int: ...

class SparseKernels(Protocol):
    """`kernels/portable_sparse.py` defines it."""

    def multiply(self, arena: memoryview, out: memoryview, /, *numbers: int) -> None: ...

class TrainingKernels(Protocol):
    """`kernels/portable_training.py` defines what each must do."""

    def perturb(self, vectors: array[int], count: int, seed: int, noise: int, /) -> None: ...
    def descend(
        self,
        arena: memoryview,
        vectors: array[int],
        deltas: array[int],
        back: array[int],
        weights_at: int,
        low_at: int,
        inputs_at: int,
        inputs: int,
        units: int,
        shift: int,
        /,
    ) -> None: ...

class Platform(Protocol):
    """What a node knows of the machine under it."""

    chip: str
    runtime: str
    boot: int

    def micros(self) -> int:
        """Read a clock that may wrap at 2**30."""

    def pause(self, micros: int) -> None:
        """Wait, without serving the link."""

    def collect(self) -> None:
        """Collect garbage."""

    def free_heap(self) -> int: ...

class Link(Protocol):
    """A board's way to the host. It owns both frame buffers, and never blocks but in `wait`."""

    outbox: memoryview
    connections: int

    def set_will(self, frame: bytes) -> None:
        """Name the frame that the host should get if this board vanishes."""

    def receive(self) -> memoryview | None:
        """Keep the link going. Return a frame, valid until the next call, only if `ready`."""

    def ready(self) -> bool:
        """Say whether the outbox may be written."""

    def send(self, size: int) -> None:
        """Send the first `size` bytes of the outbox."""

    def wait(self) -> None:
        """Sleep until the link may have something to do."""
