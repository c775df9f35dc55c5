"""`telemetry`: the boards' own samples, compressed on the way."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dotswarm._common.exports import public
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._numeric.arrays import Array

from .sampler import Sampler, Window, sensing_group
from .sampling import Sampling


@public
@dataclass(frozen=True, eq=False)
class Samples:
    """One window of one board's samples, as `telemetry` yields it.

    Attributes:
        board: The board's name.
        time: When the first sample was taken, in seconds since 1970.
        values: A row for each sample, and a column for each channel. The values of a message that
            was lost are NaN.
        lost: The samples that the board has lost since its last window. A neighbour stands in for
            each of them.
    """

    board: str
    time: float
    values: Array
    lost: int = 0


@public
def telemetry(
    fleet: Fleet, *, rate: float = 100, window: int = 100, error: float = 0
) -> Generator[Samples, None, None]:
    """Stream the samples of every board that has a sensor, compressed within an error bound.

    The boards sample without gaps, and other calls may use the fleet between two windows.

    Args:
        fleet: The boards.
        rate: Samples a second.
        window: Samples in a window.
        error: The most by which a value may differ from what the board read.

    Yields:
        Each board's samples, a window at a time, until a replayed file ends.

    Raises:
        InputError: The rate, the window or the error is out of range.
        BoardError: No board has a sensor, or none can read its sensor at the start.
        CapacityError: A window does not fit in a board's memory.
    """
    sampling = Sampling(rate, window, 0)
    with sensing_group(session_of(fleet)) as group:
        sampler = Sampler(group, range(len(group.names)), sampling, sends_samples=True)
        for samples in sampler.windows(partial(_by_board, sampler, window), error):
            yield from samples


def _by_board(sampler: Sampler, length: int, window: Window) -> list[Samples]:
    found = []
    for board in sorted({*window.ready, *window.pieces}, key=lambda board: board.number):
        values = sampler.received(window, board, length).reshape(-1, length)
        lost = window.lost.get(board.name, 0)
        found.append(Samples(board.name, window.time, np.ascontiguousarray(values.T), lost))
    return found
