"""The body of each kind of message: fixed fields, then a tail of any length.

The modules of other roles add their kinds to FIELDS, so a board pays only for those that it has.
"""

import struct

from .frames import CHECKSUM_BYTES, HEADER_BYTES, FrameError

DISCOVER = 1
HELLO = 2
GOODBYE = 3
CLAIM = 4
REPLY = 5
KEEP = 6

RELEASE = 16
ALLOCATE = 17
WRITE = 18
COMMIT = 19
READ = 20

VECTOR = 32
RUN = 33
RESULT = 34
STOP = 35

# A request's first field is its ticket or job, which a REPLY echoes.
FIELDS = {
    # An address answers if its bits under the mask are these; tail: those that need not, u32 each
    DISCOVER: "<HH",  # mask, bits
    # frame bytes, vector entries, capacity, used, shards, free heap, products a millisecond,
    # bad frames, refusals, reconnects, a bit for each of its ROLES, bytes of flash for shards,
    # flips corrected on its serial line, frames that had to be sent again there;
    # tail: name, chip, runtime, firmware and kernel, each ended by a zero byte, then any nonce
    HELLO: "<HHIIBIIIIIIIII",
    GOODBYE: "<",
    CLAIM: "<I",  # ticket; tail: the board's nonce, if it has a key
    KEEP: "<B",  # whether the run still wants its boards
    REPLY: "<IBBI",  # ticket or job, kind answered, status, detail
    RELEASE: "<II",  # ticket, newest shard; tail: the shards to keep, u32 each
    ALLOCATE: "<IIHII",  # ticket, shard, columns, narrow rows, wide rows
    WRITE: "<III",  # ticket, shard, byte offset; tail: entries
    COMMIT: "<IIII",  # ticket, shard, bytes written, their CRC-32
    READ: "<IIIH",  # ticket, shard, byte offset, bytes; the tail of the REPLY has them
    VECTOR: "<IBH",  # job, part, first entry; tail: entries, i16 each
    # job, shard, vectors, parts, rows a frame or 0 for all, order, a bit for each wanted slice;
    # tail: with no parts, the vectors; then (first row, end row), u32 each, or none for all
    RUN: "<IIBBHBH",
    # job, first row, the shard's recipe, bits; tail: products of so many, one vector after another
    RESULT: "<IIHB",
    STOP: "<I",  # job
}

# The status of a REPLY.
OK = 0
MALFORMED = 1
UNSUPPORTED = 2
REBOOTED = 3
NOT_CLAIMED = 4
NO_MEMORY = 5
NO_SHARD = 6
DAMAGED = 7
NO_VECTOR = 8
NO_VALUES = 9
BUSY = 10  # The detail is the ms until the other run's claim expires.
STALE = 11  # The tail is the nonce to claim with.
NO_FLASH = 12

CLAIM_MS = 6000  # A claim lasts so long after the last frame of its run.

# In the order of their bits in HELLO.
ROLES = (
    "store",
    "storage",
    "products",
    "sparse",
    "slices",
    "faults",
    "mixer",
    "pooling",
    "encoder",
    "trainer",
    "sensors",
    "relay",
    "gradients",
    "gateway",
)

# The first four keep DISCOVER, RELEASE, RESULT and RUN inside the smallest frame.
MAX_EXCUSED = 50
MAX_SHARDS = 48
MAX_BATCH = 32
MAX_SPANS = 24
MAX_PARTS = 30  # The bits of a small integer.

RESULT_VALUES_AT = HEADER_BYTES + struct.calcsize(FIELDS[RESULT])


def tail_room(kind: int, frame_bytes: int) -> int:
    """Return how many bytes of tail fit a frame of this size."""
    return frame_bytes - HEADER_BYTES - struct.calcsize(FIELDS[kind]) - CHECKSUM_BYTES


def pack(
    frame: memoryview, kind: int, fields: "tuple[int, ...]", tail: "bytes | bytearray" = b""
) -> int:
    """Write a body after the header, and return where it ends."""
    struct.pack_into(FIELDS[kind], frame, HEADER_BYTES, *fields)
    start = HEADER_BYTES + struct.calcsize(FIELDS[kind])
    frame[start : start + len(tail)] = tail
    return start + len(tail)


def unpack(kind: int, body: memoryview) -> "tuple[tuple[int, ...], memoryview]":
    """Split a body into its fields and its tail."""
    if kind not in FIELDS:
        raise FrameError("unknown kind")
    size = struct.calcsize(FIELDS[kind])
    if len(body) < size:
        raise FrameError("short body")
    return struct.unpack_from(FIELDS[kind], body, 0), body[size:]


def pack_words(words: "list[int]") -> bytes:
    """Make the tail of a DISCOVER, a RELEASE or a RUN."""
    return struct.pack(f"<{len(words)}I", *words)


def unpack_words(tail: memoryview) -> "tuple[int, ...]":
    """Read the tail of a DISCOVER, a RELEASE or a RUN."""
    return struct.unpack_from(f"<{len(tail) // 4}I", tail, 0)


def shard_bytes(columns: int, narrow_rows: int, wide_rows: int) -> int:
    """Return the memory that a shard takes: its entries, padded so that the next is aligned."""
    return (columns * (narrow_rows + 2 * wide_rows) + 3) & ~3
