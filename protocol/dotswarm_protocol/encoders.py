"""An encoder as a shard holds it: a count of layers, then each layer's header, weights and units.

A unit's output is `(weights · inputs + bias) >> shift`, kept between 0 and the layer's top.
The last layer's outputs are one-byte keys for pooling.
"""

COUNT = "<I"
LAYER = "<HHH"  # inputs, units, top; then a row of weights for each unit, a byte each, plus 128
UNIT = "<iB"  # bias, shift

MAX_LAYERS = 8
MAX_UNITS = 512  # In a layer.
