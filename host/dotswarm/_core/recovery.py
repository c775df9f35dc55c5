"""The loop that keeps work going while boards die, restart and join."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from dotswarm._common.errors import BoardsLostError

_MOST_RECOVERIES = 8  # In one piece of work.

_Result = TypeVar("_Result")


class Repairer:
    """The base of whatever keeps data on the boards: a matrix, samples, or a sensor's buffers.

    A subclass says how to mend its data before a piece of work, after a failed one, or both.
    """

    def repair_if_needed(self) -> None:
        """Put the data on boards that have joined or restarted. Be quick if nothing has changed."""

    def recover(self, failure: BoardsLostError) -> bool:
        """Put the data on the boards that are left, and say whether another attempt may work."""
        return False

    def run(
        self, attempt: Callable[[], Iterable[_Result]], repair_first: bool = True
    ) -> Iterator[_Result]:
        """Yield the results of `attempt`. If it loses too many boards, recover and try it again."""
        if repair_first:
            self.repair_if_needed()
        for _ in range(_MOST_RECOVERIES):
            try:
                yield from attempt()
                return
            except BoardsLostError as failure:
                if not self.recover(failure):
                    raise
        yield from attempt()
