"""The pilot product, which measures each board's speed for a code that shares rows by speed."""

from collections import Counter

import numpy as np

from dotswarm._core.roster import BoardState
from dotswarm._core.session import Session

from .job import Arrival
from .options import ProductOptions
from .product import Product, Result, Timing
from .repair import PlacementRepairer


def measure_speeds(session: Session, repairer: PlacementRepairer) -> dict[BoardState, float]:
    """Multiply a loaded matrix by one vector, and return each board's rows a second.

    The time includes the link's, as it will in later products. A board that took none is left out.
    """
    arrivals: list[Arrival] = []
    options = ProductOptions(None, "rows", "lmmse", on_rows=arrivals.append)
    vector = np.ones(repairer.placement.quantized.shape[1], np.int64)

    def attempt() -> list[Result]:
        arrivals.clear()
        return list(Product(session, repairer, vector, options, Timing()).results(False))

    repairer.call(attempt, repair_first=False)
    rows, seconds = Counter[int](), {}
    for arrival in arrivals:
        rows[arrival.board] += arrival.rows
        seconds[arrival.board] = arrival.time
    boards = session.master.roster.boards
    return {boards[n]: rows[n] / seconds[n] for n in rows if seconds[n] > 0}
