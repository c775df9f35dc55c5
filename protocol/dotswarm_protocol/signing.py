"""The authentication trailer: a counter, and 8 bytes of an HMAC-SHA256 of the frame and counter.

The flags are left out, as a relay changes them. docs/security.md says what this protects.
"""

from hashlib import sha256
from struct import pack_into, unpack_from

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
        # What is signed starts with the version, which is the same in every frame.
        self._inner = bytes(byte ^ 0x36 for byte in block) + bytes([frames.VERSION])
        self._outer = bytes(byte ^ 0x5C for byte in block)

    def sign(self, frame: memoryview, size: int, counter: int) -> int:
        """Put the trailer and a new checksum in place of a frame's last four bytes.

        The buffer must have room for the trailer. Return the frame's new length.
        """
        size += _COUNTER_BYTES - frames.CHECKSUM_BYTES
        frame[1] |= frames.FLAG_AUTHENTICATED
        pack_into("<Q", frame, size - _COUNTER_BYTES, counter)
        pack_into("8s", frame, size, self._hmac(frame[2:size]))
        return frames.seal(frame, size + _TAG_BYTES)

    def check(self, frame: memoryview) -> int:
        """Return the counter of a frame that `frames.parse` has passed, or raise ForgeryError."""
        if not frame[1] & frames.FLAG_AUTHENTICATED:
            raise ForgeryError("unsigned")
        a, b, c, d = unpack_from("<4H", self._hmac(frame[2 : -frames.CHECKSUM_BYTES - _TAG_BYTES]))
        counter, e, f, g, h = unpack_from(
            "<Q4H", frame, -frames.CHECKSUM_BYTES - frames.TRAILER_BYTES
        )
        if a ^ e | b ^ f | c ^ g | d ^ h:  # Small integers take the same time for any tag.
            raise ForgeryError("another key")
        return int(counter)

    def _hmac(self, after_flags: memoryview) -> bytes:
        hashed = sha256(self._inner)
        hashed.update(after_flags)
        digest = hashed.digest()  # Before the next hash starts: a chip has one engine for them.
        hashed = sha256(self._outer)
        hashed.update(digest)
        return hashed.digest()
