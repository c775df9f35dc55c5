"""Shards in flash. Each is named by the first bytes of the SHA-256 of its data."""

from .kinds import define

# Starts or resumes a file, whose name is the tail. The REPLY's tail has the bytes held, u32.
OPEN = define(21, ticket="u32", shard="u32", length="u32")
# Adds the tail to that file, at an offset in bytes.
APPEND = define(22, ticket="u32", shard="u32", offset="u32")
# Makes a shard of the file that the tail names: in RAM, or streamed through `window` bytes.
ATTACH = define(
    23, ticket="u32", shard="u32", window="u32", columns="u16", narrow_rows="u32", wide_rows="u32"
)

DIGEST_BYTES = 12
DEFAULT_BYTES = 1 << 20
MAX_FILES = 48
BLOCK_BYTES = 4096
SPARE_BYTES = 131072  # Shards leave this for `flash` to upgrade the firmware, and for littlefs.
UPDATE_SPARE_BYTES = 655360  # Or this, on a board that allows updates: room for a second firmware.


def footprint(length: int) -> int:
    """Return the flash that a file takes: whole blocks, of which littlefs keeps a little."""
    return (length // (BLOCK_BYTES - 16) + 1) * BLOCK_BYTES


def largest(room: int) -> int:
    """Return the longest file whose footprint fits."""
    return max(0, room // BLOCK_BYTES * (BLOCK_BYTES - 16) - 1)
