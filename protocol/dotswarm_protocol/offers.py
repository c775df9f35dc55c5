"""The messages of pooling, and the tail of an OFFER in the shortest of its three forms.

A key is an unsigned integer of 1, 2 or 4 bytes that sorts as the value that it stands for.
"""

import struct

from .frames import FrameError
from .kinds import define

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Iterator

# Gives a board keys to pool. The tail has those from feature `first` on, `width` bytes each.
VALUES = define(
    48,
    ticket="u32",
    data="u32",
    rank="u16",
    features="u16",
    frame_bytes="u16",
    first="u16",
    width="u8",
)
# Starts a round on the keys numbered `data`. The tail has a bit for each rank that is left out.
POOL = define(
    49,
    round="u32",
    data="u32",
    mode="u8",
    confirm="u8",
    passes="u8",
    boards="u16",
    signal_us="u32",
    step_us="u32",
    guard_us="u32",
)
# A blocking signal for one bit of the keys, counted from the top. The tail has a bit a feature.
BLOCK = define(50, round="u32", bit="u8")
# A board's keys for the features from `first` to `end`, in the tail. See `write`.
OFFER = define(51, round="u32", rank="u16", first="u16", end="u16", withheld="u16", form="u8")
# Asks a board to report again, from feature `first` on.
POLL = define(52, round="u32", data="u32", first="u16")

MAX_FEATURES = 1024  # In one round. A bit for each fits the smallest frame.
MAX_BOARDS = 1024  # A bit for each fits the smallest frame.
KEY_FORMATS = {1: "<B", 2: "<H", 4: "<I"}

# How a round is run.
GATHER = 0
OVERHEAR = 1
BITWISE = 2

# The `withheld` of an offer that makes no claim about the features that it leaves out.
PARTIAL = 0xFFFF

# What comes before the keys: nothing, a bit for each feature, or each key's feature.
_ALL = 0
_BITMAP = 1
_LIST = 2


def shortest(features: int, count: int, width: int) -> "tuple[int, int]":
    """Return the size and the form of a tail with `count` keys of `features`."""
    if count == features:
        return count * width, _ALL
    return min((count * width + (features + 7) // 8, _BITMAP), (count * (width + 2), _LIST))


def write(
    out: memoryview, keys: "array[int]", width: int, chosen: bytearray, first: int, last: int
) -> "tuple[int, int, int]":
    """Write the chosen keys from `first` on, as many as fit; return the end, form and size."""
    end, count = first, 0
    while end < last and shortest(end + 1 - first, count + chosen[end], width)[0] <= len(out):
        count += chosen[end]
        end += 1
    size, form = shortest(end - first, count, width)
    at = size - count * width
    out[:at] = bytes(at)
    listed = 0
    for feature in range(first, end):
        if chosen[feature]:
            if form == _BITMAP:
                out[feature - first >> 3] |= 1 << (feature - first & 7)
            elif form == _LIST:
                struct.pack_into("<H", out, 2 * listed, feature)
            struct.pack_into(KEY_FORMATS[width], out, at + width * listed, keys[feature])
            listed += 1
    return end, form, size


def read(
    tail: memoryview, width: int, first: int, end: int, form: int
) -> "Iterator[tuple[int, int]]":
    """Yield each feature and its key. A bad tail raises FrameError before the first."""
    at = 0
    features: range | list[int] | tuple[int, ...] = range(first, end)
    if form == _BITMAP:
        at = (end - first + 7) // 8
        if at > len(tail):
            raise FrameError("short bitmap")
        features = [f for f in features if tail[f - first >> 3] >> (f - first & 7) & 1]
    elif form == _LIST:
        at = len(tail) // (width + 2) * 2
        features = struct.unpack_from(f"<{at // 2}H", tail, 0)
        if features and not first <= min(features) <= max(features) < end:
            raise FrameError("feature out of range")
    if form > _LIST or len(tail) != at + width * len(features):
        raise FrameError("malformed offer")
    for feature in features:
        yield feature, struct.unpack_from(KEY_FORMATS[width], tail, at)[0]
        at += width
