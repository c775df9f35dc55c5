"""The boards' own samples, compressed on the way."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from dotswarm._common.exports import public
from dotswarm._fleet.fleet import Fleet
from dotswarm._numeric.arrays import Array
from dotswarm._pooling.board_group import BoardGroup

from .sampler import Sampler, sensing_boards
from .sampling import Sampling


@public
@dataclass(frozen=True, eq=False)
class Samples:
    board: str
    time: float  # Of the first, in seconds since 1970.
    values: Array  # A row a sample, and a column a channel. Those of a lost message are NaN.


@public
def telemetry(
    fleet: Fleet, *, rate: float = 100, window: int = 100, error: float = 0
) -> Generator[Samples, None, None]:
    """Yield each board's samples, a window at a time, and each within `error`."""
    sampling = Sampling(rate, window, 0)
    with fleet.turn() as backend:
        group = BoardGroup(backend, sensing_boards(backend), "gather")
    with group:
        with fleet.turn():
            sampler = Sampler(group, range(len(group.boards)), sampling)
        windows = sampler.windows(error, samples=True)
        while True:
            with fleet.turn():
                if (one := next(windows, None)) is None:
                    return
            for board in sorted({*one.ready, *one.pieces}, key=lambda board: board.number):
                values = sampler.received(one, board, window).reshape(-1, window)
                yield Samples(board.name, one.time, np.ascontiguousarray(values.T))
