"""The messages that run and train an encoder, and the encoder's layout in a shard.

An encoder is a small neural network, which turns what one board sees of a sample into keys.
The shard holds a count of layers, then each layer's header, weights and units. A unit's output is
`(weights · inputs + bias) >> shift`, kept between 0 and the layer's top. The last layer's outputs
are one-byte keys for pooling.
"""

from .kinds import define

# Has a board encode stored samples into keys. `encoder` and `samples` are shards. For a board with
# the alarms role, `encoder` may be a watch: see `watches`.
ENCODE = define(
    53,
    ticket="u32",
    data="u32",
    rank="u16",
    frame_bytes="u16",
    encoder="u32",
    samples="u32",
    first="u32",
    count="u16",
)
# As ENCODE, for a batch to learn from: `count` of the `held` samples, `stride` apart. The shard
# `low_bytes` has each weight's low byte. The tail has a bit for each sample to leave out.
TRAIN = define(
    54,
    ticket="u32",
    data="u32",
    rank="u16",
    frame_bytes="u16",
    encoder="u32",
    samples="u32",
    low_bytes="u32",
    held="u32",
    first="u32",
    stride="u32",
    count="u8",
    seed="u16",
    noise="u16",
)
# Carries the pooled keys of `count` features, and then their gradients in Rice blocks.
GRADIENT = define(55, data="u32", first="u16", count="u16", shift="u8")

COUNT = "<I"
LAYER = "<HHH"  # inputs, units, top; then a row of weights for each unit, a byte each, plus 128
UNIT = "<iB"  # bias, shift

MAX_LAYERS = 8
MAX_UNITS = 512  # In a layer.
MAX_INPUT = 2047  # In magnitude. With 2,048 inputs, no sum can pass 2^29.
MAX_BIAS = 2**29

# Inputs and hidden units count in steps of 2^-FINE_BITS, and keys in steps of 2^-KEY_BITS.
FINE_BITS = 8
KEY_BITS = 5

# A gradient, times the learning rate, counts in steps of 2^-DELTA_BITS.
DELTA_BITS = 18
MAX_DELTA = 16383  # With MAX_UNITS of them, no sum can pass 2^30.
