"""The combiner role: a relay follows the results that it passes on with their sum.

If the gateway misses one of those frames, the host works it out from the others and the sum,
without asking again. The relay chooses what goes into a sum: whichever results it has heard.
"""

from dotswarm_protocol import combining, frames, messages

from ..kernels.families import family

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..interfaces import Handler
    from ..node import Node

_QUIET_US = 20_000  # A sum that waits this long for its next frame is sent as it is.
_NAME_BYTES = frames.CHECKSUM_BYTES  # A frame is named by its checksum.


class Combiner:
    """Adds up the RESULTs that the relay role repeats. That role must be listed before it."""

    name = "combiner"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._kernels = family(node.kernels, "combining")
        self._names = memoryview(bytearray(_NAME_BYTES * combining.MAX_FRAMES))
        room = messages.tail_room(combining.COMBINATION, len(node.outbox)) - len(self._names)
        self._sum = memoryview(bytearray(room))
        self._count = self._size = self._longest = 0
        self._added_at = self._wait = 0  # The sum is due `_wait` µs after its last frame.
        self.handlers: dict[int, Handler] = {}
        node.role("relay").on_repeat = self._add

    def reset(self) -> None:
        """Do nothing, as this role keeps nothing for a run."""

    def step(self) -> int:
        """Write the sum as a COMBINATION, if it is due; return where the frame ends, or 0."""
        if not self._count:
            return 0
        node, longest = self._node, self._longest
        left = self._wait - (node.platform.micros() - self._added_at & frames.ID_MASK)
        if left > 0:
            node.wake_in = left
            return 0
        names = self._names[: _NAME_BYTES * self._count]
        at = node.write(combining.COMBINATION, (self._count, self._size), names)
        node.outbox[at : at + longest][:] = self._sum[:longest]  # See `messages.pack`.
        self._kernels.add(self._sum, self._sum, longest)  # Anything plus itself is zero.
        self._count = self._size = self._longest = 0
        return at + longest

    def _add(self, size: int, far_boards: int) -> None:
        """Add the frame in the node's buffer to the sum, if it is a RESULT and there is room."""
        frame, size = self._node.buffer, size - frames.CHECKSUM_BYTES
        is_full = size > len(self._sum) or self._count == combining.MAX_FRAMES
        if frame[frames.KIND_AT] != messages.RESULT or is_full:
            return
        self._kernels.add(self._sum, frame, size)
        for i in range(_NAME_BYTES):
            self._names[_NAME_BYTES * self._count + i] = frame[size + i]
        self._count += 1
        self._size ^= size
        self._longest = max(self._longest, size)
        self._added_at = self._node.platform.micros()
        # A frame from each far board makes a sum. A sum of one frame would only repeat it.
        is_due = self._count >= min(max(2, far_boards), combining.MAX_FRAMES)
        self._wait = 0 if is_due else _QUIET_US
