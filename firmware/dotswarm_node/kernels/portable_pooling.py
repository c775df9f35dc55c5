"""The kernels of pooling and of the encoder in plain Python, which faster ones must match.

`keys` has `width` little-endian bytes for each feature, as on the wire. A set of features has a
bit for each, the lowest first. A kernel with several results leaves them in the array `found`.
"""

import struct
from array import array

from dotswarm_protocol import encoders, offer_tails
from dotswarm_protocol.frames import FrameError

_UNIT_BYTES = struct.calcsize(encoders.UNIT)


def offer(
    keys: memoryview,
    chosen: "bytes | bytearray",
    out: memoryview,
    found: "array[int]",
    at: int,
    room: int,
    first: int,
    last: int,
    width: int,
) -> None:
    """Write an OFFER's tail at `at`, with as many of the chosen keys as fit in `room` bytes.

    `found` gets the feature at which the offer ends, its form, and the tail's size.
    """
    found[0], found[1], found[2] = offer_tails.write(
        memoryview(out)[at : at + room], keys, width, chosen, first, last
    )


def overhear(
    keys: memoryview,
    tail: memoryview,
    unbeaten: bytearray,
    found: "array[int]",
    size: int,
    first: int,
    end: int,
    form: int,
    width: int,
    wins_ties: int,
) -> None:
    """Remove from `unbeaten` each feature in which another board's OFFER beats this board's key.

    The tail has `size` bytes. `found` gets whether it is well formed, and its highest key. A
    malformed tail removes nothing.
    """
    try:
        pairs = offer_tails.read(tail, width, first, end, form)
    except FrameError:
        found[0] = found[1] = 0
        return
    own, highest = keys if width == 1 else offer_tails.unpack_keys(keys, 0, end, width), 0
    for feature, key in pairs:
        if key + wins_ties > own[feature]:
            unbeaten[feature >> 3] &= ~(1 << (feature & 7))
        if key > highest:
            highest = key
    found[0], found[1] = 1, highest


def scan(
    keys: memoryview,
    chosen: "bytes | bytearray",
    ones: bytearray,
    found: "array[int]",
    features: int,
    width: int,
    shift: int,
) -> None:
    """Put the count of the chosen keys in `found`, then the highest and the lowest of them.

    The chosen features whose key has bit `shift` set are added to `ones`.
    """
    own, picked = offer_tails.unpack_keys(keys, 0, features, width), []
    for at in range(features + 7 >> 3):
        byte, feature = chosen[at], 8 * at
        while byte and feature < features:
            if byte & 1:
                picked.append(own[feature])
                if own[feature] >> shift & 1:
                    ones[at] |= 1 << (feature & 7)
            byte >>= 1
            feature += 1
    found[0] = len(picked)
    found[1], found[2] = (max(picked), min(picked)) if picked else (0, 0xFFFFFFFF)


def activate(
    arena: memoryview,
    sums: memoryview,
    vectors: "array[int]",
    keys: memoryview,
    units_at: int,
    first: int,
    keys_at: int,
    units: int,
    top: int,
) -> None:
    """Turn a layer's int32 sums into its outputs, in the vectors from entry `first`.

    Each unit's bias and shift lie at `units_at`. Unless `keys_at` is negative, the outputs become
    keys of one byte too.
    """
    for unit in range(units):
        bias, shift = struct.unpack_from(encoders.UNIT, arena, units_at + _UNIT_BYTES * unit)
        output = (struct.unpack_from("<i", sums, 4 * unit)[0] + bias) >> shift
        vectors[first + unit] = output = 0 if output < 0 else top if output > top else output
        if keys_at >= 0:
            keys[keys_at + unit] = output
