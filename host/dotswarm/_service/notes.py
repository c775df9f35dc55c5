"""Keeps the latest warnings for the page, whose reader does not see the service's terminal."""

import logging
from collections import deque
from typing import Any

_MOST = 20


class Notes(logging.Handler):
    """A log handler that remembers dotswarm's latest messages, until it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: deque[dict[str, Any]] = deque(maxlen=_MOST)
        logging.getLogger("dotswarm").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._latest.appendleft({"time": record.created, "text": record.getMessage()})

    def status(self) -> list[dict[str, Any]]:
        """Return the messages, the newest first."""
        return list(self._latest)

    def close(self) -> None:
        logging.getLogger("dotswarm").removeHandler(self)
        super().close()
