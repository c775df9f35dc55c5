"""An operation of a board's program, and the instructions that its kernel takes."""

from typing import NamedTuple

import numpy as np

from dotswarm_protocol import networks
from dotswarm_protocol.networks import GROUP, TILE


class Operation(NamedTuple):
    """The words of an operation, in their order. `dotswarm_protocol.networks` describes them."""

    kind: int
    cost: int = 0
    load_at: int = 0
    load_bytes: int = 0
    source: int = 0
    second: int = 0
    target: int = 0
    constants: int = 0
    scratch: int = 0
    in_rows: int = 1
    in_columns: int = 1
    in_channels: int = 1
    out_rows: int = 1
    out_columns: int = 1
    out_channels: int = 1
    first_channel: int = 0
    channels: int = 0
    repeats: int = 1
    channels_before: int = 0
    size_y: int = 1
    size_x: int = 1
    stride_y: int = 1
    stride_x: int = 1
    padding_y: int = 0
    padding_x: int = 0
    dilation_y: int = 1
    dilation_x: int = 1
    fill: int = 0
    zero: int = 0
    low: int = -128
    high: int = 127

    @property
    def pixels(self) -> int:
        """The positions of the output."""
        return self.out_rows * self.out_columns

    @property
    def taps(self) -> int:
        """The positions of the window."""
        return self.size_y * self.size_x

    @property
    def length(self) -> int:
        """The bytes of one channel's weights, with their padding."""
        if self.kind == networks.DEPTHWISE:
            return self.taps
        return whole_words(self.taps * self.in_channels)

    @property
    def scratch_bytes(self) -> int:
        """The working space that the kernel may write."""
        if self.kind == networks.DEPTHWISE:
            return 4 * TILE * self.taps + whole_words(self.channels)
        return TILE * self.length if self.kind < networks.DEPTHWISE else 0

    def to_bytes(self) -> bytes:
        """Return the operation as it is in a file."""
        return np.array(self).astype("<i4").tobytes()

    def instructions(self, count: int) -> int:
        """Return about how many instructions the RV32 kernel takes for `count` pixels.

        The figures are those of its loops. A test holds the sum to the count under unicorn.
        """
        if self.kind > networks.DEPTHWISE:
            return _CALL + count * self._per_pixel()
        groups, finish = -(-self.channels // GROUP), self.channels * _FINISH[self.kind]
        tiles, alone = divmod(count, TILE)
        slow_finish = self.channels * (_FINISH[self.kind] + 20)
        if self.kind == networks.DEPTHWISE:
            tile = TILE * (30 + 12 * self.size_y + 10 * self.taps) + groups * (75 + 63 * self.taps)
            tiled = tiles * (15 * self.channels + TILE * finish) + bool(alone) * slow_finish * alone
            return _CALL + self.channels + (tiles + bool(alone)) * tile + tiled
        copy = 11 * self.in_channels if self.in_channels % 4 else 6 * self.in_channels // 4
        gather = 30 + 9 * self.size_y + self.taps * (15 + copy)
        tile = groups * (85 + 41 * self.length) + 15 * self.channels + TILE * finish
        single = groups * (45 + 55 * self.length // 4) + slow_finish
        return _CALL + count * gather + tiles * tile + alone * single

    def _per_pixel(self) -> int:
        if self.kind <= networks.MEAN:
            return 15 + self.out_channels * (40 + 14 * self.size_y + 10 * self.taps)
        if self.kind == networks.SOFTMAX:
            return 150 + 40 * self.out_channels
        return self.out_channels * _ELEMENTWISE[self.kind]


_CALL = 150
_ELEMENTWISE = {networks.ADD: 30, networks.LOOKUP: 9, networks.QUANTIZE: 110}
_FINISH = {
    networks.CONVOLVE: 16,
    networks.DENSE: 35,
    networks.ACCUMULATE: 0,
    networks.DEPTHWISE: 16,
}


def whole_words(count: int) -> int:
    """Round a count of bytes up to a multiple of four."""
    return -(-count // 4) * 4
