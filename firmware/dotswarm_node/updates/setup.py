"""Has a node serve updates, at boot. Only the handlers stay in RAM, and not their modules."""

import os
import struct
import sys
from hashlib import sha256

from dotswarm_protocol import messages, updating

from .switch import handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..node import Node


def serve_updates(node: "Node") -> None:
    """Draw this boot's nonce, sign the board's status, and give the node its handlers."""
    config, phase, free, state = node.config, updating.RUNNING, 0, "receive"
    key = bytes.fromhex(config["update_key"])
    key += bytes(64 - len(key))
    inner, outer = bytes(byte ^ 0x36 for byte in key), bytes(byte ^ 0x5C for byte in key)

    def tag(kind: int, start: bytes, data: "bytes | memoryview" = b"") -> bytes:
        hashed = sha256(inner + bytes([kind]) + start)
        hashed.update(data)
        return sha256(outer + hashed.digest()).digest()[: updating.TAG_BYTES]

    nonce, root = os.urandom(updating.TAG_BYTES), config.get("quick_mount") or "."
    if launch := config.get("launch"):
        from .installer import Installer

        is_trial, postpone_reset = launch
        node.handlers.update(Installer(nonce, tag, is_trial, postpone_reset).handlers)
        if is_trial:
            phase, state = updating.ON_TRIAL, "trying"
        else:
            facts = os.statvfs(root)
            phase, state, free = updating.RECEIVING, "receiving", min(facts[1] * facts[4], 1 << 29)
    package: Any = sys.modules["dotswarm_node"]
    status = struct.pack(
        updating.STATUS,
        updating.VERSION,
        phase,
        "sensors" in config.get("roles", ()) and "module" in config["sensors"],
        sys.implementation._mpy,
        free,
        _read(package.__path__ + "/build"),
        nonce,
    ) + _read(root + "/" + updating.FOLDER + "/cause")
    node.handlers[updating.UPDATE] = handler(
        status + tag(messages.REPLY, status), sha256(tag(updating.UPDATE, nonce)).digest(), state
    )


def _read(path: str) -> bytes:
    """Return the start of a file, or nothing if it is missing."""
    try:
        with open(path, "rb") as file:
            return file.read(updating.CAUSE_BYTES)
    except OSError:
        return b""
