"""The relay role: repeats frames, on ESP-NOW, for boards that the gateway cannot reach.

A frame on the far hop is flagged. Only frames from the other hop are repeated, so none goes round.
"""

from dotswarm_protocol import frames, messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..interfaces import Handler
    from ..node import Node

_MOST_WARDS = 32
_QUEUE_BYTES = 4096


class Relay:
    name = "relay"

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._wards: set[int] = set()
        self._queue: list[bytes] = []
        self.handlers: dict[int, Handler] = {}
        node.forward = self._forward

    def reset(self) -> None:
        pass

    def step(self) -> int:
        if not self._queue:
            return 0
        frame, buffer = self._queue.pop(0), self._node.buffer
        buffer[: len(frame)] = frame
        buffer[1] ^= frames.FLAG_RELAYED
        return frames.seal(buffer, len(frame) - frames.CHECKSUM_BYTES)

    def _forward(self, frame: memoryview, destination: int) -> None:
        source, wanted = frames.source_of(frame), frame[1] & frames.FLAG_RELAYED > 0
        if (self._node.hops and self._node.hops.is_far) or len(frame) > len(self._node.buffer):
            return
        if source:
            if not wanted:
                self._wards.discard(source)
            elif len(self._wards) < _MOST_WARDS:
                self._wards.add(source)
        elif destination == frames.EVERYONE:
            wanted = bool(self._wards) or frame[2] == messages.DISCOVER
        else:
            wanted = destination in self._wards
        if wanted and sum(map(len, self._queue)) < _QUEUE_BYTES:
            self._queue.append(bytes(frame))
