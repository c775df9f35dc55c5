"""Sizes the arena to what the board can spare."""

import gc

from .memory import Memory

_HEADROOM_BYTES = 8192  # For the short-lived objects of each received frame.
_SYSTEM_BYTES = 24576  # For Wi-Fi's packets and a socket, which fail in odd ways without it.
_STEP_BYTES = 4096


def largest_memory(wanted: int) -> Memory:
    """Allocate up to `wanted` bytes of arena. The radio must have taken its own memory first."""
    gc.collect()
    size = min(wanted, gc.mem_free())
    while size > 0:
        memory = _attempt(size)
        if memory is not None:
            return memory
        gc.collect()
        size -= max(_STEP_BYTES, size // 16)
    raise MemoryError("no room for shards")


def _attempt(size: int) -> "Memory | None":
    try:
        memory = Memory(size)
    except MemoryError:
        return None
    gc.collect()
    return memory if gc.mem_free() >= _HEADROOM_BYTES and _system_has_room() else None


def _system_has_room() -> bool:
    """On an ESP32, Python's heap grows out of the system's, and can take all of it."""
    try:
        import esp32
    except ImportError:
        return True
    return sum(region[1] for region in esp32.idf_heap_info(esp32.HEAP_DATA)) >= _SYSTEM_BYTES
