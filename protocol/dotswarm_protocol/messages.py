"""The core messages, and the packing of any message's body: fixed fields, then a tail.

The other roles declare their kinds in modules of their own, so a board pays only for those that
it has. `kinds` explains a declaration.
"""

import struct

from .frames import CHECKSUM_BYTES, HEADER_BYTES, FrameError
from .kinds import FIELDS, define

# A request's first field is its ticket or its job, which a REPLY echoes.

# Asks for a HELLO from each board whose address, under the mask, has these bits. The tail lists the
# addresses that need not answer, u32 each.
DISCOVER = define(1, mask="u16", bits="u16")
# A board describes itself. `speed` is in multiply-accumulates a millisecond, `roles` has a bit for
# each of ROLES, and `corrected` and `resent` count its serial line's mended bits and lost frames.
# The tail has its name, chip, runtime, firmware and kernel, each ended by a zero, then any nonce.
HELLO = define(
    2,
    frame_bytes="u16",
    vector_entries="u16",
    capacity="u32",
    used="u32",
    shards="u8",
    free_heap="u32",
    speed="u32",
    bad_frames="u32",
    refusals="u32",
    reconnects="u32",
    roles="u32",
    flash="u32",
    corrected="u32",
    resent="u32",
)
# A board has gone. The broker sends it as the board's last will.
GOODBYE = define(3)
# Takes a board for this run. If the board has a key, the tail is its nonce.
CLAIM = define(4, ticket="u32")
# Answers a request of the kind `answers`. `ticket` echoes that request's first field.
REPLY = define(5, ticket="u32", answers="u8", status="u8", detail="u32")
# Renews this run's claims, or with 0 ends them.
KEEP = define(6, wanted="u8")
# Asks a board, claimed or not, for its signal, memory and uptime. See HEALTH_TAIL.
HEALTH = define(7, ticket="u32")
# Frees every shard up to number `newest`, except those that the tail lists, u32 each.
RELEASE = define(16, ticket="u32", newest="u32")
# Makes room for a shard with so many rows of 8-bit entries, and so many of 16-bit ones.
ALLOCATE = define(17, ticket="u32", shard="u32", columns="u16", narrow_rows="u32", wide_rows="u32")
# Puts the tail into a shard, at an offset in bytes.
WRITE = define(18, ticket="u32", shard="u32", offset="u32")
# Ends an upload, if the shard's first `size` bytes have this CRC-32.
COMMIT = define(19, ticket="u32", shard="u32", size="u32", checksum="u32")
# Asks for bytes of a shard, which come in the tail of the REPLY.
READ = define(20, ticket="u32", shard="u32", offset="u32", count="u16")
# Carries one part of a job's vectors. The tail has the entries from `first` on, i16 each.
# `part` may have the flag AS_BYTES.
VECTOR = define(32, job="u32", part="u8", first="u16")
# Asks for the products of rows with `batch` vectors, `frame_rows` rows in a frame. With one vector,
# 0 asks for each span in one frame. If `parts` is 0, the tail starts with the vectors. It goes on
# with spans of rows, as pairs of a first row and an end, u32 each. No span means all rows.
# `parts` may have the flags AS_BYTES and UNBROKEN.
RUN = define(
    33,
    job="u32",
    shard="u32",
    batch="u8",
    parts="u8",
    frame_rows="u16",
    order="u8",
    wanted_slices="u16",
)
# Carries products from row `first` on. The tail has `bits` bits for each, vector after vector.
RESULT = define(34, job="u32", first="u32", shuffle_id="u16", bits="u8")
# Ends a job.
STOP = define(35, job="u32")
# Asks a board, claimed or not, for a piece of its log, which comes in the tail of the REPLY.
LOG = define(104, ticket="u32", offset="u16")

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
WORKING = 13  # Answers a repeat of a long request. The first is answered when the work is done.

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
    "combiner",
    "chooser",
    "alarms",
    "network",
)

# The bit of HELLO's `roles` by which a board says that it answers HEALTH and LOG.
ANSWERS_HEALTH = 1 << 29
# The tail of that REPLY: the signal in dBm, or 0 if unknown; the fewest bytes that the system's
# heap has had free, or -1; the seconds since boot; and its cause, from `logs`. Later fields go at
# the end.
HEALTH_TAIL = "<biIB"

# The first four keep DISCOVER, RELEASE, RESULT and RUN inside the smallest frame.
MAX_EXCUSED = 50
MAX_SHARDS = 48
MAX_BATCH = 32
MAX_SPANS = 24
MAX_PARTS = 30  # A board keeps a bit for each part, in one small integer.

# Flags in the top bits of VECTOR's `part` and RUN's `parts`.
AS_BYTES = 0x80  # The vectors' entries in this frame are i8.
UNBROKEN = 0x40  # The board sends all these rows before it reads another frame.
PART_MASK = 0x3F
# The bit of HELLO's `roles` by which a board says that it knows those flags.
KNOWS_JOB_FLAGS = 1 << 28

RESULT_VALUES_AT = HEADER_BYTES + struct.calcsize(FIELDS[RESULT])


def tail_room(kind: int, frame_bytes: int) -> int:
    """Return how many bytes of tail fit a frame of this size."""
    return frame_bytes - HEADER_BYTES - struct.calcsize(FIELDS[kind]) - CHECKSUM_BYTES


def pack(
    frame: memoryview,
    kind: int,
    fields: "tuple[int, ...]",
    tail: "bytes | bytearray | memoryview" = b"",
) -> int:
    """Write a body after the header, and return where it ends."""
    layout = FIELDS[kind]
    struct.pack_into(layout, frame, HEADER_BYTES, *fields)
    start = HEADER_BYTES + struct.calcsize(layout)
    end = start + len(tail)
    # Assigning to a slice of the frame itself makes MicroPython copy all that follows.
    frame[start:end][:] = tail
    return end


def unpack(kind: int, body: memoryview) -> "tuple[tuple[int, ...], memoryview]":
    """Split a body into its fields and its tail."""
    layout = FIELDS.get(kind)
    if layout is None:
        raise FrameError("unknown kind")
    size = struct.calcsize(layout)
    if len(body) < size:
        raise FrameError("short body")
    return struct.unpack_from(layout, body), body[size:]


def pack_words(words: "list[int]") -> bytes:
    """Make the tail of a DISCOVER, a RELEASE or a RUN."""
    return struct.pack(f"<{len(words)}I", *words)


def unpack_words(tail: memoryview) -> "tuple[int, ...]":
    """Read the tail of a DISCOVER, a RELEASE or a RUN."""
    # The format is bytes, since MicroPython would search its interned names for each new string.
    return struct.unpack_from(b"<%dI" % (len(tail) // 4), tail)


def shard_bytes(columns: int, narrow_rows: int, wide_rows: int) -> int:
    """Return the memory that a shard takes: its entries, padded so that the next is aligned."""
    return (columns * (narrow_rows + 2 * wide_rows) + 3) & ~3
