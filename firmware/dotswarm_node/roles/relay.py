"""The relay role: repeats frames, on ESP-NOW, for boards that the gateway cannot reach.

A frame between the relay and such a far board has FLAG_RELAYED. The relay sets the flag on the
host's frames and clears it on the far boards', so that no frame is repeated in a loop.
"""

from dotswarm_protocol import frames, messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..interfaces import Handler
    from ..node import Node

_MOST_FAR_BOARDS = 32
_QUEUE_BYTES = 4096


class Relay:
    """Queues frames to and from the boards beyond the gateway's reach, and repeats them."""

    name = "relay"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._far_boards: set[int] = set()
        self._queue: list[bytes] = []
        # The combiner role's hook: takes a repeated frame's length, and the count of far boards.
        self.on_repeat: Callable[[int, int], None] | None = None
        self.handlers: dict[int, Handler] = {}
        node.forward = self._forward

    def reset(self) -> None:
        """Do nothing, as this role keeps nothing for a run."""
        pass

    def step(self) -> int:
        """Repeat the oldest queued frame, with FLAG_RELAYED inverted."""
        if not self._queue:
            return 0
        frame, buffer = self._queue.pop(0), self._node.buffer
        buffer[: len(frame)][:] = frame  # See `messages.pack`.
        buffer[1] ^= frames.FLAG_RELAYED
        size = frames.seal(buffer, len(frame) - frames.CHECKSUM_BYTES)
        if self.on_repeat is not None:
            self.on_repeat(size, len(self._far_boards))
        return size

    def _forward(self, frame: memoryview, destination: int) -> None:
        source, wanted = frames.source_of(frame), frame[1] & frames.FLAG_RELAYED > 0
        if (self._node.route and self._node.route.is_far) or len(frame) > len(self._node.buffer):
            return
        if source:
            if not wanted:
                self._far_boards.discard(source)
            elif len(self._far_boards) < _MOST_FAR_BOARDS:
                self._far_boards.add(source)
        elif destination == frames.EVERYONE:
            wanted = bool(self._far_boards) or frame[2] == messages.DISCOVER
        else:
            # The gateway sends a relay only the frames of far boards, and of those that it cannot
            # place. So a relay that has restarted, and knows no far board, still serves them.
            wanted = True
        if wanted and sum(map(len, self._queue)) < _QUEUE_BYTES:
            self._queue.append(bytes(frame))
