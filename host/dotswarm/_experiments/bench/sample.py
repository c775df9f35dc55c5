"""The random matrix that `dotswarm bench` multiplies if it is given none."""

from collections.abc import Iterator

import numpy as np

from dotswarm._common.board import Board
from dotswarm._numeric.arrays import Ints

_COLUMNS, _ROWS_A_BOARD = 128, 120


def sample_rows(boards: list[Board], codes: int, storage: float) -> int:
    """Return how many rows of the matrix fit a fleet's RAM, when all codes store them."""
    # What a new fleet's boards hold is a dead program's, and goes when they are claimed.
    room = min(board.capacity for board in boards)
    rows = int(room / (1.25 * codes * storage * _COLUMNS))
    return len(boards) * max(1, min(_ROWS_A_BOARD, rows - rows % 8 * (rows > 8)))


def samples(rows: int, seed: int) -> Iterator[Ints]:
    """Yield a matrix of random bytes, and then ever smaller ones, for codes over their budget."""
    matrix = np.random.default_rng(seed).integers(-128, 128, (rows, _COLUMNS))
    while len(matrix):
        yield matrix
        matrix = matrix[: len(matrix) // 2]
