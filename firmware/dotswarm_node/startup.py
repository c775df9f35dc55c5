"""Builds a board's node and link from its configuration.

A board unloads this module once it has booted, so code that runs only once belongs here.
"""

import gc
import sys

from dotswarm_protocol import frames, messages

from . import heap, quick_mount
from .kernels.families import family
from .memory import Memory
from .node import Node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .interfaces import Link, Platform, RoleClass

DEFAULT_ROLES = ["store", "storage", "products", "pooling", "encoder"]
# The families of kernels (see `kernels.families`) that each role loads.
_KERNEL_FAMILIES = {
    "sparse": ("sparse",),
    "pooling": ("pooling",),
    "trainer": ("training",),
    "alarms": ("alarms",),
    "sensors": ("floats", "features"),
    "gradients": ("gradients",),
    "combiner": ("combining",),
    "network": ("network",),
}
_CODE_BYTES = 65536  # More than any set of roles needs beyond the first heap.
# The free heap needed to load the link, the node, one family of kernels, and one role.
# With less, the heap doubles by itself for a moment, which splits the system's free memory.
_LINK_BYTES, _NODE_BYTES, _FAMILY_BYTES, _ROLE_BYTES = 26624, 21504, 8192, 12288
_SENSORS_BYTES = 17408  # That role has the most modules.
_GARBAGE_BYTES = 2048  # Collecting this often while loading leaves few holes among what stays.


def boot(config: "dict[str, Any]", platform: "Platform") -> "tuple[Link, Node, list[Any], int]":
    """Set a board up. Return its link, its node, the heap's pins (see `heap`) and its size."""
    import uctypes  # Not at the top, as the emulator imports this module.

    if config.get("version") != 1:
        raise ValueError("the configuration is not of version 1")
    name = config["name"]
    if not 0 < len(name.encode()) <= frames.MAX_NAME_BYTES or "\0" in name:
        raise ValueError("a board's name takes 1 to 32 bytes")
    ram, settings = config.get("ram", 65536), config[config["link"]]
    role_names = config.get("roles", DEFAULT_ROLES)
    gc.threshold(_GARBAGE_BYTES)
    memory = Memory(0)
    # Until the real arena exists, the vectors' memory stands in for it, to time the kernels on. A
    # temporary buffer might never be freed, as a stale pointer on the stack would keep it alive.
    timed_bytes = min(ram, heap.LEAST_ARENA_BYTES)
    memory.arena = memoryview(uctypes.bytearray_at(uctypes.addressof(memory.vectors), timed_bytes))
    pins: list[Any] = []
    heap.ensure(_LINK_BYTES, pins)  # An original ESP32's first heap is too small.
    module = __import__("dotswarm_node.links." + config["link"], None, None, ("open_link",))
    link = module.open_link(settings, frames.address_of(name))
    heap.ensure(_NODE_BYTES, pins)
    node = Node(config, platform, link.outbox, memory, None, [])
    if config["link"] == "serial":
        node.line_counts = link.start(node.kernels)
    link.set_will(bytes(link.outbox[: node.goodbye()]))
    memory.arena = memoryview(b"")
    _forget("dotswarm_node.kernels.selftest")
    _forget_constructors(node)
    _forget_constructors(link)

    # Native code and the radio need the system's memory, so they load before the heap takes it.
    for role_name in role_names:
        for kernels in _KERNEL_FAMILIES.get(role_name, ()):
            heap.ensure(_FAMILY_BYTES, pins)
            family(node.kernels, kernels)
    if "gateway" in role_names:
        import network

        network.WLAN(network.WLAN.IF_STA).active(True)
    reserve = heap.SYSTEM_BYTES + (heap.TLS_BYTES if settings.get("authority") else 0)
    heap.grow(min(heap.system_memory()[0] - reserve, ram + ram // 8 + _CODE_BYTES), pins)

    if "update_key" in config:
        heap.ensure(_ROLE_BYTES, pins)
        _add_updates(node)
    for role_name in role_names:
        heap.ensure(_SENSORS_BYTES if role_name == "sensors" else _ROLE_BYTES, pins)
        node.add_role(load_roles([role_name])[0](node))
        _forget_constructors(node.roles[-1])
        del node.roles[-1].handlers  # The node has a copy.
    gc.threshold(-1)
    if config.get("quick_mount"):
        quick_mount.end()
    if "store" in role_names:
        heap.grow_arena(memory, ram, reserve, pins)
    unload()
    return link, node, pins, heap.size_now()


def load_roles(names: "list[str]") -> "list[RoleClass]":
    """Import the class of each role. That of "store" is `roles.store.Store`, and so on."""
    classes = []
    for name in names:
        if name not in messages.ROLES:
            raise ValueError("unknown role: " + name)
        module = __import__("dotswarm_node.roles." + name, None, None, (name,))
        classes.append(getattr(module, name[0].upper() + name[1:]))
    return classes


def unload() -> None:
    """Forget the modules that only booting needs. Each is collected once it has stopped running."""
    for name in ("kernels.selftest", "heap", "quick_mount", "startup"):
        _forget("dotswarm_node." + name)


def _add_updates(node: Node) -> None:
    from .updates.setup import serve_updates

    serve_updates(node)
    for name in ("updates.setup", "updates.switch", "updates"):
        _forget("dotswarm_node." + name)
    _forget("dotswarm_protocol.updating")


def _forget(name: str) -> None:
    package, module = name.rsplit(".", 1)
    if sys.modules.pop(name, None):
        delattr(sys.modules[package], module)


def _forget_constructors(part: object) -> None:
    """Delete `__init__` from the class of `part`, and of each firmware object that it holds.

    This saves heap. It also means that a class with an instance at boot can have no new one later.
    """
    if getattr(type(part), "__module__", "").startswith("dotswarm_"):
        try:
            delattr(type(part), "__init__")
        except AttributeError:
            return  # It has been visited.
        for inner in part.__dict__.values():
            _forget_constructors(inner)
