"""Works out a lost frame of results from a relay's COMBINATION, and the other frames in its sum."""

from typing import Any

from dotswarm_protocol import frames, messages

_KEPT_FRAMES = 256  # A sum follows its frames closely, even where several relays take turns.
_NAME_BYTES = frames.CHECKSUM_BYTES  # A frame is named by its checksum.


class RecentResults:
    """The last RESULT frames that reached the host, by their checksums."""

    def __init__(self) -> None:
        self._frames: dict[bytes, bytes] = {}

    def add(self, frame: bytes) -> None:
        """Keep a frame, in place of the oldest."""
        self._frames[frame[-_NAME_BYTES:]] = frame
        if len(self._frames) > _KEPT_FRAMES:
            del self._frames[next(iter(self._frames))]

    def recover(self, fields: Any, tail: memoryview) -> bytes | None:
        """Return the frame of a COMBINATION that has not come, if that is exactly one.

        Its checksum and signature are its board's own, and are still to be checked.

        Raises:
            FrameError: The sum does not leave a RESULT.
        """
        end = _NAME_BYTES * fields.count
        names = [bytes(tail[at : at + _NAME_BYTES]) for at in range(0, end, _NAME_BYTES)]
        lost = [name for name in names if name not in self._frames]
        if len(lost) != 1:
            return None
        total, size = int.from_bytes(tail[end:], "little"), fields.size
        for name in names:
            known = self._frames.get(name, b"")[:-_NAME_BYTES]
            total ^= int.from_bytes(known, "little")
            size ^= len(known)
        if not frames.HEADER_BYTES <= size <= len(tail) - end or total >> 8 * size:
            raise frames.FrameError("a wrong sum")
        frame = total.to_bytes(size, "little") + lost[0]
        if frame[frames.KIND_AT] != messages.RESULT:
            raise frames.FrameError("a sum of other frames than results")
        return frame
