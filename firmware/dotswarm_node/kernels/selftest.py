"""Tests and times the kernels at boot. A board unloads this module afterwards."""

import struct
from array import array
from binascii import crc32
from hashlib import sha256

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..interfaces import Kernels, Platform
    from ..memory import Memory

# So that each of a kernel's loops and tiles runs, with rows at every alignment.
_ROWS, _COLUMNS, _BATCH = 5, 16 + 4 + 3, 5
_TIMED_COLUMNS = 128
_TIMED_ROWS = 32
_TIMED_CALLS = 4


def choose(candidates: "Iterable[Kernels] | None") -> "Kernels":
    """Return the first kernels that give the right answers."""
    for kernels in _installed() if candidates is None else candidates:
        mark = getattr(kernels, "mark", lambda text: None)  # Only machine code has a crash mark.
        try:
            mark(kernels.NAME)  # `multiply` clears the mark, so the other kernels run before it.
            if _frames_pass(kernels) and _passes(kernels, 1) and _passes(kernels, 2):
                return kernels
        finally:
            mark("")
        print("dotswarm:", kernels.NAME, "kernels failed the self-test")
    raise RuntimeError("no kernel passed the self-test")


def measure_speed(kernels: "Kernels", platform: "Platform", memory: "Memory") -> int:
    """Time `multiply`, in multiply-accumulates a millisecond. The arena must have no shard yet.

    The time of a call on one row is taken off, since a call's own cost varies with the heap.
    """
    columns = min(_TIMED_COLUMNS, len(memory.arena))
    rows = min(_TIMED_ROWS, len(memory.arena) // columns)
    whole, one = (_time(kernels, platform, memory, count, columns) for count in (rows, 1))
    if 4 * (whole - one) > whole:  # Otherwise the clock is too coarse, or the arena too small.
        rows, whole = rows - 1, whole - one
    return max(1, rows * columns * 1000 // max(1, whole))


def _time(
    kernels: "Kernels", platform: "Platform", memory: "Memory", rows: int, columns: int
) -> int:
    """Return the least microseconds that `multiply` takes on so many rows."""
    out, vectors = memoryview(bytearray(4 * rows)), memory.vectors
    best = 0x3FFFFFFF  # The radio's own work can interrupt any one call.
    for _ in range(_TIMED_CALLS):
        start = platform.micros()
        kernels.multiply(memory.arena, vectors, out, vectors, 0, 0, 0, rows, columns, 1, 1)
        best = min(best, (platform.micros() - start) & 0x3FFFFFFF)
    return best


def _installed() -> "Iterable[Kernels]":
    """Yield the board's kernels, fastest first. Each is loaded only if those before it fail."""
    for name in ("machine_code", "viper", "portable"):
        try:
            yield __import__("dotswarm_node.kernels." + name, None, None, ("NAME",))
        except (ImportError, ValueError, SyntaxError, MemoryError, AttributeError) as error:
            # No build for this processor, one for another, or a port without viper or an RTC.
            print("dotswarm: no", name, "kernels:", error)


def _passes(kernels: "Kernels", width: int) -> bool:
    half = 1 << 8 * width - 1
    size = 3 - width  # Of a vector's entry, so that each width of `widen` runs too.
    matrix = [_sample(i, half) for i in range(_ROWS * _COLUMNS)]
    batch = [_sample(3 * i, 1 << 8 * size - 1) for i in range(_BATCH * _COLUMNS)]
    starts = range(0, len(batch), _COLUMNS)
    expected = [
        sum(matrix[row + i] * batch[first + i] for i in range(_COLUMNS))
        for first in starts
        for row in range(0, len(matrix), _COLUMNS)
    ]

    stored = [entry + 0x80 * (width == 1) for entry in [0] + matrix]
    entries = memoryview(struct.pack(f"<{len(stored)}{'B' if width == 1 else 'h'}", *stored))
    vectors = array("i", range(1 + len(batch)))
    sums = array("i", range(_BATCH))
    body = struct.pack(f"<B{len(expected)}i", 0, *expected)
    out = memoryview(bytearray(len(body)))
    data = memoryview(struct.pack(f"<{len(batch)}{'b' if size == 1 else 'h'}", *batch))
    kernels.widen(vectors, 0, data, len(batch), size)
    kernels.add_up(vectors, sums, _COLUMNS, _BATCH)
    kernels.widen(vectors, 1, data, len(batch), size)
    kernels.multiply(entries, vectors, out, sums, width, 1, 1, _ROWS, _COLUMNS, width, _BATCH)
    return bytes(out) == body


def _frames_pass(kernels: "Kernels") -> bool:
    if hasattr(kernels, "discard"):  # It gives no result, but must not crash.
        hashed = sha256()
        kernels.discard(hashed, hashed.digest())
    out, body = memoryview(bytearray(struct.pack("<Biii", 0, -300, 2, 0))), b"\x0a\xd4\x0a\x00\xff"
    if kernels.pack(out, 1, 2) != 4:
        return False
    out[4] = 0xFF
    out = out[: kernels.seal(out, 5)]
    if bytes(out) != body + struct.pack("<I", crc32(body)) or not kernels.is_intact(out):
        return False
    out[0] = 0
    return not kernels.is_intact(out)


def _sample(index: int, half: int) -> int:
    """Return a value in [-half, half), often one of the two ends."""
    return (-half, half - 1, index * 7919 % (2 * half) - half, -1)[index % 4]
