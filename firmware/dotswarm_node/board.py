"""Start-up and the main loop under MicroPython: the only place where the node meets I/O."""

import gc
import json
import os
import sys
import time

from dotswarm_protocol import frames

from .memory import Memory
from .node import Node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .interfaces import Link

CONFIG_VERSION = 1
DEFAULT_RAM = 65536
CONFIG_FILE = "dotswarm.json"
_FIRST_ARENA_BYTES = 4096
_RESTART_SECONDS = 3
# An ESP32's wait ends on a 10 ms tick, not when a frame comes. So after work, it keeps looking.
_SPIN_MS = 20 if sys.platform == "esp32" else 0


class Machine:
    def __init__(self) -> None:
        # "Generic ESP32 module with ESP32C3" on a board; the unix port names its compiler.
        words = sys.implementation._machine.split(" with ")
        self.chip = words[-1][:32] if len(words) > 1 else sys.platform
        self.runtime = "MicroPython {}.{}.{}".format(*sys.implementation.version)
        self.boot = int.from_bytes(os.urandom(2), "little") or 1

    def micros(self) -> int:
        return time.ticks_us()  # type: ignore[return-value]

    def pause(self, micros: int) -> None:
        time.sleep_us(micros)

    def collect(self) -> None:
        gc.collect()

    def free_heap(self) -> int:
        gc.collect()
        return gc.mem_free()


class Board:
    """A node on its link."""

    def __init__(self, config: "dict[str, Any]") -> None:
        if config.get("version") != CONFIG_VERSION:
            raise ValueError("the configuration is not of version 1")
        name = config["name"]
        if not 0 < len(name.encode()) <= frames.MAX_NAME_BYTES or "\0" in name:
            raise ValueError("a board's name takes 1 to 32 bytes")
        from . import heap, roles

        ram, has_tls = config.get("ram", DEFAULT_RAM), bool(config[config["link"]].get("authority"))
        has_radio = config["link"] != "serial" or "gateway" in config.get("roles", ())
        self._pin = heap.grow_heap(ram, has_radio, has_tls)
        # The vectors need one piece of heap, which loading more code would break up.
        memory = Memory(min(ram, _FIRST_ARENA_BYTES))
        role_names = config.get("roles", roles.DEFAULT)
        role_classes = roles.load(role_names)
        module = __import__("dotswarm_node.links." + config["link"], None, None, ("open_link",))
        self.link: Link = module.open_link(config[config["link"]], frames.address_of(name))
        self.node = Node(config, Machine(), self.link.outbox, memory, None, role_classes)
        self.node.line_counts = getattr(self.link, "counts", self.node.line_counts)
        self.link.set_will(bytes(self.link.outbox[: self.node.goodbye()]))
        _unload("dotswarm_node.kernels", "selftest")
        _unload("dotswarm_node", "roles")
        if "store" in role_names:
            heap.grow_arena(memory, ram, has_tls)
        _unload("dotswarm_node", "heap")
        self._spin_ms: int = config.get("spin_ms", _SPIN_MS)
        self._announced = 0  # The link's count of connections at our last unasked HELLO.

    def turn(self) -> bool:
        """Handle one frame or do one step of work; say whether there was anything to do."""
        link, node = self.link, self.node
        frame = link.receive()
        if frame is not None:
            size = node.receive(frame)
        elif not link.ready():
            return False
        elif self._announced != link.connections:
            self._announced = link.connections
            node.reconnects = link.connections - 1
            print("dotswarm: hello from", node.name)  # `flash` waits for this line.
            size = node.hello()
        else:
            size = node.step()
        if size:
            link.send(size)
        return size > 0 or frame is not None

    def serve(self, watchdog: "Any" = None) -> None:
        worked_at = time.ticks_ms()
        while True:
            if watchdog:
                watchdog.feed()
            if self.turn():
                worked_at = time.ticks_ms()
            elif self.node.wake_in:
                time.sleep_us(min(self.node.wake_in, 1000))
            elif not 0 <= time.ticks_diff(time.ticks_ms(), worked_at) < self._spin_ms:
                self.link.wait()


def main() -> None:
    """Serve until Ctrl-C, which leads to the REPL. An error or a hang restarts the board."""
    import machine

    try:
        config = read_config(CONFIG_FILE)
        watchdog = machine.WDT(timeout=int(1000 * config.get("watchdog_s", 30)))
        Board(config).serve(watchdog)
    except Exception as error:
        sys.print_exception(error)
        time.sleep(_RESTART_SECONDS)
        machine.reset()
    finally:
        machine.WDT(timeout=86_400_000)  # It cannot be stopped, but `flash` needs only a day.


def read_config(path: str) -> "dict[str, Any]":
    with open(path) as file:
        return json.load(file)


def _unload(package: str, module: str) -> None:
    """Give back the heap of code that only start-up needs."""
    del sys.modules[package + "." + module]
    delattr(sys.modules[package], module)
