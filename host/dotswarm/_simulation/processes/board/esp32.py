"""A stand-in for MicroPython's `esp32` module, which reports on the system heap."""

import gc

from world import world

HEAP_DATA = 4
_FIRST_HEAP = 56 * 1024


def idf_heap_info(capabilities: int) -> "list[tuple[int, int, int, int]]":
    """Return each region's size, free bytes, largest free block and lowest free bytes."""
    total = world.get("system_heap", 1 << 28)
    taken = _FIRST_HEAP
    while taken < gc.mem_alloc():  # It doubles, as in py/gc.c.
        taken *= 2
    free = max(0, total - taken)
    return [(total, free, free, free)]
