"""The messages of the sensors role, and the layout of its shards.

A board's buffer holds a window's features, then its samples, as float32 and channel by channel.
"""

from .messages import FIELDS

PROBE = 64
SENSE = 65
WINDOW = 66
SAMPLES = 67

FIELDS[PROBE] = "<I"  # ticket; the REPLY's tail: the channels, u8, or 0 and what went wrong
# data, the window's number, rate in mHz, samples, bands, whether to start, frame bytes,
# shard of the buffer, and for inference of the encoder and of the scales, or 0,
# what to send, and its grid's multiplier and exponent
FIELDS[SENSE] = "<IIIHBBHIIIBBh"
FIELDS[SAMPLES] = "<IIH"  # data, first value, count; tail: a payload of `floats`
FIELDS[WINDOW] = "<IBH"  # data, state, samples that were late; tail: what went wrong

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

# The scales: the board's rank, then for each feature its centre, and the steps in one of its units.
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
    return 4 * channels * (STATISTICS + bands + window)
