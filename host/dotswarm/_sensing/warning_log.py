"""Warnings that would otherwise be logged again for every window."""

import logging

_log = logging.getLogger(__name__)

_MOST = 1000  # A sensor's error may have a new text each time, and a fleet samples for months.


class WarningLog:
    """Remembers the warnings of one run of sampling, so that each is logged once."""

    def __init__(self) -> None:
        self._logged: set[str] = set()

    def warn_once(self, cause: str | Exception) -> None:
        """Log a warning, unless it has been logged before or there have been too many."""
        if (text := str(cause)) not in self._logged and len(self._logged) < _MOST:
            self._logged.add(text)
            _log.warning("%s", text)
