"""The authentication trailer: a counter, and 8 bytes of an HMAC-SHA256 of the frame and counter.

The flags are left out, as a relay changes them. docs/security.md says what this protects.
"""

from hashlib import sha256
from struct import pack_into, unpack_from

from . import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

KEY_BYTES = 16
NONCE_BYTES = 8
# The host's counter steps by this much. A board counts up by one from the host's last counter, so
# its own never goes back, even after it restarts.
STRIDE = 1 << 20
_COUNTER_BYTES = 8
_TAG_BYTES = frames.TRAILER_BYTES - _COUNTER_BYTES
_TAG_AT = -frames.CHECKSUM_BYTES - _TAG_BYTES  # From a frame's end.


class ForgeryError(frames.FrameError):
    """An intact frame that this key did not sign."""


class Signer:
    """Signs and checks frames with one fleet's key."""

    def __init__(self, key: bytes, discard: "Callable[..., object] | None" = None) -> None:
        """Make a signer for a key. `discard`, if given, frees a finished hash and its digest.

        Those would be most of a board's garbage, and a collection costs as much as several frames.
        """
        self._discard = discard
        self._tag = bytearray(_TAG_BYTES)
        block = key + bytes(64 - len(key))
        # What is signed starts with the version, which is the same in every frame.
        self._inner = bytes(byte ^ 0x36 for byte in block) + bytes([frames.VERSION])
        self._outer = bytes(byte ^ 0x5C for byte in block)

    def sign(self, frame: memoryview, size: int, counter: int) -> int:
        """Add the trailer to a sealed frame that has room for it; return its new length."""
        return frames.seal(frame, self.add_trailer(frame, size - frames.CHECKSUM_BYTES, counter))

    def add_trailer(self, frame: memoryview, end: int, counter: int) -> int:
        """Write the trailer after a body that stops at `end`; return where the checksum goes."""
        frame[1] |= frames.FLAG_AUTHENTICATED
        pack_into("<Q", frame, end, counter)
        end += _COUNTER_BYTES
        tag = self._tag_of(frame[2:end])
        pack_into("8s", frame, end, tag)
        return end + _TAG_BYTES

    def check(self, frame: memoryview) -> int:
        """Return the counter of a frame that `frames.parse` has passed, or raise ForgeryError."""
        if not frame[1] & frames.FLAG_AUTHENTICATED:
            raise ForgeryError("unsigned")
        tag = self._tag_of(frame[2:_TAG_AT])
        # This takes the same time for any tag, and unlike a loop it needs no room on the heap.
        # fmt: off
        if (
            tag[0] ^ frame[_TAG_AT] | tag[1] ^ frame[_TAG_AT + 1]
            | tag[2] ^ frame[_TAG_AT + 2] | tag[3] ^ frame[_TAG_AT + 3]
            | tag[4] ^ frame[_TAG_AT + 4] | tag[5] ^ frame[_TAG_AT + 5]
            | tag[6] ^ frame[_TAG_AT + 6] | tag[7] ^ frame[_TAG_AT + 7]
        ):
            raise ForgeryError("another key")
        # fmt: on
        counter: int = unpack_from("<Q", frame, _TAG_AT - _COUNTER_BYTES)[0]
        return counter

    def _tag_of(self, after_flags: memoryview) -> bytearray:
        """Return the tag of a frame, in a buffer that the next call overwrites."""
        inner = sha256(self._inner)
        inner.update(after_flags)
        digest = inner.digest()  # Before the next hash starts: a chip has one engine for them.
        outer = sha256(self._outer)
        outer.update(digest)
        if self._discard:
            self._discard(inner, digest)
        digest = outer.digest()
        pack_into("8s", self._tag, 0, digest)
        if self._discard:
            self._discard(outer, digest)
        return self._tag
