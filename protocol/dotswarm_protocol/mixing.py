"""Coded shuffling: rows that are multicast once, and that each board adds into its own.

The multicast rows lie end to end, as i16, cut into parts of equal length.
"""

import struct

from .kinds import define

# Starts to change a shard's rows from one shuffle id to another, as the shard `table` says.
SHUFFLE = define(
    40,
    ticket="u32",
    exchange="u32",
    shard="u32",
    table="u32",
    table_entries="u32",
    old_id="u16",
    new_id="u16",
    parts="u16",
    part_entries="u16",
)
# Carries one part of the multicast rows, in its tail.
MIX = define(41, exchange="u32", part="u16")
# Ends a shuffle. The REPLY's tail lists some parts that the board still lacks, u16 each.
SETTLE = define(42, ticket="u32", exchange="u32")

ENTRY = "<IIb"  # multicast row, wide row, weight. The table is sorted by multicast row.
ENTRY_BYTES = struct.calcsize(ENTRY)
TORN = 0xFFFF  # The shuffle id of a shard whose shuffle has begun and not settled.
MAX_PARTS = 16384
MAX_ASKED = 64  # The most missing parts that one REPLY lists.
