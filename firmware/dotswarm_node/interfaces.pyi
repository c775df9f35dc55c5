"""What the node expects of its parts. For the type checker only: boards have no `typing`."""

from array import array
from collections.abc import Callable, Iterator
from typing import Protocol, TypeAlias

from .memory import Shard
from .node import Node

# Serves one kind of message, given its fields and its tail. It returns True for a plain REPLY,
# bytes for a REPLY with that tail, or False for no REPLY. To refuse, it raises RefusalError.
Handler: TypeAlias = Callable[[tuple[int, ...], memoryview], bool | bytes | memoryview]

# The slices role's hook. It takes a RUN's shard, spans, count of vectors, rows in a frame, order
# and wanted slices. It returns the steps of the work, or None if whole rows are wanted in order.
SlicedSteps: TypeAlias = Callable[
    [Shard, tuple[int, ...], int, int, int, int], Iterator[int] | None
]

class Role(Protocol):
    """A part of the firmware that serves one family of messages."""

    name: str
    handlers: dict[int, Handler]

    def reset(self) -> None:
        """Forget the previous run's work. Called when a new run claims the board."""

    def step(self) -> int:
        """Do at most one frame's work; return where the frame's body ends, or 0 when idle.

        The node adds the trailer and the checksum.
        """

RoleClass: TypeAlias = Callable[[Node], Role]

class Kernels(Protocol):
    """The inner loops of a dense product and of a frame's checksum, which every board has.

    `kernels/portable.py` defines what each must do. Machine code also has `discard`, for
    `signing.Signer`, and `mark`, which sets its crash mark.
    """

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
    ) -> None:
        """Write the products of rows and vectors as int32."""
    def widen(
        self, vectors: array[int], first: int, data: memoryview, count: int, width: int, /
    ) -> None:
        """Copy signed values of `width` bytes, 1 or 2, into the vectors."""
    def add_up(
        self, vectors: array[int] | memoryview, sums: array[int], columns: int, batch: int, /
    ) -> None:
        """Write the sum of each vector."""
    def pack(self, frame: memoryview, at: int, count: int, /) -> int:
        """Narrow int32 values in place, and return where they end."""
    def is_intact(self, frame: memoryview, /) -> object:
        """Return something true if a frame's checksum is right."""
    def seal(self, frame: memoryview, end: int, /) -> int:
        """Append a frame's checksum, and return its length."""

class SparseKernels(Protocol):
    """The inner loop of a sparse product, which `kernels/portable_sparse.py` defines."""

    def multiply(self, arena: memoryview, out: memoryview, /, *numbers: int) -> None:
        """Write the products of sparse rows and the vector as int32."""

class PoolingKernels(Protocol):
    """The inner loops of pooling and the encoder, which `kernels/portable_pooling.py` defines."""

    def offer(
        self,
        keys: memoryview,
        chosen: bytes | bytearray,
        out: memoryview,
        found: array[int],
        /,
        *numbers: int,
    ) -> None:
        """Write the tail of an OFFER."""
    def overhear(
        self,
        keys: memoryview,
        tail: memoryview,
        unbeaten: bytearray,
        found: array[int],
        /,
        *numbers: int,
    ) -> None:
        """Give up the features that another board's OFFER wins."""
    def scan(
        self,
        keys: memoryview,
        chosen: bytes | bytearray,
        ones: bytearray,
        found: array[int],
        /,
        *numbers: int,
    ) -> None:
        """Find the chosen keys' count and extremes, and those that have a given bit set."""
    def activate(
        self,
        arena: memoryview,
        sums: memoryview,
        vectors: array[int],
        keys: memoryview,
        /,
        *numbers: int,
    ) -> None:
        """Turn a layer's sums into its outputs."""

class TrainingKernels(Protocol):
    """The inner loops of training, which `kernels/portable_training.py` defines."""

    def perturb(self, vectors: array[int], count: int, seed: int, noise: int, /) -> None:
        """Add seeded noise to a sample."""
    def descend_biases(
        self,
        arena: memoryview,
        vectors: array[int],
        deltas: array[int],
        back: array[int],
        /,
        *numbers: int,
    ) -> None:
        """Find one layer's deltas, and update its biases."""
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
    ) -> None:
        """Update one layer's weights, and propagate its deltas back."""

class NetworkKernels(Protocol):
    """The operations of an int8 network, which `kernels/portable_network.py` defines."""

    slowdown: int  # About how many times as long as machine code they take.

    def run(
        self, arena: memoryview, operation: array[int], at: int, first: int, count: int, /
    ) -> None:
        """Compute some pixels of an operation's output."""

class Platform(Protocol):
    """What a node knows of the machine under it."""

    chip: str
    runtime: str
    boot: int
    free_heap: int  # The heap's free bytes, as last measured.
    backup: memoryview  # The memory that outlasts a reset, laid out as in `logs`.

    def micros(self) -> int:
        """Read a clock that may wrap at 2**30."""

    def pause(self, micros: int) -> None:
        """Wait, without serving the link."""

    def collect(self) -> None:
        """Collect garbage, unless that would keep the host waiting."""

    def is_short(self, shards: int) -> bool:
        """Say whether the heap lacks room for one more shard's record, which makes so many."""

    def health(self) -> tuple[int, int, int, int]:
        """Return the fields of `messages.HEALTH_TAIL`."""

class Link(Protocol):
    """A board's connection to the host. It owns both frame buffers, and blocks only in `wait`.

    A link that can tell cheaply that no other frame has come also has a method `is_drained`.
    One over a radio has `signal`, which returns the strength of what it hears in dBm, or 0.
    """

    outbox: memoryview
    connections: int

    def set_will(self, frame: bytes) -> None:
        """Set the frame that the host should get if this board vanishes."""

    def receive(self) -> memoryview | None:
        """Keep the link going. Return a frame, valid until the next call, only if `ready`."""

    def ready(self) -> bool:
        """Say whether the outbox may be written. A link that may say no also has `flush`."""

    def send(self, size: int) -> None:
        """Send the first `size` bytes of the outbox."""

    def wait(self) -> None:
        """Sleep until the link may have something to do."""
