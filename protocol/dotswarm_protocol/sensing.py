"""The messages of the sensors role, and the layout of its shards.

A board's buffer starts with the features of the window that the host asked for, channel by channel.
Then come slots for the features of frames, a block for the sensor to fill, and a row of samples for
each channel. All but the block are float32.
"""

from array import array

from .kinds import define

# Tries a board's sensor. The REPLY's tail is PROBED, or a byte of 0 and what went wrong.
PROBE = define(64, ticket="u32")
# The sensor's channels, and the µs that reading them takes, or 0. Firmware 0.1.0 sends only the
# first, and serves SENSE in place of STREAM and NEXT.
PROBED = "<BI"
# Sets a board up to sample all the time, one sample in `period` + `fraction` / 2^FRACTION_BITS µs,
# which is about `rate` a second. It keeps `room` samples, and the features of `slots` frames.
# `buffer` is a shard, and so are `encoder`, `scales` and `watch` for inference; otherwise they are
# 0. A detector has its watch in the place of `encoder`, and only the rank as its scales.
# `sending` says what the board sends of a window, on the grid that `multiplier` and `exponent`
# give. The tail has the mel bands' edges, if any. That of the REPLY says what went wrong, if any.
STREAM = define(
    68,
    ticket="u32",
    stream="u32",
    period="u32",
    fraction="u16",
    rate="u16",
    window="u16",
    hop="u16",
    frame_count="u8",
    bands="u8",
    room="u16",
    slots="u16",
    frame_bytes="u16",
    buffer="u32",
    encoder="u32",
    scales="u32",
    watch="u32",
    sending="u8",
    multiplier="u8",
    exponent="i16",
)
# Asks for a stream's window `number` as soon as it is whole, and gives the time: `ahead` of its
# samples are past, and the next is due in `wait` µs. `flags` may have REPORT and AFRESH. The tail
# has a bit for each rank that need not report the window, if its watch finds nothing.
NEXT = define(69, data="u32", stream="u32", number="u32", ahead="i32", wait="u32", flags="u8")
# For firmware 0.1.0: starts window `number`, or with `start` 0 asks for its state. `rate` is in
# mHz, and the other fields are as in STREAM.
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
# Reports a window's state, and the samples lost since the last. The tail says what went wrong, or
# has a watch's verdict.
WINDOW = define(66, data="u32", state="u8", lost="u16")
# Carries `count` floats from number `first` on. The tail has them compressed: see `floats`.
SAMPLES = define(67, data="u32", first="u32", count="u16")

REPORT = 1  # Send WINDOW at once, whatever its state.
AFRESH = 2  # Forget all samples, and the time.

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
FRACTION_BITS = 12
BLOCK_BYTES = 512
# The factor for a band's power, in units of 2^14. 8/3 makes up for what the Hann window takes, so
# that the bands add up to the RMS squared. 10^12 makes power relative to silence, which is -120 dB.
POWER_SCALE = 8 * 10**12 // 3 >> 14
MERGE_BITS = 6  # The room that a sum needs for adding up to 64 narrow bands.
DECIBELS_A_DOUBLING = 808071242  # 10 log10(2), in units of 2^-28.


def hann_table() -> "array[int]":
    """Return sin²(πk / 256) for k from 0 to 128, in units of 2^-28.

    It uses Chebyshev's recurrence in integers, since floats would give other bits on other ports.
    """
    table, step = array("i", range(129)), 281390201710184  # cos(π / 128), in units of 2^-48.
    cosine, before = 1 << 48, step
    for k in range(129):
        table[k] = (1 << 48) - cosine + (1 << 20) >> 21
        cosine, before = (step * cosine >> 47) - before, cosine
    return table


def segment_of(window: int) -> int:
    """Return the length of the pieces whose spectra are averaged: a power of two."""
    size = MAX_SEGMENT
    while size > window:
        size //= 2
    return size


def ring_at(channels: int, bands: int, frame_count: int, slots: int) -> int:
    """Return where the block and the samples start in a buffer, after the features and slots."""
    return 4 * channels * (STATISTICS + bands) * (frame_count + slots)


def ring_bytes(channels: int, room: int) -> int:
    """Return the size of the rest of a buffer: the block, and `room` samples."""
    return BLOCK_BYTES + 4 * channels * room
