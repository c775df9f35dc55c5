"""A state that changes only once the change has lasted."""

import math
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Held(Generic[_Value]):
    """A value that follows a series of reports, but ignores changes shorter than the hold time.

    It is None, for unknown, once it has not been reported for twice that time and nothing else has
    lasted. Otherwise reports that swing between two new values would keep the old one for ever.
    """

    def __init__(self, seconds: float, value: _Value | None = None) -> None:
        self.value = self._reported = value
        self._seconds = seconds
        self._reported_since = self._differs_since = math.inf

    def report(self, value: _Value | None, time: float) -> bool:
        """Take the value at a time in seconds, and say whether `self.value` has changed."""
        if value != self._reported:
            self._reported, self._reported_since = value, time
        # By taking the lesser, a clock that is set back delays a change by one hold at most.
        self._reported_since = min(self._reported_since, time)
        self._differs_since = min(self._differs_since, time)
        old = self.value
        if value == old or time - self._reported_since >= self._seconds:
            self.value, self._differs_since = value, math.inf
        elif time - self._differs_since >= 2 * self._seconds:
            self.value = None
        return self.value != old
