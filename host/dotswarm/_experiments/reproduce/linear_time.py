"""Figure 3 of Computation Efficient Coded Linear Transform: the time of a sparse product."""

from itertools import product
from typing import Any

import numpy as np

from dotswarm._common.errors import Error
from dotswarm._fleet.connection import connect

from .data import Data
from .drawing import bars, legend_below, panels
from .experiment import Outcome, Row, Setting, column, distinct, tracked
from .rivals import CROSS, SHAPES, codes, draw_speeds, fleet_url

TITLE = "Coded Linear Transform, Figure 3: the time of a sparse product (emulated boards)"
_MATRICES = "bcspwr10", "bcsstk13"
_RUNS = {"ideal": 6, "wifi": 20}  # By link. Without delays, runs differ little.


def prepare(data: Data) -> dict[str, Any]:
    """Read the sparse matrices, by name."""
    return {name: data.matrix(name) for name in _MATRICES}


def run(setting: Setting) -> Outcome:
    """Measure each code's time for a product, on each matrix, link and size of fleet."""
    matrices, shapes, runs = prepare(setting.data), SHAPES, _RUNS
    if setting.quick:
        matrices = {"part of bcspwr10": matrices["bcspwr10"][:60]}
        shapes, runs = SHAPES[:1], dict.fromkeys(_RUNS, 2)
    rows = [
        {"matrix": matrix, "link": link, "blocks": shape[0], "stragglers": shape[1], "code": name}
        | _measure(setting, matrices[matrix], link, shape, code, runs[link])
        for matrix, link, shape in tracked("Fleets", list(product(matrices, runs, shapes)))
        for name, code in codes(*shape).items()
    ]

    figure, table = panels(TITLE, len(matrices), len(runs))
    findings = []
    for axes, (matrix, link) in zip(table.flat, product(matrices, runs), strict=True):
        own = [row for row in rows if (row["matrix"], row["link"]) == (matrix, link)]
        series = {
            name: (
                1000 * column(own, "seconds", code=name),
                1000 * column(own, "stderr", code=name),
            )
            for name in distinct(own, "code")
        }
        bars(axes, [f"n = {blocks}\ns = {stragglers}" for blocks, stragglers in shapes], series)
        axes.set(title=f"{matrix}, link={link}", ylabel="Virtual ms, ± standard error")
        for name, (times, _) in series.items():
            if name != CROSS:
                shares = series[CROSS][0] / times
                span = " to ".join(dict.fromkeys(f"{x:.2f}" for x in (shares.min(), shares.max())))
                findings.append(f"{matrix}, {link}: {CROSS} takes {span} of the time of {name}.")
    legend_below(figure, 5)
    return Outcome(rows, figure, findings)


def _measure(
    setting: Setting, X: Any, link: str, shape: tuple[int, int], code: str, runs: int
) -> Row:
    rng, times = setting.rng(*shape), []  # Every code meets the same stragglers.
    with connect(fleet_url(*shape, link, setting.seed)) as fleet:
        A = fleet.load(X, code, repair=False, progress=False)
        for _ in range(runs):
            fleet.straggle(speed=draw_speeds(*shape, rng))
            w = rng.integers(-128, 128, X.shape[1])
            result = A.compute(w)
            if (np.abs(result.y - X @ w) > result.bound).any():
                raise Error(f"The {A.code} code's product is beyond its bound; please report it.")
            times.append(result.elapsed)
        return {
            "seconds": np.mean(times),
            "stderr": np.std(times, ddof=1) / np.sqrt(runs),
            "runs": runs,
            "load": A.computation_load,
            "fullest_board_bytes": max(A.board_bytes.values()),
        }
