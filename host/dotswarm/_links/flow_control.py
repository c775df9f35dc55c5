"""Flow control towards one board's input ring, as `dotswarm_protocol.line` describes it."""

import math
from collections import deque

from dotswarm_protocol import line

_PROBE_SECONDS = 0.25
_STALL_SECONDS = 1.0
_BEAT_SECONDS = 0.2
_FRESH_SECONDS = 0.3  # No board restarts so fast.
_MAX_PENDING_BYTES = 65536
_USB_CHUNK_BYTES = 512  # A chip's own USB holds bytes back when its ring is full, and loses none.


class FlowControl:
    """Paces the bytes sent to a board, so that its input ring never overflows.

    Each chunk ends with a marker, which the board echoes. The line starts stalled: until a marker
    is echoed, nothing but that marker is sent.

    While `is_raised`, the line's rate is one that the board forgets when it restarts or hears
    nothing. So an idle line carries markers too. On a bridge, frames then go only soon after an
    echo: at the wrong rate they could read as Ctrl-C, which a lone marker cannot.
    """

    def __init__(self, is_raised: bool, is_usb: bool) -> None:
        self.stalled = True
        self._is_raised = is_raised
        self._chunk_bytes = _USB_CHUNK_BYTES if is_raised and is_usb else line.CHUNK_BYTES
        self._fresh_seconds = math.inf if is_usb else _FRESH_SECONDS
        self._pending = bytearray()
        self._marker = line.FIRST_MARKER  # The last one used.
        self._unanswered = deque([self._marker])
        self._moved_at = self._probed_at = self.echoed_at = -math.inf

    def idle(self) -> bool:
        """Say whether the board has confirmed every byte, or has stopped reading."""
        return self.stalled or not (self._pending or self._unanswered)

    def add(self, data: bytes | bytearray) -> None:
        """Queue a frame, or drop it if the board is not reading; the master will ask again."""
        if not self.stalled and len(self._pending) < _MAX_PENDING_BYTES:
            self._pending += data

    def echo(self, marker: int, now: float) -> None:
        """Record that the board echoed a marker, which confirms every chunk up to it."""
        while marker in self._unanswered:
            self._unanswered.popleft()
            self.stalled, self._moved_at, self.echoed_at = False, now, now

    def take(self, now: float) -> bytes:
        """Return the bytes that may be written now."""
        if not self._unanswered:
            self._moved_at = now
        elif now >= self._moved_at + _STALL_SECONDS:
            self.stalled = True
            self._pending.clear()
        out = bytearray()
        quiet = now - self.echoed_at if self._is_raised else 0
        is_fresh = quiet < self._fresh_seconds
        while self._pending and len(self._unanswered) < line.CHUNKS and is_fresh:
            out += self._pending[: self._chunk_bytes - 1]
            del self._pending[: self._chunk_bytes - 1]
            out.append(self._next_marker())
        if not self._unanswered and quiet >= _BEAT_SECONDS:
            out.append(self._next_marker())
        # The last marker or its echo may be lost, as when the board restarts.
        if self._unanswered and now >= max(self._moved_at, self._probed_at) + _PROBE_SECONDS:
            self._probed_at = now
            out.append(self._marker)
        return bytes(out)

    def _next_marker(self) -> int:
        self._marker = line.FIRST_MARKER + (self._marker + 1 - line.FIRST_MARKER) % line.MARKERS
        self._unanswered.append(self._marker)
        return self._marker
