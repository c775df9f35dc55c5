"""Work stealing: each board is given, a few at a time, the rows that others would reach last."""

import numpy as np

from dotswarm._coding.plan import Plan
from dotswarm._numeric.arrays import Ints

# A product that takes fewer round trips is over before stealing helps: mirrors, and running its
# jobs side by side, are faster.
ROUND_TRIPS_TO_STEAL = 4
_PARTS = 6  # A request covers a sixth of what the board can still expect to do.
_ROUND_TRIPS = 4  # Its work lasts at least so many, since the board idles for one after it.


class Stealing:
    """Shares out the rows of a replication code, so that idle boards take over from slow ones.

    Each group is copies of one row, and the first copy is on the board that owns the row.
    """

    def __init__(self, plan: Plan) -> None:
        boards, copies = len(plan.orders), max(batch.coded.shape[1] for batch in plan.group_batches)
        self._group_of = plan.group_of
        # Groups with fewer copies repeat their last.
        self._holders = np.vstack(
            [
                plan.holders[batch.coded[:, np.arange(copies).clip(max=batch.coded.shape[1] - 1)]]
                for batch in plan.group_batches
            ]
        )
        self._asked = np.full(len(self._holders), -1)  # The board that was last asked for each.
        self._left = len(self._holders)
        self._backlog = np.bincount(self._holders.ravel(), minlength=boards) / copies
        self._queued = np.zeros(boards)
        # All boards have had the same time, so their rows so far stand for their speeds.
        self._speed = np.full(boards, 0.5)

    def note_rows(self, board: int, count: int, useful: Ints) -> None:
        """Record that a board sent `count` rows, of which those in `useful` were still needed."""
        self._speed[board] += count
        self._queued[board] -= count
        self._left -= len(useful)
        np.subtract.at(
            self._backlog, self._holders[self._group_of[useful]], 1 / self._holders.shape[1]
        )

    def pick(self, board: int, wanted: Ints, least: int, round_trip: int) -> Ints:
        """Choose which of a board's coded rows to ask for, and return their indices in `wanted`.

        At least `least` are chosen. `round_trip` is how many rows the board computes during one
        round trip of the link.
        """
        groups = self._group_of[wanted]
        holders, asked = self._holders[groups], self._asked[groups]
        share = self._left * self._speed[board] / self._speed.sum()
        count = max(least, int(share / _PARTS), min(_ROUND_TRIPS * round_trip, int(share) + 1))
        # How long each row would wait for another board.
        waits = np.where(
            holders == board, np.inf, self._backlog[holders] / self._speed[holders]
        ).min(axis=1)
        taken = (asked >= 0) & (asked != board)
        waits[taken] = self._queued[asked[taken]] / self._speed[asked[taken]] / _PARTS
        if not self._queued[board] and self._speed[board] < 1:
            waits = holders[:, 0] == board  # Nothing is known yet, so it starts on its own.
            count = max(count, min(_ROUND_TRIPS * round_trip, int(waits.sum())))
        picked = np.sort(np.argsort(-1.0 * waits, kind="stable")[:count])
        self._asked[groups[asked == board]] = -1
        self._asked[groups[picked]], self._queued[board] = board, len(picked)
        return picked
