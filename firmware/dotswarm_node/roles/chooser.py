"""The chooser role: the board, and not the host, chooses its coefficients for coded shuffles.

Each entry of a shuffle table adds a multicast row to a parity row, or subtracts it. This role draws
those signs, writes them into the table for the mixer role, and tells the host.
"""

import struct
from hashlib import sha256

from dotswarm_protocol import choosing, messages, mixing

from ..refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..interfaces import Handler
    from ..node import Node


class Chooser:
    """Serves CHOOSE."""

    name = "chooser"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self.handlers: dict[int, Handler] = {choosing.CHOOSE: self._choose}

    def reset(self) -> None:
        """Do nothing, as this role keeps nothing for a run."""

    def step(self) -> int:
        """Return 0, as this role has no steps of its own."""
        return 0

    def _choose(self, fields: "tuple[int, ...]", tail: memoryview) -> memoryview:
        _, table, first, count = fields
        node = self._node
        shard = node.memory.ready_shard(table)
        if count > choosing.MAX_WEIGHTS or (first + count) * mixing.ENTRY_BYTES > shard.size:
            raise RefusalError(messages.MALFORMED, 0)
        # The draw hangs on the number that the board drew at boot. So a late copy of this request
        # cannot change weights that the host has already learnt.
        bits = sha256(struct.pack("<4I", node.address, node.platform.boot, table, first)).digest()
        weights = bytearray(count)
        at = shard.at + (first + 1) * mixing.ENTRY_BYTES - 1  # A weight is its entry's last byte.
        for i in range(count):
            weight = 1 if bits[i >> 3] >> (i & 7) & 1 else 0xFF
            node.memory.arena[at + i * mixing.ENTRY_BYTES] = weights[i] = weight
        return memoryview(weights)
