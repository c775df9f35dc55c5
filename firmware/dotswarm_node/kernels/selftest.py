"""The check and the timing of the kernels at boot."""

import struct
from array import array
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..interfaces import Kernels, Platform
    from ..memory import Memory

_COLUMNS = 16 + 4 + 3  # So that each of a kernel's loops runs.
_TIMED_COLUMNS = 128
_TIMED_ROWS = 32
_TIMED_CALLS = 4


def choose(candidates: "Iterable[Kernels]") -> "Kernels":
    """Return the first kernels that give the right answers."""
    for kernels in candidates:
        if _passes(kernels, 1) and _passes(kernels, 2):
            return kernels
    raise RuntimeError("no kernel passed the self-test")


def measure_speed(kernels: "Kernels", platform: "Platform", memory: "Memory") -> int:
    """Return multiply-accumulates a millisecond. The arena must hold no shard yet."""
    columns = min(_TIMED_COLUMNS, len(memory.arena))
    rows = min(_TIMED_ROWS, len(memory.arena) // columns)
    out = memoryview(bytearray(4 * rows))
    best = 0x3FFFFFFF  # The radio's own work can interrupt any one call.
    for _ in range(_TIMED_CALLS):
        start = platform.micros()
        kernels.multiply(memory.arena, memory.vectors, out, 0, 0, 0, rows, columns, 1, 0)
        best = min(best, (platform.micros() - start) & 0x3FFFFFFF)
    return max(1, rows * columns * 1000 // max(1, best))


def _passes(kernels: "Kernels", width: int) -> bool:
    half = 1 << 8 * width - 1
    limit = 0x8000 if width == 1 else 0x400
    rows = [[_sample(i + 5 * row, half) for i in range(_COLUMNS)] for row in range(2)]
    vector = [_sample(3 * i, limit) for i in range(_COLUMNS)]
    expected = [sum(row[i] * vector[i] for i in range(_COLUMNS)) for row in rows]

    stored = [entry + half for entry in [0] + rows[0] + rows[1]]
    entries = struct.pack(f"<{len(stored)}{'B' if width == 1 else 'H'}", *stored)
    vectors = array("i", range(1 + _COLUMNS))
    out = memoryview(bytearray(13))
    kernels.widen(vectors, 1, memoryview(struct.pack(f"<{_COLUMNS}h", *vector)), _COLUMNS)
    kernels.multiply(
        memoryview(entries), vectors, out, width, 1, 1, 2, _COLUMNS, width, sum(vector)
    )
    size = kernels.seal(out, 9)
    body = struct.pack("<Bii", 0, *expected)
    return bytes(out[:size]) == body + struct.pack("<I", crc32(body))


def _sample(index: int, half: int) -> int:
    """Return a value in [-half, half), often one of the two ends."""
    return (-half, half - 1, index * 7919 % (2 * half) - half, -1)[index % 4]
