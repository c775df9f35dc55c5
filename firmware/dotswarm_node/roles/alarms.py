"""The alarms role: scores how surprising a board's features are, and finds its stuck channels.

It has no messages of its own. The encoder and sensors roles ask it for a `Watch`.
"""

import struct
from array import array

from dotswarm_protocol import messages, sensing, watches

from ..kernels.families import family
from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..interfaces import Handler
    from ..memory import Shard
    from ..node import Node

_HEADER_BYTES, _CHANNEL_BYTES = struct.calcsize(watches.HEADER), struct.calcsize(watches.CHANNEL)


class Alarms:
    """Opens watches for other roles. The pooling role must be listed before it."""

    name = "alarms"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._kernels = family(node.kernels, "alarms")
        self.handlers: dict[int, Handler] = {}

    def reset(self) -> None:
        """Do nothing, since a watch's state is in its shard."""

    def step(self) -> int:
        """Do nothing, since a watch runs in the steps of the role that uses it."""
        return 0

    def open(self, shard: "Shard") -> "Watch":
        """Return the watch that a shard holds."""
        return Watch(self._node, self._kernels, shard)


class Watch:
    """A watch in a shard. `dotswarm_protocol.watches` has the layout."""

    units = 1  # The keys of a sample, as for an encoder's `Layers`.
    width = watches.KEY_BYTES

    def __init__(self, node: "Node", kernels: "Any", shard: "Shard") -> None:
        """Read the watch's shape. Refuse a malformed shard, since kernels check no bounds."""
        memory = self._memory = node.memory
        if shard.size < _HEADER_BYTES:
            raise RefusalError(messages.MALFORMED, 0)
        _, channels, each, length, _, limit = struct.unpack_from(
            watches.HEADER, memory.arena, shard.at
        )
        self.shard, self._channels, self.inputs = shard, channels, channels * each
        self._scales_at = watches.scales_at(channels, self.inputs, length)
        if not (
            0 < self.inputs <= len(memory.vectors)
            and channels <= sensing.MAX_CHANNELS
            and 0 < length <= watches.MAX_LENGTH
            and self._scales_at <= shard.size
        ):
            raise RefusalError(messages.MALFORMED, 0)
        self._each, self._length, self._limit = each, length, limit
        self._kernels, self._keys = kernels, node.role("pooling").keys
        self._found = array("i", [0])
        self._best = self._far = self._stuck = 0

    def run(self, position: int) -> None:
        """Score the sample in the vectors, as the key of the round's sample at `position`."""
        key = self._score(0, self.inputs, self._next_slot())
        struct.pack_into("<I", self._keys, watches.KEY_BYTES * position, key)

    def suits(self, channels: int, inputs: int) -> bool:
        """Say whether the watch can judge windows with so many channels and features."""
        is_alike = channels == self._channels and inputs == self.inputs
        return is_alike and self._scales_at + 8 * inputs <= self.shard.size

    def judge(self, features: "Any", features_at: int) -> None:
        """Add the window whose features are at `features_at` to the next report.

        `features` is that family of kernels. A channel stands still in a window whose peak about
        the mean is 0, and has done so for longer if the last window had the same mean.
        """
        arena, slot, each = self._memory.arena, self._next_slot(), self._each
        scales_at = self.shard.at + self._scales_at
        features.standardize(arena, self._memory.vectors, features_at, scales_at, self.inputs)
        for channel in range(self._channels):
            at = self.shard.at + _HEADER_BYTES + _CHANNEL_BYTES * channel
            patience, still, low, high = struct.unpack_from(watches.CHANNEL, arena, at)
            # As halves, the floats' bits are small integers, which take no heap.
            bits = struct.unpack_from("<6H", arena, features_at + 4 * each * channel)
            if bits[4] or bits[5]:
                still = 0
            else:
                still = min(still + 1, watches.NEVER) if bits[0] == low and bits[1] == high else 1
            struct.pack_into(watches.CHANNEL, arena, at, patience, still, bits[0], bits[1])
            if still > patience:
                self._stuck |= 1 << channel
                # As zeros, its inputs raise no alarm now, nor when it works again.
                for feature in range(channel * each, channel * each + each):
                    self._memory.vectors[feature] = 0
                self._score(channel * each, each, slot)
                continue
            key = self._score(channel * each, each, slot)
            self._best = max(self._best, key)
            if key >> watches.FEATURE_BITS > self._limit:
                self._far |= 1 << channel

    def report(self) -> "tuple[bool, int, bytes]":
        """Return whether the windows since the last report had news, their key, and the VERDICT."""
        best, far, stuck = self._best, self._far, self._stuck
        self._best = self._far = self._stuck = 0
        return bool(far or stuck), best, struct.pack(watches.VERDICT, best, far, stuck)

    def _next_slot(self) -> int:
        arena, at = self._memory.arena, self.shard.at + watches.SLOT_AT
        slot = arena[at] % self._length
        arena[at] = slot + 1
        return slot

    def _score(self, first: int, count: int, slot: int) -> int:
        memory, found = self._memory, self._found
        at = self.shard.at + _HEADER_BYTES + _CHANNEL_BYTES * self._channels
        self._kernels.surprise(
            memory.arena, memory.vectors, found, at, first, count, self._length, slot
        )
        return found[0]
