"""Sizes Python's heap and the arena of shards, at boot, to what the board can spare.

On an ESP32, Python's heap grows out of the system's. It at least doubles each time, or takes the
largest block that is left, and `gc.mem_free` counts that block as its own. So the only way to know
what fits is to allocate it, and then see what the system still has.
"""

import gc
import struct

from .memory import Memory

_HEADROOM_BYTES = 8192  # For the short-lived objects of each received frame.
_SYSTEM_BYTES = 24576  # For Wi-Fi's packets and a socket, which fail in odd ways without it.
_TLS_BYTES = 36864  # At the peak of a handshake, which has not happened yet.
_CODE_BYTES = 65536  # More than any set of roles needs beyond the first heap.
_STEP_BYTES = 4096


def grow_heap(ram: int, has_radio: bool, has_tls: bool) -> "list[None]":
    """Grow Python's heap by all that the system can spare, in one piece.

    Left to double by itself, the heap would put the rest out of reach. The caller must keep the
    returned list, which stops that piece from being given back.
    """
    try:
        import esp32
    except ImportError:
        return []
    if has_radio:
        import network

        network.WLAN(network.WLAN.IF_STA).active(True)  # So that Wi-Fi has its memory first.
    largest = max(region[2] for region in esp32.idf_heap_info(esp32.HEAP_DATA))
    size = min(largest, _system_free() - _reserve(has_tls), ram + _CODE_BYTES)
    try:
        # The collector's tables take a fortieth. Unlike a buffer, a list can shrink in place.
        pin = [None] * ((size - size // 32 - 1024) // struct.calcsize("P"))
    except MemoryError:
        return []
    pin.clear()
    return pin


def grow_arena(memory: Memory, wanted: int, has_tls: bool) -> None:
    """Enlarge an empty arena towards `wanted` bytes, once all else has its memory."""
    gc.collect()
    size = min(wanted, gc.mem_free())
    # If the system is short already, the arena can still have what Python holds.
    reserve = min(_reserve(has_tls), _system_free()) - _STEP_BYTES
    while size > len(memory.arena) and not _try(memory, size & ~3, reserve):
        gc.collect()
        size -= max(_STEP_BYTES, size // 16)


def _reserve(has_tls: bool) -> int:
    """Return the bytes that the system must keep for itself."""
    return _SYSTEM_BYTES + _TLS_BYTES * has_tls


def _try(memory: Memory, size: int, reserve: int) -> bool:
    """Replace the arena with one of `size` bytes, if that leaves enough; say whether it did."""
    try:
        arena, _headroom = bytearray(size), bytearray(_HEADROOM_BYTES)
    except MemoryError:
        return False
    if _system_free() < reserve:
        return False
    memory.arena = memoryview(arena)
    return True


def _system_free() -> int:
    try:
        import esp32
    except ImportError:
        return _SYSTEM_BYTES
    return sum(region[1] for region in esp32.idf_heap_info(esp32.HEAP_DATA))
