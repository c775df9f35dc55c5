"""The policy for sending again what a board has not answered. Only the host ever retries."""

import math

# At 30% loss each way, a live board misses so many polls in a row once in 50,000.
POLL_ATTEMPTS = 16
LEAST_POLL_WAIT = 0.05
LONGEST_BACKOFF = 0.25

_QUICK_RESENDS = 2  # The first silences are taken for lost frames, and not for a slow board.


class ResendTimer:
    """Says when to ask a silent board again, and when to give up.

    The caller says how long an answer should take. After three resends at that interval, the timer
    doubles it each time, up to a quarter of a second, until the task's own timeout.

    A timer with a number of `attempts` is for a short question whose task can go on without the
    board. It keeps the interval, so that a dead board is found soon, and is then exhausted.
    """

    def __init__(self, attempts: int | None = None) -> None:
        self.due = -math.inf
        self.silences = 0
        self._attempts = attempts

    @property
    def is_backing_off(self) -> bool:
        """Whether the board has been silent so often that each wait is now longer than the last."""
        return self._attempts is None and self.silences > _QUICK_RESENDS

    @property
    def is_exhausted(self) -> bool:
        """Whether every attempt has gone unanswered."""
        return self._attempts is not None and self.silences > self._attempts

    def stretch(self, wait: float) -> float:
        """Return `wait`, the seconds that an answer should take, lengthened by any backoff."""
        if not self.is_backing_off:
            return wait
        longer: float = wait * 2.0 ** min(self.silences - _QUICK_RESENDS, 16)
        return max(wait, min(longer, LONGEST_BACKOFF))

    def start(self, now: float, wait: float) -> None:
        """Start the timer for an answer that should take `wait` seconds, which sets `due`."""
        self.due = now + self.stretch(wait)

    def note_silence(self) -> None:
        """Record that the timer ran out without an answer from the board."""
        self.silences += 1

    def note_progress(self) -> None:
        """Record that the board has answered, which ends any backoff.

        A limit on attempts starts afresh. A timer that had backed off does so again at the next
        silence.
        """
        self.silences = min(self.silences, _QUICK_RESENDS) if self._attempts is None else 0
