"""Coded shuffling: rows that are multicast once, and that each board adds into its own.

The multicast rows lie end to end, as i16, cut into parts of equal length.
"""

import struct

from .messages import FIELDS

SHUFFLE = 40
MIX = 41
SETTLE = 42

# ticket, exchange, shard, shard of the table, its entries, the recipe before and after, parts,
# entries in a part
FIELDS[SHUFFLE] = "<IIIIIHHHH"
FIELDS[MIX] = "<IH"  # exchange, part; tail: entries
FIELDS[SETTLE] = "<II"  # ticket, exchange. The REPLY's tail: some parts that it still lacks, u16

ENTRY = "<IIb"  # Of the table, in the order of the first: multicast row, wide row, weight.
ENTRY_BYTES = struct.calcsize(ENTRY)
TORN = 0xFFFF
MAX_PARTS = 16384
MAX_ASKED = 64
