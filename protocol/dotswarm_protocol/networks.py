"""The messages that run an int8 network, and the layout of its program.

A program is a file in a board's flash, attached as a streamed shard. That shard's window is the
workspace, in which the host has given every tensor its place. The file holds a header, and then
each operation, followed by the `load_bytes` of constants that it needs. It holds no code.

An operation is OPERATION_WORDS of u32. Its places are offsets in the workspace, in whole words.

| Words | Meaning |
|---|---|
| kind, cost | What it computes, and about how many instructions a pixel takes |
| load_at, load_bytes | Where the bytes that follow it in the file go |
| source, second, target | The places of its input, of ADD's other input, and of its output |
| constants, scratch | The places of its constants, and of its working space |
| in_rows, in_columns, in_channels | The input's shape. A pixel is all channels at one position |
| out_rows, out_columns, out_channels | The output's shape |
| first_channel, channels | The output channels that a kind with weights computes |
| repeats, channels_before | A pool's output channel c reads (c - channels_before) // repeats |
| size, stride, padding, dilation | The window, each as rows and then columns |
| fill, zero, low, high | As int8: the value of padding, and the output's zero point and limits |

A kind with weights has a SCALE for each channel, and then the weights, each GROUP of channels by
itself. Channels are padded to whole groups. A depthwise group has a word for each tap, with a byte
for each channel. Any other has each channel's first four weights, then each one's next four, and so
on, padded with zeros. The input's zero point is folded into the bias.
"""

from .kinds import define

# Puts the tail into a program's workspace, as part of a job's input. A newer job ends the last.
FEED = define(80, ticket="u32", job="u32", shard="u32", offset="u32")
# Runs the program on that input. The REPLY comes at the end, with as much of the output as fits a
# frame of `frame_bytes`. With a `rank`, the output instead becomes the keys numbered `job`.
EVALUATE = define(81, ticket="u32", job="u32", rank="u16", frame_bytes="u16")
# As FEED, with the first `count` bytes of the shard `source`, such as a window's features.
FEED_FROM = define(
    82, ticket="u32", job="u32", shard="u32", offset="u32", source="u32", count="u32"
)

NO_RANK = 0xFFFF

VERSION = 1
HEADER_WORDS = 4  # Of u32: the version, the count of operations, and the output's place and bytes.
OPERATION_WORDS = 31
SCALE = "<iiiI"  # bias, multiplier, shift, and for DENSE the multiplier's next 32 bits
SCALE_BYTES = 16
GROUP = 4
TILE = 4  # So many pixels may be read before the first of them is written, or the other way round.
SPARE_BYTES = 4  # A workspace ends with these, since DEPTHWISE reads whole groups.

# The kinds with weights.
CONVOLVE = 0
DENSE = 1  # As CONVOLVE, but it rounds once where that rounds twice.
ACCUMULATE = 2  # Adds one pixel's sums to the biases, so that a long dense layer can go in slices.
DEPTHWISE = 3
# The pools. They leave padding out, and give `fill` where a window has nothing else.
MAXIMUM = 4
AVERAGE = 5
MEAN = 6  # Its constants are one SCALE.
# The kinds whose input has the output's shape.
ADD = 7  # One SCALE, then for each input an i32 for each value from -128 on. Those are added.
LOOKUP = 8  # The output for each value from -128 on.
SOFTMAX = 9  # Over a pixel. The exponential, i32, for each distance below its largest value.
# From float32, a pixel each. For each output from -128 on, the least float that gives it, as an i32
# that sorts as it does. Then for each output, u16, the number of its float.
QUANTIZE = 10
