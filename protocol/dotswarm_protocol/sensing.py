"""The messages of the sensors role, and the layout of its shards.

A board's buffer holds a window's features, then its samples, as float32 and channel by channel.
"""

from .kinds import define

# Tries a board's sensor. The REPLY's tail is PROBED, or a byte of 0 and what went wrong.
PROBE = define(64, ticket="u32")
# The sensor's channels, and the µs that reading them takes, or 0. Firmware 0.1.0 sends the first.
PROBED = "<BI"
# Starts window `number`, or with `start` 0 asks for its state. `rate` is in mHz. `buffer` is a
# shard, and so are `encoder` and `scales` for inference; otherwise they are 0. `sending` says what
# the board sends unasked, on the grid that `multiplier` and `exponent` give.
SENSE = define(
    65,
    data="u32",
    number="u32",
    rate="u32",
    window="u16",
    bands="u8",
    start="u8",
    frame_bytes="u16",
    buffer="u32",
    encoder="u32",
    scales="u32",
    sending="u8",
    multiplier="u8",
    exponent="i16",
)
# Reports a window's state, and how many samples were late. The tail says what went wrong.
WINDOW = define(66, data="u32", state="u8", late="u16")
# Carries `count` floats from number `first` on. The tail has them compressed: see `floats`.
SAMPLES = define(67, data="u32", first="u32", count="u16")

# What a board sends of a window by itself, compressed.
NOTHING = 0
ITS_FEATURES = 1
ITS_SAMPLES = 2

# The state of a window.
READY = 0
BUSY = 1
MISSED = 2
ENDED = 3
FAILED = 4

# The scales: the board's rank, then for each feature its centre, and the factor to scale it by.
RANK = "<I"
SCALE = "<ff"

STATISTICS = 3  # Of each channel, before its bands: mean, RMS and peak.
MAX_CHANNELS = 30
MAX_BANDS = 64
MIN_RATE, MAX_RATE = 10, 20_000_000  # In mHz.
MAX_WINDOW = 16384
MAX_SEGMENT = 256


def segment_of(window: int) -> int:
    """Return the length of the pieces whose spectra are averaged: a power of two."""
    size = MAX_SEGMENT
    while size > window:
        size //= 2
    return size


def buffer_bytes(channels: int, window: int, bands: int) -> int:
    """Return the size of the shard that holds a window's features and samples."""
    return 4 * channels * (STATISTICS + bands + window)
