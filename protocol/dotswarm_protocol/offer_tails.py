"""Writes the tail of an OFFER in the shortest of its three forms, and reads any of them.

Boards with viper kernels never load this module: `kernels/viper_pooling.py` does its work.
"""

import struct

from .frames import FrameError
from .offers import ALL, BITMAP, LIST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

_KEY_CODES = {2: "H", 4: "I"}


def shortest(features: int, count: int, width: int) -> "tuple[int, int]":
    """Return the size and the form of a tail with `count` keys of `features`."""
    if count == features:
        return count * width, ALL
    return min((count * width + (features + 7) // 8, BITMAP), (count * (width + 2), LIST))


def unpack_keys(data: memoryview, at: int, count: int, width: int) -> "Sequence[int]":
    """Read `count` keys that lie end to end, from byte `at`."""
    if width == 1:
        return data[at : at + count]
    return struct.unpack_from(f"<{count}{_KEY_CODES[width]}", data, at)


def write(
    out: memoryview, keys: memoryview, width: int, chosen: "Sequence[int]", first: int, last: int
) -> "tuple[int, int, int]":
    """Write the chosen keys from `first` on, as many as fit; return the end, form and size.

    `keys` has `width` bytes for each feature, and `chosen` a bit for each. The end is the first
    feature that the tail does not cover.
    """
    features: list[int] = []
    end = first
    while end < last:
        bit = chosen[end >> 3] >> (end & 7) & 1
        if shortest(end + 1 - first, len(features) + bit, width)[0] > len(out):
            break
        if bit:
            features.append(end)
        end += 1
    size, form = shortest(end - first, len(features), width)
    at = size - len(features) * width
    out[:at] = struct.pack(f"<{len(features)}H", *features) if form == LIST else bytes(at)
    for feature in features:
        if form == BITMAP:
            out[feature - first >> 3] |= 1 << (feature - first & 7)
        out[at : at + width] = keys[width * feature : width * feature + width]
        at += width
    return end, form, size


def read(
    tail: memoryview, width: int, first: int, end: int, form: int
) -> "Iterator[tuple[int, int]]":
    """Return each feature with its key. A bad tail raises FrameError."""
    at = 0
    features: Sequence[int] = range(first, end)
    if form == BITMAP:
        at = (end - first + 7) // 8
        if at > len(tail):
            raise FrameError("short bitmap")
        features = []
        for index in range(at):
            byte, feature = tail[index], first + 8 * index
            while byte and feature < end:
                if byte & 1:
                    features.append(feature)
                byte >>= 1
                feature += 1
    elif form == LIST:
        at = len(tail) // (width + 2) * 2
        features = struct.unpack_from(f"<{at // 2}H", tail, 0)
        if features and not first <= min(features) <= max(features) < end:
            raise FrameError("feature out of range")
    if form > LIST or len(tail) != at + width * len(features):
        raise FrameError("malformed offer")
    return zip(features, unpack_keys(tail, at, len(features), width))
