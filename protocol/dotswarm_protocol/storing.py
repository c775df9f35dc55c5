"""Shards in flash. Each is named by the first bytes of the SHA-256 of its data."""

from .messages import FIELDS

OPEN = 21
APPEND = 22
ATTACH = 23

FIELDS[OPEN] = "<III"  # ticket, shard, bytes; tail: its name. The REPLY's tail: the bytes held, u32
FIELDS[APPEND] = "<III"  # ticket, shard, byte offset; tail: data
# ticket, shard, bytes of a window to stream it through or 0, columns, narrow rows, wide rows;
# tail: its name
FIELDS[ATTACH] = "<IIIHII"

DIGEST_BYTES = 12
DEFAULT_BYTES = 1 << 20
MAX_FILES = 48
BLOCK_BYTES = 4096


def footprint(length: int) -> int:
    """Return the flash that a file takes: whole blocks, of which littlefs keeps a little."""
    return (length // (BLOCK_BYTES - 16) + 1) * BLOCK_BYTES


def largest(room: int) -> int:
    """Return the longest file whose footprint fits."""
    return max(0, room // BLOCK_BYTES * (BLOCK_BYTES - 16) - 1)
