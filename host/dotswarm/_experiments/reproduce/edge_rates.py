"""Figure 2 of Coded Edge Computing: the error at three code rates."""

from .data import Data
from .drawing import legend_below, panels
from .experiment import Outcome, Row, Setting, column
from .unfinished import BOARDS, MDS, OURS, PAPERS, SAME_CODE, SCHEMES, UNCODED, WEAK_MDS, sweep

TITLE = "Coded Edge Computing, Figure 2: the error at three code rates (emulated boards)"
_BLOCKS = 8, 10, 11


def prepare(data: Data) -> None:
    """Read nothing: this experiment's data are synthetic."""


def run(setting: Setting) -> Outcome:
    """Measure every scheme's error against the chance of an unfinished row, at each code rate."""
    trials = 2 if setting.quick else 80
    rows = [row for k in _BLOCKS for row in sweep(setting, list(SCHEMES), k, 8, trials)]
    figure, (table,) = panels(TITLE, 1, len(_BLOCKS), sharey=True)
    for axes, blocks in zip(table, _BLOCKS, strict=True):
        for name in SCHEMES:
            curve = [
                column(rows, one, blocks=blocks, scheme=name)
                for one in ("chance", "error", "stderr")
            ]
            axes.errorbar(*curve, marker=".", label=name)
        axes.set(title=f"({BOARDS}, {blocks})", xlabel="Chance of an unfinished row")
    table[0].set_ylabel("2-norm of the error, ± standard error")
    legend_below(figure, 3)
    pairs = [(PAPERS, WEAK_MDS), (PAPERS, MDS), (PAPERS, UNCODED), (OURS, MDS)]
    pairs += (SAME_CODE, PAPERS), (OURS, SAME_CODE)  # The decoder's effect, and the code's.
    return Outcome(rows, figure, [_compared(rows, k, *pair) for k in _BLOCKS for pair in pairs])


def _compared(rows: list[Row], blocks: int, name: str, rival: str) -> str:
    rows = [row for row in rows if row["blocks"] == blocks and row["chance"] >= 0.3]
    shares = column(rows, "error", scheme=name) / column(rows, "error", scheme=rival)
    return (
        f"({BOARDS}, {blocks}), chances from 0.3: {name} has {shares.min():.2f} to "
        f"{shares.max():.2f} of the error of {rival}."
    )
