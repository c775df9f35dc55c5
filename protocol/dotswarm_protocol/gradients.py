"""Gradient coding: a board returns weighted sums of the gradients of the blocks that it holds.

A shard's rows are samples, in equal blocks, each ending with its target. The target, and any entry
of 16 bits, is stored as u16 plus 32,768. A second shard, the table, has the link function's curve,
and then each sum's header and weights. The job's rows are the sums' values, end to end.
"""

from .kinds import define

# Asks for sums of gradients. A prediction is shifted right by `shift`, and a term by `drop`.
# `positive` is the class that counts as 1, or -1 for plain targets. The tail has spans, as in RUN.
DESCEND = define(
    43,
    job="u32",
    shard="u32",
    table="u32",
    parts="u8",
    frame_values="u16",
    blocks="u16",
    sums="u16",
    shift="u8",
    drop="u8",
    positive="i16",
)

# A prediction has 20 bits. The curve has a point, u16 plus 32,768, at every 2^12 of it.
PREDICTION_BITS = 20
CURVE_POINTS = 257
CURVE_BYTES = 2 * CURVE_POINTS
SUM_HEADER = "<HH"  # first feature, count; then a weight for each block, i16
SUM_HEADER_BYTES = 4
ENTRY_COST = 7  # The time of one entry in either pass, in multiply-accumulates of the viper kernel.
ONE = 32767  # The target of the class that counts, and the largest residual.
