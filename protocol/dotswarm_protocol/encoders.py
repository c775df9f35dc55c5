"""Running and training an encoder, and its layout in a shard.

The shard holds a count of layers, then each layer's header, weights and units. A unit's output is
`(weights · inputs + bias) >> shift`, kept between 0 and the layer's top. The last layer's outputs
are one-byte keys for pooling.
"""

from .messages import FIELDS

ENCODE = 53
TRAIN = 54
GRADIENT = 55

# ticket, data, rank, frame bytes, shard of the encoder, of the samples, first sample, count
FIELDS[ENCODE] = "<IIHHIIIH"
# ticket, data, rank, frame bytes, shard of the encoder, of the samples, of the weights' low bytes,
# samples held, first sample, stride, count, seed, noise; tail: a bit for each sample to leave out
FIELDS[TRAIN] = "<IIHHIIIIIIBHH"
# data, first feature, count, shift; tail: their pooled keys, then their gradients in Rice blocks
FIELDS[GRADIENT] = "<IHHB"

COUNT = "<I"
LAYER = "<HHH"  # inputs, units, top; then a row of weights for each unit, a byte each, plus 128
UNIT = "<iB"  # bias, shift

MAX_LAYERS = 8
MAX_UNITS = 512  # In a layer.
MAX_INPUT = 2047  # In size. With 2,048 of them, no sum can pass 2^29.
MAX_BIAS = 2**29

# Inputs and hidden units count in steps of 2^-FINE_BITS, and keys in steps of 2^-KEY_BITS.
FINE_BITS = 8
KEY_BITS = 5

# A gradient, times the learning rate, counts in steps of 2^-DELTA_BITS.
DELTA_BITS = 18
MAX_DELTA = 16383  # With MAX_UNITS of them, no sum can pass 2^30.
