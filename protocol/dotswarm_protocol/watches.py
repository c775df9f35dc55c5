"""The layout of a watch in a shard, and of its verdict on a window.

A watch compares a board's features with what training saw. Each feature is standardized to an
encoder's input, and its surprise is the magnitude of the sum of its last `length` inputs. The board
keeps those inputs, and how long each channel has stood still, in the shard itself.

The shard has a HEADER, a CHANNEL for each channel, and `length` int16 inputs for each feature,
padded to four bytes. For the sensors role, a `sensing.SCALE` for each feature follows.
"""

# 0, where an encoder has its count of layers; channels; features of a channel; length; the place
# among a feature's inputs that is written next; and the surprise above which a channel is far out.
HEADER = "<IHHHHI"
SLOT_AT = 10
# The most windows that the channel may stand still, how many it has, and the bits of its last mean.
CHANNEL = "<IIHH"
# The highest key of a channel that is not stuck; and a bit for each channel that is far out, and
# for each that is stuck.
VERDICT = "<III"

MAX_LENGTH = 64
NEVER = 2**29  # No count of still windows passes this.
# A key is a surprise, followed by this many bits with the feature's number.
FEATURE_BITS = 11
KEY_BYTES = 4


def scales_at(channels: int, inputs: int, length: int) -> int:
    """Return where a watch's scales start, which is its size without them."""
    return 16 + 12 * channels + (inputs * length + 1) // 2 * 4
