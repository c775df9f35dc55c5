"""`dotswarm demo` races a coded product against an uncoded one, and draws both."""

import json
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated

import numpy as np
import typer

from dotswarm._common.errors import BoardError, Error
from dotswarm._common.wording import counted, duration
from dotswarm._fleet.connection import DEFAULT_TIMEOUT, connect
from dotswarm._fleet.fleet import Fleet
from dotswarm._monitor.trace import Trace
from dotswarm._products.job import Arrival

from . import demo_pool
from .options import AsJson, FleetUrl, Timeout, TraceFile

_SLOW, _DEAD = 2, 5
_ALL_ALIVE = "emulator://?boards=8&speeds=1,1,0.1"
_ONE_DEAD = f"{_ALL_ALIVE}&dead={_DEAD}"
_TYPICAL_SEED = "&seed=1"  # With it, both times are near their medians over seeds 0 to 14.
_ROWS_A_BOARD, _COLUMNS, _VECTORS = 60, 512, 4
_MOST_ROWS = 8192  # So that a large fleet's matrix fits the host's memory.
_TIMELINE_WIDTH = 50


@dataclass(frozen=True)
class _Run:
    """The outcome of one product, with the time at which each board's results arrived."""

    code: str
    rows: int
    boards: list[str]
    arrivals: list[Arrival]
    elapsed: float | None  # None if there was no answer.
    equals_numpy: bool


def command(
    pool: Annotated[
        bool, typer.Option("--pool", help="Show max pooling by contention instead, bit by bit.")
    ] = False,
    fleet: FleetUrl = _ONE_DEAD,
    timeout: Timeout = DEFAULT_TIMEOUT,
    trace: TraceFile = None,
    as_json: AsJson = False,
) -> None:
    """Race a coded product against an uncoded one, with one board slow and one dead."""
    staged = fleet == _ONE_DEAD  # The default fleet, whose slow and dead boards are known.
    with closing(Trace(trace)) if trace else nullcontext() as shared:
        opener = partial(connect, timeout=timeout, trace=shared)
        if pool:
            demo_pool.run(opener(demo_pool.FLEET if staged else fleet), as_json)
            return
        fleet += _TYPICAL_SEED if staged else ""
        runs = {"coded": _run(opener(fleet), "layered"), "uncoded": _run(opener(fleet), "uncoded")}
        if staged:
            runs["uncoded, none dead"] = _run(opener(_ALL_ALIVE + _TYPICAL_SEED), "uncoded")
    if as_json:
        print(json.dumps({label: asdict(run) for label, run in runs.items()}))
    else:
        _show(runs, staged)
    if runs["coded"].elapsed is None:
        raise BoardError("Too few boards answered the coded product. Check `dotswarm boards`.")
    if not all(run.equals_numpy for run in runs.values() if run.elapsed is not None):
        raise Error("An answer differs from NumPy's. Please report this, with `dotswarm boards`.")


def _run(fleet: Fleet, code: str) -> _Run:
    """Load a random matrix with `code`, time one product, and close the fleet."""
    arrivals: list[Arrival] = []
    with fleet:
        names = [board.name for board in fleet.boards]
        # Parity takes two bytes an entry, and doubles the rows of a fleet of two.
        share = 2 if len(names) > 3 else 3
        fitting = min(board.capacity for board in fleet.boards) // (share * _COLUMNS) - 1
        rows = max(1, min(_ROWS_A_BOARD, fitting, _MOST_ROWS // len(names)) * len(names))
        rng = np.random.default_rng(0)
        X = rng.integers(-128, 128, (rows, _COLUMNS))
        w = rng.integers(-128, 128, (_COLUMNS, _VECTORS))
        A = fleet.load(X, code, repair=False)
        try:
            result = A.compute(w, on_rows=arrivals.append)
        except BoardError:
            return _Run(code, rows, names, arrivals, None, False)
    return _Run(code, rows, names, arrivals, result.elapsed, np.array_equal(result.y, X @ w))


def _show(runs: dict[str, _Run], staged: bool) -> None:
    coded = runs["coded"]
    boards = counted(len(coded.boards), "emulated board" if staged else "board")
    print(f"A {coded.rows}x{_COLUMNS} matrix times {_VECTORS} vectors on {boards}.")
    if staged:
        print(f"b{_SLOW} is ten times slower than the rest, and b{_DEAD} is dead.")
        print("Their Wi-Fi stalls now and then, too. Time is virtual.")
    answered = {label: run for label, run in runs.items() if run.elapsed is not None}
    span = max((run.elapsed or 0 for run in answered.values()), default=0)
    for label, run in answered.items():
        print(f"\n{label.capitalize()} (# marks results, | the answer)")
        _draw(run, span)
    print()
    for label, run in runs.items():
        outcome = "no answer without a repair: it needs a board that is silent"
        if run.elapsed is not None:
            check = "equal to NumPy's answer" if run.equals_numpy else "WRONG"
            outcome = f"{duration(run.elapsed)}, {check}"
        print(f"{label.capitalize() + ':':<20}{outcome}")


def _draw(run: _Run, span: float) -> None:
    """Print a timeline for each board, whose full width stands for `span` seconds."""

    def column(time: float) -> int:
        return round(time / span * (_TIMELINE_WIDTH - 1)) if span else 0

    end = column(run.elapsed or 0)
    for number, name in enumerate(run.boards):
        own = [arrival for arrival in run.arrivals if arrival.board == number]
        marks = {column(arrival.time) for arrival in own}
        last = max(marks, default=-1)
        line = "".join("#" if at in marks else "-" if at < last else " " for at in range(end + 1))
        rows = sum(arrival.rows for arrival in own)
        print(f"  {name:<{max(map(len, run.boards))}} {rows:>4} rows  {line}|")
