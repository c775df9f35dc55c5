"""Signs and checks frames on the host, with the fleet's secret key."""

from dotswarm_protocol import frames, signing


class FrameSigner:
    """Signs the master's frames and checks the boards', if the fleet has a key.

    Without a key it only refuses frames that are signed, so that the mismatch can be named.
    """

    def __init__(self, key: str) -> None:
        self.has_key = bool(key)
        self.trailer_bytes = frames.TRAILER_BYTES if key else 0
        self._signer = signing.Signer(bytes.fromhex(key)) if key else None
        self._counter = 0
        self._heard: dict[int, int] = {}  # The last counter from each address.

    def sign(self, frame: memoryview, size: int) -> int:
        """Append a signature to a finished frame, if there is a key; return the frame's size."""
        self._counter += signing.STRIDE
        return self._signer.sign(frame, size, self._counter) if self._signer else size

    def check(self, frame: memoryview, source: int, is_our_run: bool) -> None:
        """Raise FrameError for a frame that is forged or replayed.

        A replay can be detected only among the frames of this connection.
        """
        if self._signer is None:
            if frame[1] & frames.FLAG_AUTHENTICATED:
                raise signing.ForgeryError("signed")
            return
        counter = self._signer.check(frame)
        if is_our_run:
            if counter <= self._heard.get(source, 0):
                raise frames.FrameError("replayed")
            self._heard[source] = counter
