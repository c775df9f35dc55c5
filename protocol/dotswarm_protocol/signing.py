"""The authentication trailer: a counter, and 8 bytes of an HMAC-SHA256 of the frame and counter.

The flags are left out, as a relay changes them. docs/security.md says what this protects.
"""

from hashlib import sha256

from . import frames

KEY_BYTES = 16
NONCE_BYTES = 8
# The host's counter steps by this much. A board's runs on from the last that it has heard, so that
# it never goes back, even across a restart.
STRIDE = 1 << 20
_COUNTER_BYTES = 8
_TAG_BYTES = frames.TRAILER_BYTES - _COUNTER_BYTES


class ForgeryError(frames.FrameError):
    """An intact frame that this key did not sign."""


class Signer:
    """Signs and checks frames with one fleet's key."""

    def __init__(self, key: bytes) -> None:
        block = key + bytes(64 - len(key))
        self._inner = bytes(byte ^ 0x36 for byte in block)
        self._outer = bytes(byte ^ 0x5C for byte in block)

    def sign(self, frame: memoryview, size: int, counter: int) -> int:
        """Add the trailer to a sealed frame that has room for it; return its new length."""
        end = size - frames.CHECKSUM_BYTES + _COUNTER_BYTES
        frame[1] |= frames.FLAG_AUTHENTICATED
        frame[end - _COUNTER_BYTES : end] = counter.to_bytes(_COUNTER_BYTES, "little")
        frame[end : end + _TAG_BYTES] = self._tag(frame, end)
        return frames.seal(frame, end + _TAG_BYTES)

    def check(self, frame: memoryview) -> int:
        """Return the counter of a frame that `frames.parse` has passed, or raise ForgeryError."""
        if not frame[1] & frames.FLAG_AUTHENTICATED:
            raise ForgeryError("unsigned")
        end, difference = len(frame) - frames.CHECKSUM_BYTES - _TAG_BYTES, 0
        for index, byte in enumerate(self._tag(frame, end)):  # In the same time for any tag.
            difference |= byte ^ frame[end + index]
        if difference:
            raise ForgeryError("another key")
        return int.from_bytes(frame[end - _COUNTER_BYTES : end], "little")

    def _tag(self, frame: memoryview, end: int) -> bytes:
        inner = sha256(self._inner)
        inner.update(frame[:1])
        inner.update(frame[2:end])
        return sha256(self._outer + inner.digest()).digest()[:_TAG_BYTES]
