"""Holds Ctrl-C back while an event is half done, which would leave a virtual board stuck."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self


class InterruptGate:
    def __init__(self) -> None:
        self.pending = False
        self._open = False
        self._handler: Any = None

    def __enter__(self) -> Self:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and callable(signal.getsignal(signal.SIGINT)):
            self._handler = signal.signal(signal.SIGINT, self._interrupted)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._handler is not None:
            signal.signal(signal.SIGINT, self._handler)
            self._let_through()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Let an interrupt through, now or while the block runs."""
        self._open = True
        try:
            self._let_through()
            yield
        finally:
            self._open = False

    def _interrupted(self, number: int, frame: FrameType | None) -> None:
        self.pending = True
        if self._open:
            self._let_through()

    def _let_through(self) -> None:
        if self.pending:
            self.pending = False
            self._handler(signal.SIGINT, None)
