"""A stand-in for MicroPython's `esp32` module, which reports on the system heap.

As on a chip, that heap pays for Python's, for native code, and for what the network allocates.
"""

import gc
import os
import sys

from world import world

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HEAP_DATA = 4
_FIRST_HEAP = 56 * 1024
_PLENTY = 1 << 28
# A socket takes 4 to 7 kB (MicroPython's issue 8940). The other two are estimates.
_JOINING, _MDNS, _SOCKET = 4000, 6000, 7000

if world.get("chip") == "ESP32":
    raw_temperature = None  # Only its presence is simulated.


class _SystemHeap:
    """The bytes that each user of the system's heap has taken."""

    def __init__(self) -> None:
        self._python = _FIRST_HEAP
        self._native: dict[str, int] = {}  # By module. It is never freed.
        self._mdns = 0  # It starts with the first address, and never stops.

    def taken(self) -> int:
        """Return the bytes in use."""
        return self._for_python() + self._for_native_code() + self._for_network()

    def _for_python(self) -> int:
        if gc.mem_alloc() > self._python:
            gc.collect()  # The heap grows only if that does not help.
        self._python = _FIRST_HEAP
        while self._python < gc.mem_alloc():  # It doubles, as in py/gc.c.
            self._python *= 2
        return self._python

    def _for_native_code(self) -> int:
        for name, module in sys.modules.items():
            if name.startswith("dotswarm_node.kernels.viper") and name not in self._native:
                self._native[name] = os.stat(str(module.__file__))[6]
        return sum(self._native.values())

    def _for_network(self) -> int:
        network: Any = sys.modules.get("network")
        sockets: Any = sys.modules.get("socket")
        has_joined = bool(network and network.station.associated)
        if has_joined:
            self._mdns = _MDNS
        count = sockets.count_open() if sockets else 0
        return self._mdns + (_JOINING if has_joined else 0) + count * _SOCKET


_heap = _SystemHeap()


def idf_heap_info(capabilities: int) -> "list[tuple[int, int, int, int]]":
    """Return each region's size, free bytes, largest free block and lowest free bytes."""
    total = world.get("system_heap", _PLENTY)
    free = total if total == _PLENTY else max(0, total - _heap.taken())
    return [(total, free, free, free)]
