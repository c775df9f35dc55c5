"""Loads a matrix in each code that is compared, within a budget of bytes."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dotswarm._common.errors import CapacityError
from dotswarm._common.wording import counted, size
from dotswarm._core.roster import BoardState
from dotswarm._core.shards import Shard
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._numeric.rounding import Rounding
from dotswarm._products.loading import Loader
from dotswarm._products.matrix import CodedMatrix, load_matrix
from dotswarm._products.uploader import FreeRam, Uploader

from .budget import Scheme, within


@dataclass
class Record:
    """The measurements of one code on one fleet. The lists grow by an entry for each product."""

    code: str
    boards: int
    stored_bytes: int
    storage: float  # Its bytes over the plain matrix's.
    survives: int
    from_flash: bool  # Some board's rows do not fit its RAM.
    encode_seconds: float
    seconds: list[float] = field(default_factory=list)  # Infinite where it gave no answer.
    air_bytes: list[int] = field(default_factory=list)  # Only of products that gave an answer.
    decode_seconds: list[float] = field(default_factory=list)  # Likewise.

    def keep_rounds(self, count: int) -> None:
        """Drop the measurements of all but the first `count` products."""
        del self.seconds[count:]
        answered = count - self.seconds.count(math.inf)
        del self.air_bytes[answered:], self.decode_seconds[answered:]

    def percentile(self, share: float) -> float:
        """Return percentile `share` (0 to 100) of the products' times, without interpolating."""
        return float(np.percentile(self.seconds, share, method="inverted_cdf"))


@dataclass(frozen=True)
class Entrant:
    """A code in a comparison: the fleet that holds it, its loaded matrix, and its record."""

    fleet: Fleet
    matrix: CodedMatrix
    record: Record


def load_all(
    fleet: Fleet, matrix: Any, schemes: list[Scheme], storage: float, seed: int
) -> list[Entrant]:
    """Load a matrix once for each code, on the same boards. Several codes must all fit in RAM.

    The loads share one turn, so the boards in a URL's `dead=` die only after the last.
    """
    session = session_of(fleet)
    with session.turn():
        free = Uploader(session, progress=False).claim_boards()

        def shards(scheme: Scheme) -> dict[BoardState, Shard]:
            loader = Loader(session, scheme.code, scheme.redundancy, False, seed)
            return loader.preview(matrix, Rounding("scaled", None), free)

        def total(scheme: Scheme) -> int:
            return sum(shard.size for shard in shards(scheme).values())

        plain = total(Scheme("", "uncoded"))
        schemes = [within(one, storage, lambda form: total(form) / plain) for one in schemes]
        layouts, times = [], []
        for scheme in schemes:
            began_at = time.perf_counter()
            layouts.append(shards(scheme))
            times.append(time.perf_counter() - began_at)
        if len(layouts) > 1:
            _check_fit(layouts, free)
        entrants = []
        for one, layout, seconds in zip(schemes, layouts, times, strict=True):
            A = load_matrix(
                session,
                matrix,
                one.code,
                None,
                one.redundancy,
                repair=False,
                progress=False,
                seed=seed,
            )
            streams = any(shard.window for shard in layout.values())
            stored = A.stored_bytes
            record = Record(
                one.name, len(free), stored, stored / plain, A.survives, streams, seconds
            )
            entrants.append(Entrant(fleet, A, record))
    return entrants


def _check_fit(layouts: list[dict[BoardState, Shard]], free: FreeRam) -> None:
    needs = Counter[BoardState]()
    for shards in layouts:
        needs.update({board: shard.size for board, shard in shards.items()})
    if short := [board for board, need in needs.items() if need > free[board]]:
        raise CapacityError(
            f"To take turns, the {counted(len(layouts), 'code')} must lie in RAM together. They "
            f"need {size(needs[short[0]])} on board {short[0]}, which has {size(free[short[0]])}. "
            "Compare fewer at a time, or use a smaller matrix."
        )
