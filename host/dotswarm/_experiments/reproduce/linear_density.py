"""Figure 1 of Computation Efficient Coded Linear Transform: a dense code's cost on sparse rows."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dotswarm._common.errors import Error
from dotswarm._fleet.connection import connect
from dotswarm._numeric.arrays import Floats
from dotswarm._products.job import Arrival

from .data import Data
from .drawing import legend_below, panels
from .experiment import Outcome, Row, Setting, column, tracked
from .rivals import fleet_url

TITLE = "Coded Linear Transform, Figure 1: each board's time on sparse rows (emulated boards)"
_CODES = {"uncoded": "uncoded", "polynomial": "polynomial:stragglers=0"}  # Every board is heard.
_LINKS_A_NODE = 10  # As in the paper's graph.
_DENSITIES = 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2


def prepare(data: Data) -> None:
    """Read nothing, since the matrices are drawn at random."""


def run(setting: Setting) -> Outcome:
    """Measure each board's time for a product, on a random graph and against the density."""
    boards, nodes, densities = (6, 120, (0.02, 0.2)) if setting.quick else (20, 2000, _DENSITIES)
    graph, rows = _draw(setting, nodes, _LINKS_A_NODE / nodes), list[Row]()
    figure, ((each, ratio),) = panels(TITLE, 1, 2)
    for side, (name, code) in zip((-0.2, 0.2), _CODES.items(), strict=True):
        alone, on_wifi = (_times(setting, graph, boards, code, link) for link in ("ideal", "wifi"))
        rows += [
            {"panel": "a", "density": _LINKS_A_NODE / nodes, "code": name, "board": board}
            | {"computing": alone[board], "on_wifi": on_wifi[board]}
            for board in range(boards)
        ]
        places = np.arange(boards) + side
        (first, *_) = each.bar(places, 1000 * alone, 0.4, label=f"{name}: computing")
        waits, colour = 1000 * (on_wifi - alone), first.get_facecolor()
        each.bar(places, waits, 0.4, 1000 * alone, color=colour, alpha=0.35, label=f"{name}: Wi-Fi")
    each.set(title=f"(a) A graph of {nodes:,} nodes", xlabel="Board", ylabel="Virtual ms")
    each.set_xticks(range(0, boards, 2))

    for density in tracked("Densities", densities):
        X = _draw(setting, nodes // 2, density)
        for name, code in _CODES.items():
            rows += [
                {"panel": "b", "density": density, "code": name, "board": board}
                | {"computing": seconds, "on_wifi": ""}
                for board, seconds in enumerate(_times(setting, X, boards, code, "ideal"))
            ]

    def over_uncoded(name: str, **where: object) -> float:
        """Return the polynomial code's mean of a column, over that of uncoded."""
        plain, coded = (column(rows, name, code=code, **where).mean() for code in _CODES)
        return float(coded / plain)

    ratios = [over_uncoded("computing", panel="b", density=density) for density in densities]
    filled = [(1 - (1 - density) ** boards) / density for density in densities]
    ratio.semilogx(densities, ratios, "o-", color="C2", label="time, over uncoded")
    ratio.semilogx(densities, filled, "--", color="C2", label="nonzeros in a row, over uncoded")
    ratio.set(title="(b) The polynomial code", xlabel="Density", ylabel="Ratio", ylim=0)
    legend_below(figure, 3)
    findings = [
        f"On the graph, a board computes {over_uncoded('computing', panel='a'):.1f} times as long "
        f"with the polynomial code, and takes {over_uncoded('on_wifi', panel='a'):.1f} times as "
        "long on Wi-Fi.",
        *(
            f"At density {density:g}: {time:.1f} times as long, with {more:.1f} times the nonzeros."
            for density, time, more in zip(densities, ratios, filled, strict=True)
        ),
    ]
    return Outcome(rows, figure, findings)


def _draw(setting: Setting, nodes: int, density: float) -> Any:
    return csr_array(setting.rng(nodes).random((nodes, nodes)) < density, dtype=np.int64)


def _times(setting: Setting, X: Any, boards: int, code: str, link: str) -> Floats:
    """Return the seconds after which each board's last result of one product arrives."""
    w, ends = setting.rng().integers(-128, 128, X.shape[1]), np.zeros(boards)

    def note(arrival: Arrival) -> None:
        """Keep the time of a board's latest frame."""
        ends[arrival.board] = arrival.time

    with connect(fleet_url(boards, 0, link, setting.seed)) as fleet:
        A = fleet.load(X, code, repair=False, progress=False)
        if (A.compute(w, on_rows=note).y != X @ w).any():
            raise Error(f"The {A.code} code's product is wrong; please report it.")
    return ends
