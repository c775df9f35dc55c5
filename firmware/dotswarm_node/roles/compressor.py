"""Compresses float32 on a board, a message at a time."""

import struct
from array import array

from dotswarm_protocol import floats, rice, varints

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_VALUES = 256
_MOST_APART = 32  # The most values of a message that may miss the grid, and be listed apart.
_APART_AT = 2 + rice.HEADER_BYTES
OUT_BYTES = _APART_AT + 8 * _MOST_APART + 5 + 5 * MAX_VALUES


class Compressor:
    """Rice-codes up to MAX_VALUES float32 values at a time, in buffers that it borrows."""

    def __init__(self, kernels: "Any", wholes: "array[int]", out: memoryview) -> None:
        """Make a compressor. Only `encode` uses MAX_VALUES `wholes`, and OUT_BYTES of `out`."""
        self._kernels, self._wholes, self._out = kernels, wholes, out

    def encode(self, source: memoryview, multiplier: int, exponent: int) -> memoryview:
        """Compress floats on the grid `multiplier × 2^exponent`, and return the payload.

        `dotswarm_protocol.floats` describes a payload. This one is valid until the next call. With
        a multiplier of 0, or if compressing would not help, it has the floats as they are.
        """
        out, count, end = self._out, len(source) // 4, len(self._out)
        most, apart = min(count // 4, _MOST_APART), count
        while multiplier:
            apart = self._kernels.quantize(
                source, self._wholes, out, count, multiplier, exponent, _APART_AT, most
            )
            if apart <= most or multiplier == 1:
                break
            # Too many values missed the grid. One of a plain power of two reaches larger values.
            multiplier, exponent = 1, exponent + len(bin(multiplier)) - len("0b1")
        if apart <= most:
            struct.pack_into("<BBhB", out, 0, floats.RICE, multiplier, exponent, apart)
            head, at = varints.varint(varints.fold(self._wholes[0])), _APART_AT + 8 * apart
            out[at : at + len(head)][:] = head
            end = self._kernels.pack(self._wholes, out, count, at + len(head))
        if end > len(source):
            out[0], end = floats.RAW, 1 + len(source)
            out[1:end][:] = source
        return out[:end]
