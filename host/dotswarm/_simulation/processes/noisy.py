"""A cable between two ptys that flips bits."""

import os
import select
import threading
from contextlib import suppress

from dotswarm._provision.process_group import ProcessGroup
from dotswarm._simulation.noise import Noise


class NoisyCable:
    """A thread that copies bytes between the host's `port` and a board's `console`, with errors."""

    def __init__(self, group: ProcessGroup, noise: Noise) -> None:
        host_end, self.port = group.open_pty()
        self.console, board_port = group.open_pty()
        self._board_end = os.open(board_port, os.O_RDWR | getattr(os, "O_NOCTTY", 0))
        self._others = {host_end: self._board_end, self._board_end: host_end}
        self._noise = noise
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="dotswarm cable", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop copying, and wait for the thread to end."""
        self._closing = True
        self._thread.join()
        os.close(self._board_end)

    def _serve(self) -> None:
        while not self._closing:
            for end in select.select(list(self._others), [], [], 0.02)[0]:
                with suppress(OSError):
                    data = self._noise.spoil(os.read(end, 256))
                    if select.select([], [self._others[end]], [], 0.02)[1]:
                        os.write(self._others[end], data)
