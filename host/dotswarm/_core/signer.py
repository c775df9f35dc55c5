"""The host's side of authentication."""

from dotswarm_protocol import frames, signing


class FrameSigner:
    """Signs the master's frames, and checks the boards'. Without a key it only notices one."""

    def __init__(self, key: str) -> None:
        self.signer = signing.Signer(bytes.fromhex(key)) if key else None
        self.trailer_bytes = frames.TRAILER_BYTES if key else 0
        self._counter = 0
        self._heard: dict[int, int] = {}  # The last counter from each address.

    def close(self, frame: memoryview, size: int) -> int:
        self._counter += signing.STRIDE
        return self.signer.sign(frame, size, self._counter) if self.signer else size

    def check(self, frame: memoryview, source: int, is_our_run: bool) -> None:
        """Only a frame of our own run can be shown to be new."""
        if self.signer is None:
            if frame[1] & frames.FLAG_AUTHENTICATED:
                raise signing.ForgeryError("signed")
            return
        counter = self.signer.check(frame)
        if is_our_run:
            if counter <= self._heard.get(source, 0):
                raise frames.FrameError("replayed")
            self._heard[source] = counter
