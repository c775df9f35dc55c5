"""A time server on loopback, which speaks as much of NTP (RFC 4330) as a board asks."""

import socket
import struct
import threading
import time
from contextlib import suppress

_FROM_1900_TO_1970 = 2208988800
_CLIENT, _SERVER = 3, 4  # The modes, in the lowest three bits of a packet.


class TimeServer:
    """Answers each request on `port` with this computer's time, or as `answers` says."""

    def __init__(self) -> None:
        self.requests = 0
        self.answers: list[bytes | None] = []  # To give first, in order. None is silence.
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.settimeout(0.05)
        self.port: int = self._socket.getsockname()[1]
        self._closing = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop serving."""
        self._closing = True
        self._thread.join()
        self._socket.close()

    def _serve(self) -> None:
        while not self._closing:
            with suppress(TimeoutError):
                request, client = self._socket.recvfrom(512)
                if len(request) == 48 and request[0] & 7 == _CLIENT:
                    self.requests += 1
                    if answer := self.answers.pop(0) if self.answers else answer_at(time.time()):
                        self._socket.sendto(answer, client)


def answer_at(seconds: float) -> bytes:
    """Return the answer of a server whose clock shows these seconds since 1970."""
    stamp = int(seconds) + _FROM_1900_TO_1970 & 0xFFFFFFFF
    return struct.pack(">BB30xI4xI4x", 3 << 3 | _SERVER, 2, stamp, stamp)
