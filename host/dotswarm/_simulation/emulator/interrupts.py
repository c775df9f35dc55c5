"""Holds Ctrl-C back while an event is half done, which would leave a virtual board stuck."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class InterruptGate:
    """A context manager that defers Ctrl-C until its exit, and meanwhile sets `pending`."""

    def __init__(self) -> None:
        self.pending = False
        self._handler: Any = None

    def __enter__(self) -> Self:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and callable(signal.getsignal(signal.SIGINT)):
            self._handler = signal.signal(signal.SIGINT, self._interrupted)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._handler is not None:
            signal.signal(signal.SIGINT, self._handler)
            if self.pending:
                self._handler(signal.SIGINT, None)

    def _interrupted(self, number: int, frame: FrameType | None) -> None:
        self.pending = True
