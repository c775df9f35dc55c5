"""Chooses the boards that need not report a window, so that a healthy fleet is nearly silent."""

import math

from dotswarm._core.roster import BoardState
from dotswarm._nn.watch import Verdict

from .capture import Capture, silence_seconds
from .sampling import Sampling

_MOST_WINDOWS, _MOST_SECONDS = 32, 30  # Between two reports, by which a board shows that it lives.
_MARGIN = 1.5  # On a board's quickest report, which must still come while the host listens.


class ReportSchedule:
    """Excuses each board that was well in its last report, until its turn to report comes again."""

    def __init__(self, sampling: Sampling) -> None:
        self._period = max(1, min(_MOST_WINDOWS, int(_MOST_SECONDS / sampling.hop_seconds)))
        self._longest_delay = silence_seconds(sampling) / _MARGIN
        self._delays: dict[BoardState, float] = {}  # The least of each board that is well.

    def excused(self, boards: list[BoardState], number: int) -> set[BoardState]:
        """Return those of some boards that are excused from window `number`."""
        return {
            board
            for board in boards
            if board.online
            and self._delays.get(board, math.inf) < self._longest_delay
            and (number + board.number) % self._period
        }

    def learn(self, capture: Capture) -> None:
        """Note which boards were well in a window. The others must report the next one."""
        delays = {board: self._delays.get(board, math.inf) for board in capture.ready}
        for board, tail in capture.verdicts.items():
            verdict = Verdict.of(tail)
            delays[board] = min(delays[board], capture.delays[board])
            if verdict.far or verdict.stuck:
                del delays[board]
        self._delays = delays
