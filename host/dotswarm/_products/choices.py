"""Asks boards with the `chooser` role for the coefficients that they chose for their shuffles."""

import numpy as np

from dotswarm._core.requests import Ask, Request
from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session
from dotswarm._numeric.arrays import Ints
from dotswarm_protocol import choosing


def chosen_weights(
    session: Session, table: int, entries: dict[BoardState, int]
) -> dict[BoardState, Ints]:
    """Have each board choose the weights of its shuffle table, the shard `table`, and return them.

    `entries` has the length of each board's table. A board is left out unless it answers with 1 or
    -1 for every entry: the matrix was laid out to keep just those within 16 bits.
    """
    most = choosing.MAX_WEIGHTS
    requests = {
        board: [
            Request(choosing.CHOOSE, table=table, first=first, count=min(most, count - first))
            for first in range(0, count, most)
        ]
        for board, count in entries.items()
    }
    if requests:
        session.run(Ask(session.master, requests))
    answers = {
        board: np.frombuffer(b"".join(request.answer for request in own), np.int8).astype(np.int64)
        for board, own in requests.items()
    }
    return {
        board: weights
        for board, weights in answers.items()
        if len(weights) == entries[board] and (np.abs(weights) == 1).all()
    }
