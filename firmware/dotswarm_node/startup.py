"""Builds a board's node and link from its configuration.

A board unloads this module once it has booted, so code that runs only once belongs here.
"""

import sys

from dotswarm_protocol import frames, messages

from . import heap
from .memory import Memory
from .node import Node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .interfaces import Link, Platform, RoleClass

DEFAULT_ROLES = ["store", "storage", "products", "pooling", "encoder"]


def boot(config: "dict[str, Any]", platform: "Platform") -> "tuple[Link, Node, list[None]]":
    """Return the link, the node, and a list that the caller must keep (see `heap.grow_heap`)."""
    if config.get("version") != 1:
        raise ValueError("the configuration is not of version 1")
    name = config["name"]
    if not 0 < len(name.encode()) <= frames.MAX_NAME_BYTES or "\0" in name:
        raise ValueError("a board's name takes 1 to 32 bytes")
    ram, settings = config.get("ram", 65536), config[config["link"]]
    role_names = config.get("roles", DEFAULT_ROLES)
    has_tls = bool(settings.get("authority"))
    pin = heap.grow_heap(ram, config["link"] != "serial" or "gateway" in role_names, has_tls)
    # The vectors need one piece of heap, which loading more code would break up. The arena starts
    # small, and grows last.
    memory = Memory(min(ram, 4096))
    role_classes = load_roles(role_names)
    module = __import__("dotswarm_node.links." + config["link"], None, None, ("open_link",))
    link = module.open_link(settings, frames.address_of(name))
    node = Node(config, platform, link.outbox, memory, None, role_classes)
    if config["link"] == "serial":
        node.line_counts = link.start(node.kernels)
    link.set_will(bytes(link.outbox[: node.goodbye()]))
    unload()
    if "store" in role_names:
        heap.grow_arena(memory, ram, has_tls)
    return link, node, pin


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
    for name in ("dotswarm_node.kernels.selftest", "dotswarm_node.heap", __name__):
        package, module = name.rsplit(".", 1)
        del sys.modules[name]
        delattr(sys.modules[package], module)
