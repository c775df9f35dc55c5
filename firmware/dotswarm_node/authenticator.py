"""Authentication of frames, on a board that has a key.

Two rules stop replays. A CLAIM must repeat the nonce that the board drew last, so a recorded run
cannot claim it again. And within the run that owns the board, each frame from the host must have a
higher counter than the one before.
"""

import os

from dotswarm_protocol import frames, messages, signing

from .refusal import RefusalError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .interfaces import Kernels


class FrameAuthenticator:
    """Admits only frames that are signed and not replayed, and signs the board's own."""

    def __init__(self, key: str, kernels: "Kernels") -> None:
        self.nonce = os.urandom(signing.NONCE_BYTES)
        self._signer = signing.Signer(bytes.fromhex(key), getattr(kernels, "discard", None))
        self._asked = 0  # The counter of the last frame from any host.
        self._heard = 0  # The counter of the last frame from the owner.
        self._sent = 0  # The counter of the last frame to the owner.

    def admit(self, frame: memoryview, from_host: bool, from_owner: bool) -> None:
        """Raise FrameError if a frame is forged, or is replayed from the owning run."""
        counter = self._signer.check(frame)
        if from_host and from_owner:
            if counter <= self._heard:
                raise frames.FrameError("replayed")
            self._heard = counter
        if from_host:
            self._asked = counter

    def claim(self, nonce: memoryview) -> None:
        """Accept a new owner and draw the next nonce, or refuse a claim whose nonce is stale."""
        if bytes(nonce) != self.nonce:
            raise RefusalError(messages.STALE, 0)
        self.nonce = os.urandom(signing.NONCE_BYTES)
        self._heard, self._sent = self._asked, 0

    def sign(self, frame: memoryview, end: int, to_owner: bool) -> int:
        """Write the trailer after a body that stops at `end`; return where the checksum goes."""
        counter = self._asked
        if to_owner:
            counter = self._sent = self._heard if self._heard > self._sent else self._sent + 1
        return self._signer.add_trailer(frame, end, counter)
