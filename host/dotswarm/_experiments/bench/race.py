"""Times several codes on one fleet. In each round, all get the same vector and stragglers."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dotswarm._common.errors import BoardError, CapacityError
from dotswarm._common.progress import progress
from dotswarm._common.wording import counted, size
from dotswarm._core.pause import Pause
from dotswarm._core.roster import BoardState
from dotswarm._core.shards import Shard
from dotswarm._fleet.fleet import Fleet, session_of
from dotswarm._numeric.rounding import Rounding
from dotswarm._products.loading import FreeRam, Loader
from dotswarm._products.matrix import CodedMatrix, load_matrix

from .budget import Scheme, within

_COLUMNS, _ROWS_A_BOARD = 128, 120
_HOPELESS = 3  # A scheme that fails its first so many rounds is not run again.
_RESTING_TRIPS = 8  # Between products, for late frames to clear.


@dataclass
class Record:
    """One code's part in a comparison: its loaded matrix, and each product's time and air bytes."""

    name: str
    matrix: CodedMatrix
    storage: float  # Its bytes over the plain matrix's.
    seconds: list[float] = field(default_factory=list)  # Infinite where it gave no answer.
    air_bytes: list[int] = field(default_factory=list)

    def percentile(self, share: float) -> float:
        """Return percentile `share` (0 to 100) of the products' times, without interpolating."""
        return float(np.percentile(self.seconds, share, method="inverted_cdf"))


def sample_rows(fleet: Fleet, schemes: int, storage: float) -> int:
    """Return how many rows of the random test matrix fit each board, when all codes store it."""
    # What a new fleet's boards hold is a dead program's, and goes when they are claimed.
    room = min(board.capacity for board in fleet.boards)
    rows = int(room / (1.25 * schemes * storage * _COLUMNS))
    return max(1, min(_ROWS_A_BOARD, rows - rows % 8 * (rows > 8)))


def load_sample(
    fleet: Fleet, schemes: list[Scheme], storage: float, rng: np.random.Generator
) -> list[Record]:
    """Load a random 8-bit matrix once for each code, small enough that all fit in RAM together."""
    rows = sample_rows(fleet, len(schemes), storage)
    while True:
        matrix = rng.integers(-128, 128, (rows * len(fleet.boards), _COLUMNS))
        try:
            return load_all(fleet, matrix, schemes, storage)
        except CapacityError:  # A code may be over its budget.
            if not (rows := rows // 2):
                raise


def load_all(fleet: Fleet, matrix: Any, schemes: list[Scheme], storage: float) -> list[Record]:
    """Load a matrix once for each code to compare, all in RAM and on the same boards.

    The loads share one turn, so the boards in a URL's `dead=` die only after the last.
    """
    session = session_of(fleet)
    with session.turn():
        free = Loader(session, "auto", None, False).claim_boards()

        def shards(scheme: Scheme) -> dict[BoardState, Shard]:
            loader = Loader(session, scheme.code, scheme.redundancy, False)
            return loader.preview(matrix, Rounding("scaled", None), free)

        def total(scheme: Scheme) -> int:
            return sum(shard.size for shard in shards(scheme).values())

        plain = total(Scheme("", "uncoded"))
        schemes = [within(one, storage, lambda form: total(form) / plain) for one in schemes]
        _check_fit([shards(scheme) for scheme in schemes], free)
        loaded = [
            load_matrix(session, matrix, one.code, redundancy=one.redundancy, repair=False)
            for one in schemes
        ]
    return [Record(s.name, A, A.stored_bytes / plain) for s, A in zip(schemes, loaded, strict=True)]


def _check_fit(layouts: list[dict[BoardState, Shard]], free: FreeRam) -> None:
    needs = Counter[BoardState]()
    for shards in layouts:
        needs.update({board: shard.size for board, shard in shards.items()})
    if short := [board for board, need in needs.items() if need > free[board]]:
        raise CapacityError(
            f"To take turns, the {counted(len(layouts), 'code')} must lie in RAM together. They "
            f"need {size(needs[short[0]])} on board {short[0]}, which has {size(free[short[0]])}. "
            "Compare fewer at a time, use a smaller matrix, or raise an emulator's ram=."
        )


def race(
    fleet: Fleet, records: list[Record], rounds: int, straggle: bool, rng: np.random.Generator
) -> int:
    """Time one product for each code in each round; return how many rounds ran before any Ctrl-C.

    With `straggle`, each round slows each board to 1/(1+Exp(1)) of its speed.
    """
    fleet.survey()
    with progress("Racing", rounds) as advance:
        for number in range(rounds):
            try:
                _round(fleet, records, straggle, rng)
                advance(1)
            except KeyboardInterrupt:
                if not number:
                    raise
                for record in records:
                    del record.seconds[number:]
                return number
    return rounds


def _round(fleet: Fleet, records: list[Record], straggle: bool, rng: np.random.Generator) -> None:
    w = rng.integers(-128, 128, records[0].matrix.shape[1])
    if straggle:
        _draw_speeds(fleet, rng)
    for record in (records[n] for n in rng.permutation(len(records))):
        if len(record.seconds) >= _HOPELESS and not record.air_bytes:
            record.seconds.append(math.inf)
        else:
            _run(fleet, record, w)


def _draw_speeds(fleet: Fleet, rng: np.random.Generator) -> None:
    living = [board.number for board in fleet.boards if board.online]
    try:
        fleet.straggle(living, speed=1 / (1 + rng.exponential(size=len(living))))
    except BoardError:
        # A board that has just died is part of the race, and the others have their orders.
        if all(fleet.boards[number].online for number in living):
            raise


def _run(fleet: Fleet, record: Record, w: Any) -> None:
    backend = session_of(fleet).backend
    before = backend.air_use()[1]
    try:
        seconds = record.matrix.compute(w).elapsed
    except BoardError:
        seconds = math.inf
    # What still comes counts as this product's air, and must not delay the next.
    rest = max(_RESTING_TRIPS * backend.master.round_trip, seconds / 4 if seconds < math.inf else 0)
    backend.run(Pause(backend.master, rest))
    record.seconds.append(seconds)
    if seconds < math.inf:
        record.air_bytes.append(backend.air_use()[1] - before)
