"""Sizes Python's heap and the arena of shards, at boot, to what the board can spare.

On an ESP32, Python's heap grows by taking memory from the system's (ESP-IDF's) heap. It at least
doubles each time, or takes the largest free block, and that can starve Wi-Fi. To grow it by less,
this module first occupies the rest of that block with the stack of a waiting thread.

MicroPython gives an added area back once it is empty, so `pins` keeps a small object in each.
"""

import gc
import struct
import time

from .memory import Memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SYSTEM_BYTES = 40_000  # For Wi-Fi's packets and a socket, which fail in odd ways without it.
TLS_BYTES = 36864  # At the peak of a handshake, which has not happened yet.
LEAST_ARENA_BYTES = 4096
# The heap left free for shards' records and short-lived objects. Unloading `startup` frees more.
_HEADROOM_BYTES = 3072
_PIECE_BYTES = 2048  # So much of the headroom is in one piece.
_LEAST_GROWTH_BYTES = 6144
_GROWTH_OVERHEAD_BYTES = 2048  # Or a fortieth, if that is more: py/gc.c adds it for its tables.
_MOST_TRIES = 32
_PSRAM_BYTES = 524288  # No chip has so large a block of its own.


def system_memory() -> "tuple[int, int]":
    """Return the system's free bytes and its largest free block, or zeros if this is no ESP32."""
    try:
        import esp32
    except ImportError:
        return 0, 0
    regions = esp32.idf_heap_info(esp32.HEAP_DATA)
    return sum(region[1] for region in regions), max(region[2] for region in regions)


def grow(size: int, pins: "list[Any]") -> None:
    """Add one area of at most `size` bytes to Python's heap. It stays while `pins` is kept."""
    gc.collect()
    free, largest = system_memory()
    size, doubled = min(size, largest), size_now()
    if size < _LEAST_GROWTH_BYTES:
        return
    locks: list[Any] = []
    most_locks = 4 if largest < _PSRAM_BYTES else 0  # No stack fits PSRAM, which can bear doubling.
    try:
        # A thread's stack may come from a smaller block, and then another is needed.
        while size < min(largest, doubled + doubled // 32) and len(locks) < most_locks:
            locks.append(_hold(largest - size))
            free, largest = system_memory()
        # Fill the heap until it grows. Unlike a buffer, a list can then shrink in place.
        piece = min(size, largest)
        piece -= max(_GROWTH_OVERHEAD_BYTES, piece // 39) + 64
        pieces: list[list[Any]] = []
        while system_memory()[0] > free - piece and len(pieces) < _MOST_TRIES:
            pieces.append([None] * (piece // struct.calcsize("P")))
        pins.append(pieces[-1])
        for each in pieces:
            each.clear()
        pins[-1].extend(range(8))  # The collector frees an area that uses only its first 16 bytes.
    except (MemoryError, OSError):
        pass  # The heap will grow by itself when it must.
    for lock in locks:
        lock.release()
        time.sleep_ms(20)  # The system's idle task frees the stack.


def ensure(size: int, pins: "list[Any]") -> None:
    """Grow the heap a little if it has under `size` bytes free, even if Wi-Fi then has less."""
    gc.collect()
    if (missing := size - _own_free()) > 0:
        grow(max(missing, LEAST_ARENA_BYTES + _PIECE_BYTES) + _GROWTH_OVERHEAD_BYTES, pins)


def grow_arena(memory: Memory, wanted: int, reserve: int, pins: "list[Any]") -> None:
    """Allocate an arena of up to `wanted` bytes, leaving heap headroom and a system `reserve`."""
    least = min(wanted, LEAST_ARENA_BYTES)
    ensure(least + _HEADROOM_BYTES, pins)
    gc.collect()
    # A collection scans the whole arena, so a large one gets the room that makes them rare.
    free = _own_free()
    size = min(wanted, free - max(_HEADROOM_BYTES, free // 32))
    # If the system is short already, the arena can still have what Python holds.
    reserve = min(reserve, system_memory()[0]) - _PIECE_BYTES
    while size > least and not _try(memory, size & ~3, reserve):
        gc.collect()
        size -= max(256, size // 64)
    if size <= least and not _try(memory, least & ~3, reserve):
        # The free heap is in pieces. Left to itself, it would grow by all that the system has.
        grow(LEAST_ARENA_BYTES + _PIECE_BYTES + _GROWTH_OVERHEAD_BYTES, pins)
        memory.arena = memoryview(bytearray(least & ~3))


def size_now() -> int:
    """Return the heap's size, used or free."""
    return gc.mem_alloc() + _own_free()


def _own_free() -> int:
    """Return the heap's free bytes. `gc.mem_free` would add the system's largest free block."""
    free, largest = gc.mem_free(), system_memory()[1]
    return free - largest if free > largest else free


def _hold(size: int) -> "Any":
    """Take about `size` bytes from the system, until the returned lock is released."""
    import _thread

    lock = _thread.allocate_lock()
    lock.acquire()
    usual = _thread.stack_size(size)
    try:
        _thread.start_new_thread(lock.acquire, ())
    finally:
        _thread.stack_size(usual)
    return lock


def _try(memory: Memory, size: int, reserve: int) -> bool:
    """Replace the arena with one of `size` bytes, if that leaves enough; say whether it did."""
    headroom: list[None] = []
    try:
        # The headroom goes first, so that a search for free blocks seldom has to cross the arena.
        headroom = [None] * (_PIECE_BYTES // struct.calcsize("P"))
        arena = bytearray(size)
    except MemoryError:
        return False
    finally:
        headroom.clear()  # This frees it, even if a stale pointer on the stack keeps the list.
    if system_memory()[0] < reserve:
        return False
    memory.arena = memoryview(arena)
    return True
