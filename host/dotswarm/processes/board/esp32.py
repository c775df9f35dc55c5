"""A stand-in for the ESP32 port's view of the system heap, out of which Python's grows."""

import gc

from world import world

HEAP_DATA = 4


def idf_heap_info(capabilities: int) -> "list[tuple[int, int, int, int]]":
    """Return each region's size, free bytes, largest free block and lowest free bytes."""
    total = world.get("system_heap", 1 << 28)
    free = max(0, total - gc.mem_alloc())
    return [(total, free, free, free)]
